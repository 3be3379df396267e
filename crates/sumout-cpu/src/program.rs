//! A loaded plan, and the interpreter that runs it.

use std::time::Instant;

use smallvec::SmallVec;
use sumout_ir::random::Key;
use sumout_ir::{DimId, Precision, Reduction, Sizes};
use sumout_plan::{LANES, Loop};

use crate::clock::Clock;
use crate::kernels::{Kernel, OPERANDS, Strides};
use crate::memory::Block;
use crate::pass::Pass;
use crate::pool::Pool;
use crate::product::Product;

pub enum Step {
    Region(Region),
    /// The plan's loop without its body, and the body.
    Loop(Loop, Vec<Step>),
}

/// A position in [`Cursor::extents`].
pub type Slot = usize;

/// The slot of no dimension, whose extent is 1.
pub const UNIT: Slot = 0;

pub fn slot(dim: DimId) -> Slot {
    dim.index() + 1
}

pub struct Region {
    pub dim: Slot,
    pub tile: usize,
    pub chunk: usize,
    /// The second dimension and the length of a slab.
    pub slab: Option<(Slot, usize)>,
    pub chain: Option<usize>,
    pub partials_len: usize,
    pub instructions: Vec<Instruction>,
    pub totals: Vec<Total>,
    pub product: Option<Box<Product>>,
    pub windows: Vec<Window>,
    /// The bytes to fill with NaN afterwards, if the executor was asked to.
    pub poisoned: Vec<(*mut u8, usize)>,
    /// How many of the plan's instructions it has.
    pub planned: usize,
    pub clock: Option<Box<Clock>>,
}

/// What an operand's offset counts from.
#[derive(Clone, Copy, Debug, Default)]
pub enum Base {
    #[default]
    Zero,
    Scratch,
    Partials,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub base: Base,
    pub offset: usize,
    /// The bytes that it moves by for each position that the tile moves by.
    pub advance: usize,
    /// The same for the dimension of the region's slabs, or of its chain.
    pub second_advance: usize,
}

pub struct Instruction {
    pub kernel: Kernel,
    pub operands: [Operand; OPERANDS],
    pub strides: Strides,
    pub rows: Slot,
    pub sides: [Slot; 2],
    /// The dimensions beyond the kernel's two, with each operand's stride.
    pub outer: Vec<(Slot, [usize; OPERANDS])>,
    pub counting: Option<Box<Counting>>,
    pub is_short: bool,
    /// Which of the plan's instructions it serves.
    pub planned: usize,
}

/// How an instruction's [`Counter`] is set.
pub enum Counting {
    Size(DimId),
    /// To the element's number among these dimensions, with the key of a stream.
    Elements(Vec<DimId>, u32),
}

/// A result that is combined from the partial results of all chunks.
pub struct Total {
    pub reduction: Reduction,
    pub partial: usize,
    pub address: usize,
    pub axes: Vec<TotalAxis>,
    /// Whether each slab completes its own part of it.
    pub is_by_slab: bool,
}

pub struct TotalAxis {
    pub dim: DimId,
    /// Whether no loop narrows it.
    pub whole: bool,
    pub partial_stride: usize,
    pub out_stride: usize,
}

/// An address that loops move.
pub struct Window {
    pub moved: Moved,
    pub origin: usize,
    /// Each loop, with the bytes that one of its turns moves the address by.
    pub terms: SmallVec<[(usize, usize); 2]>,
}

#[derive(Clone, Copy)]
pub enum Moved {
    Operand { instruction: usize, operand: usize },
    Total(usize),
    Factor(usize),
}

/// Where the loops stand.
#[derive(Default)]
pub struct Cursor {
    /// The positions of each dimension that are in view.
    pub extents: Vec<usize>,
    /// The first of them.
    pub starts: Vec<usize>,
    /// The piece that each loop is at.
    pub turns: Vec<usize>,
}

/// What a run of one phase needs.
pub struct Run<'a> {
    pub precision: Precision,
    pub sizes: &'a Sizes,
    pub key: Key,
    pub cursor: &'a mut Cursor,
    pub pool: &'a mut Pool,
    /// One for each thread.
    pub scratch: &'a [Block],
    pub partials: &'a Block,
}

impl Run<'_> {
    /// `is_first` says whether the loop around `steps` is at its first turn.
    pub fn steps(&mut self, steps: &mut [Step], is_first: bool) {
        for step in steps {
            match step {
                Step::Region(region) => self.region(region, None, is_first),
                Step::Loop(header, body) => self.repeat(header, body),
            }
        }
    }

    fn repeat(&mut self, header: &Loop, body: &mut [Step]) {
        if let [Step::Region(region)] = body
            && region.chain.is_some()
        {
            self.cursor.turns[header.id] = 0;
            return self.region(region, Some(header), true);
        }
        let dim = slot(header.dim);
        let start = self.cursor.starts[dim];
        let extent = self.cursor.extents[dim];
        for (done, (turn, len)) in header.pieces(extent).enumerate() {
            self.cursor.turns[header.id] = turn;
            self.cursor.starts[dim] = start + turn * header.piece;
            self.cursor.extents[dim] = len;
            self.steps(body, done == 0);
        }
        self.cursor.starts[dim] = start;
        self.cursor.extents[dim] = extent;
    }

    /// Runs a region once, or for every step of `chain`.
    fn region(&mut self, region: &mut Region, chain: Option<&Loop>, is_first: bool) {
        let started = region.clock.is_some().then(Instant::now);
        for Window { moved, origin, terms } in &region.windows {
            *match *moved {
                Moved::Operand { instruction, operand } => {
                    &mut region.instructions[instruction].operands[operand].offset
                }
                Moved::Total(total) => &mut region.totals[total].address,
                Moved::Factor(operand) => {
                    &mut region.product.as_mut().expect("a factor has a product").addresses[operand]
                }
            } = origin
                + terms.iter().map(|&(id, bytes)| self.cursor.turns[id] * bytes).sum::<usize>();
        }
        if let Some(product) = &region.product {
            product.run(&self.cursor.extents, is_first, self.pool, self.scratch);
        } else {
            let sizes = self.sizes;
            let key = self.key;
            let precision = self.precision;
            let scratch = self.scratch;
            let chunks = Pass::chunks(region, self.cursor);
            let partials =
                self.partials.address(0, chunks * region.partials_len * size_of::<f64>()).cast();
            let pass =
                Pass { region, cursor: self.cursor, sizes, key, precision, scratch, partials };
            match (chain.zip(region.chain), chunks) {
                (Some((header, shortest)), _) => {
                    let positions = self.cursor.extents[region.dim];
                    let share = positions.div_ceil(self.pool.threads()).next_multiple_of(LANES);
                    let len = share.min(region.chunk).max(shortest);
                    self.pool.run(positions.div_ceil(len), &|thread, chunk| {
                        pass.chain(header, thread, chunk * len..positions.min((chunk + 1) * len))
                    })
                }
                (None, 1) => pass.chunk(0, 0),
                (None, _) => self.pool.run(chunks, &|thread, chunk| pass.chunk(thread, chunk)),
            }
            pass.combine(chunks);
        }
        for &(start, bytes) in &region.poisoned {
            // SAFETY: loading checked the range. All ones is NaN in both precisions.
            unsafe { start.write_bytes(u8::MAX, bytes) };
        }
        if let Some((clock, started)) = region.clock.as_mut().zip(started) {
            clock.runs = clock.runs + 1;
            clock.elapsed = clock.elapsed + started.elapsed();
        }
    }
}
