//! A loaded plan: its regions as lists of kernels, with the addresses of their operands.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;
use sumout_ir::{DimId, Numbering};
use sumout_jit::Function;
use sumout_plan::{Loop, RegionTime};

use crate::clock::Clock;
use crate::cursor::{Cursor, Slot};
use crate::external::ExternalCall;
use crate::factorisation::Factorisation;
use crate::kernels::{Kernel, OPERANDS, Strides};
use crate::pool::Pool;
use crate::product::Product;
use crate::recurrence::Recurrence;
use crate::run_totals::RunTotals;
use crate::totals::Total;

/// See [`Instruction::offsets`].
pub const STREAM: usize = OPERANDS - 1;

pub enum Step {
    Region(Region),
    /// The plan's loop without its body, and the body.
    Loop(Loop, Vec<Step>),
    Block(Box<Block>),
    SharedScan(Box<SharedScan>),
}

/// A scan of which each thread takes some rows; see [`Loop::shared`].
pub struct SharedScan {
    /// Without its body.
    pub header: Loop,
    pub shares: Vec<Mutex<Share>>,
    /// The partial results of each share.
    pub partials_len: usize,
    /// How many threads its largest matrix product could keep busy by itself.
    pub product_threads: usize,
}

/// A copy of a scan's body, since loops move the addresses in it.
pub struct Share {
    pub body: Vec<Step>,
    pub cursor: Cursor,
    /// It has no workers.
    pub pool: Pool,
}

// SAFETY: the addresses in the body point into blocks that all of the executor's threads may use.
unsafe impl Send for Share {}

impl SharedScan {
    /// A panic leaves nothing in a share that the next run does not set.
    pub fn share(&self, number: usize) -> MutexGuard<'_, Share> {
        self.shares[number].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Several short regions and scans, as generated functions that run in turn.
pub struct Block {
    pub functions: Vec<Function>,
    pub regions: Vec<BlockRegion>,
}

/// What a profile needs to know of a region in a [`Block`].
pub struct BlockRegion {
    /// The dimension of the scan that it is in, or else the unit.
    pub time: Slot,
    /// The relative cost of each of its instructions.
    pub costs: Vec<usize>,
    pub clock: Option<Box<Clock>>,
}

/// A generated function that a region calls on each tile.
pub struct Stages {
    /// How many of the region's kernels come before it.
    pub after: usize,
    pub function: Function,
    /// Which of the plan's instructions it serves, each with its relative cost.
    pub costs: Vec<(usize, usize)>,
}

pub struct Region {
    pub dim: Slot,
    pub tile: usize,
    pub chunk: usize,
    /// The shortest chunk that changes no result.
    pub finest: usize,
    /// The second dimension and the length of a slab.
    pub slab: Option<(Slot, NonZeroUsize)>,
    /// If it is the body of a persistent loop, the shortest chunk that is worth a thread.
    pub persistent: Option<NonZeroUsize>,
    pub partials_len: usize,
    pub runs: Option<Box<RunTotals>>,
    pub tables: Vec<Table>,
    pub instructions: Vec<Instruction>,
    pub stages: Box<[Stages]>,
    pub totals: Vec<Total>,
    pub special: Option<Box<Special>>,
    pub windows: Vec<Window>,
    /// The bytes to fill with NaN afterwards, if the executor was asked to.
    pub poisoned: Box<[(*mut u8, usize)]>,
    /// How many of the plan's instructions it has.
    pub planned: usize,
    pub clock: Option<Box<Clock>>,
}

/// What a region runs in place of a pass over tiles.
pub enum Special {
    Product(Product),
    Factorisation(Factorisation),
    Recurrence(Recurrence),
    Call(ExternalCall),
}

impl Special {
    pub fn address(&mut self, operand: usize) -> &mut usize {
        match self {
            Self::Product(product) => &mut product.addresses[operand],
            Self::Factorisation(factorisation) => &mut factorisation.addresses[operand],
            Self::Recurrence(recurrence) => &mut recurrence.addresses[operand],
            Self::Call(call) => call.address(operand),
        }
    }
}

impl Region {
    /// Where the partial results of `chunk` start.
    pub fn partials_before(&self, chunk: usize) -> usize {
        self.runs.as_ref().map_or(0, |runs| runs.partials_len) + chunk * self.partials_len
    }
}

/// The copy of a [`TurnedTable`](sumout_plan::TurnedTable).
pub struct Table {
    pub kernel: Kernel,
    pub at: [*mut u8; OPERANDS],
    pub strides: Strides,
    pub looked_up: Slot,
    pub cells: Slot,
}

/// What an operand's offset counts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Base {
    #[default]
    Zero,
    Scratch,
    Partials,
    /// The partial results that all chunks share.
    RunPartials,
}

/// How the address of an operand follows from its offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operand {
    pub base: Base,
    /// The bytes that it moves by for each position that the tile moves by.
    pub advance: usize,
    /// The same for the dimension of the region's slabs, or of its persistent loop.
    pub second_advance: usize,
}

pub struct Instruction {
    pub kernel: Kernel,
    /// Where each operand starts, counted from its base. A kernel that draws random numbers has no
    /// arguments, and keeps its stream at [`STREAM`].
    pub offsets: [usize; OPERANDS],
    pub form: Arc<Form>,
    /// The [`Slot`] of the kernel's rows.
    pub rows: u32,
    /// Which of the plan's instructions it serves.
    pub planned: u32,
}

/// How an instruction moves through its operands. A model written in a loop has millions of
/// instructions but few forms, which they share.
#[derive(PartialEq, Eq, Hash)]
pub struct Form {
    pub operands: [Operand; OPERANDS],
    pub strides: Strides,
    /// The two dimensions of a block kernel, which one factor each has.
    pub sides: [Slot; 2],
    /// The dimensions beyond the kernel's two, with each operand's stride.
    pub outer: Vec<(Slot, [usize; OPERANDS])>,
    pub counting: Option<Counting>,
    /// Whether it has one row of at most one padded block.
    pub is_short: bool,
}

/// How an instruction's [`Counter`](crate::kernels::Counter) is set.
#[derive(PartialEq, Eq, Hash)]
pub enum Counting {
    Size(DimId),
    /// To the element's number among these dimensions.
    Elements(Vec<Numbering>),
}

/// An address that loops move.
pub struct Window {
    pub moved: Moved,
    pub origin: usize,
    /// Each loop, with the bytes that one of its iterations moves the address by.
    pub terms: SmallVec<[(usize, usize); 2]>,
}

#[derive(Clone, Copy)]
pub enum Moved {
    Operand {
        instruction: usize,
        operand: usize,
    },
    Total(usize),
    RunTotal(usize),
    /// An operand of the region's [`Special`].
    Special(usize),
}

/// Appends each region's time, and leaves it a new clock if `keeps_timing`.
pub fn take_times(steps: &mut [Step], keeps_timing: bool, times: &mut Vec<RegionTime>) {
    for step in steps {
        match step {
            Step::Loop(_, body) => take_times(body, keeps_timing, times),
            Step::Region(region) => {
                times.push(take_time(&mut region.clock, region.planned, keeps_timing));
            }
            // The shares run side by side, so the first stands for all.
            Step::SharedScan(scan) => take_times(&mut scan.share(0).body, keeps_timing, times),
            Step::Block(block) => {
                for region in &mut block.regions {
                    times.push(take_time(&mut region.clock, region.costs.len(), keeps_timing));
                }
            }
        }
    }
}

fn take_time(
    clock: &mut Option<Box<Clock>>,
    instructions: usize,
    keeps_timing: bool,
) -> RegionTime {
    let time: RegionTime = clock.as_deref().map(Clock::time).unwrap_or_default();
    *clock = keeps_timing.then(|| Box::new(Clock::new(instructions)));
    time
}
