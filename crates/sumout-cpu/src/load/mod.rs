//! Loading: the steps of a plan become generated functions, and lists of kernels with the addresses
//! of their operands.

mod access;
mod call;
mod instruction;
mod lookup;
mod matrix;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;
use sumout_ir::DimId;
use sumout_jit::{Code, Part, Staged, Treatment};
use sumout_plan::{self as plan, Plan};

use crate::constants::Constants;
use crate::cursor::{Cursor, UNIT, slot};
use crate::kernels::InstructionSet;
use crate::memory::Block;
use crate::pool::{MOST_CHUNKS, Pool};
use crate::program::{self, BlockRegion, Form, Region, Share, SharedScan, Stages, Step};

#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub plan: &'a Plan,
    pub instruction_set: InstructionSet,
    pub poison: bool,
    pub inputs: &'a dyn Fn(usize) -> &'a Block,
    pub arena: &'a Block,
    pub packed: &'a Block,
    pub tables: &'a Block,
    pub constants: &'a Constants,
    /// The generated functions, once there are any.
    pub code: Option<&'a Code>,
    /// The forms of the instructions so far.
    pub forms: &'a RefCell<FxHashSet<Arc<Form>>>,
    /// The address of the ends of the runs of sorted rows, if the plan has a grouping.
    pub run_ends: Option<usize>,
    /// In a shared scan, the dimension of which each thread has a part.
    pub shared: Option<DimId>,
}

/// An `Option` of this takes no more room, and a model that is written in a loop has many regions.
fn at_least_one(len: usize) -> NonZeroUsize {
    NonZeroUsize::new(len).unwrap_or(NonZeroUsize::MIN)
}

fn finished(mut region: Region) -> Region {
    region.instructions.shrink_to_fit();
    region.totals.shrink_to_fit();
    region.windows.shrink_to_fit();
    // A persistent loop is given no memory for partial results.
    assert!(region.persistent.is_none() || (region.totals.is_empty() && region.runs.is_none()));
    region
}

impl Loader<'_> {
    /// `around` is the dimension of the innermost loop.
    pub fn steps(
        &self,
        mut steps: &[plan::Step],
        treatments: Vec<Treatment>,
        around: Option<DimId>,
    ) -> Vec<Step> {
        let mut treatments = treatments.into_iter();
        let mut loaded: Vec<Step> = Vec::with_capacity(steps.len());
        while let Some(step) = steps.first() {
            let treatment: Treatment = treatments.next().unwrap_or(Treatment::Interpreted);
            let taken: usize =
                if let Treatment::Block(block) = &treatment { block.steps } else { 1 };
            steps = &steps[taken..];
            loaded.push(match (step, treatment) {
                (_, Treatment::Block(block)) => Step::Block(Box::new(self.block(*block))),
                (plan::Step::Region(region), Treatment::Staged(staged)) => {
                    Step::Region(self.staged_region(region, *staged, around))
                }
                (plan::Step::Region(region), _) => Step::Region(self.region(region, around)),
                (plan::Step::Loop(header), treatment) => {
                    let inner =
                        if let Treatment::Loop(inner) = treatment { inner } else { Vec::new() };
                    self.repeat(header, inner)
                }
            });
        }
        loaded.shrink_to_fit();
        loaded
    }

    fn repeat(&self, planned: &plan::Loop, treatments: Vec<Treatment>) -> Step {
        let header = plan::Loop { body: Vec::new(), ..*planned };
        let Some(split) = header.shared else {
            return Step::Loop(header, self.steps(&planned.body, treatments, Some(planned.dim)));
        };
        // A released buffer may still serve another thread, and so is not poisoned.
        let inside = Self { shared: Some(split.dim), poison: false, ..*self };
        let share = |_| {
            Mutex::new(Share {
                body: inside.steps(&planned.body, treatments.clone(), Some(planned.dim)),
                cursor: Cursor::new(self.plan.graph.dim_ids().count(), self.plan.loop_count),
                pool: Pool::default(),
            })
        };
        let product_work = |step: &plan::Step| match step {
            plan::Step::Region(region)
                if region.dim.is_none() && !region.instructions.is_empty() =>
            {
                self.plan.shapes.capacity.count(&region.instructions.at(0).loop_dims)
            }
            _ => 0,
        };
        let largest_product: usize = planned.body.iter().map(product_work).max().unwrap_or(0);
        Step::SharedScan(Box::new(SharedScan {
            header,
            shares: (0..self.plan.shares(split).min(MOST_CHUNKS)).map(share).collect(),
            partials_len: self.plan.partials_of_share(planned),
            product_threads: largest_product / plan::PRODUCT_CHUNK_WORK,
        }))
    }

    fn code(&self) -> &Code {
        self.code.expect("what is compiled has code")
    }

    fn block(&self, block: sumout_jit::Block) -> program::Block {
        let region = |(time, costs): (Option<DimId>, Vec<usize>)| BlockRegion {
            time: time.map_or(UNIT, slot),
            costs,
            clock: None,
        };
        program::Block {
            functions: block.entries.into_iter().map(|entry| self.code().function(entry)).collect(),
            regions: block.regions.into_iter().map(region).collect(),
        }
    }

    /// The region without its instructions.
    fn empty_region(&self, planned: &plan::Region) -> Region {
        let released: &[usize] = if self.poison { &planned.releases } else { &[] };
        let bytes_of = |&buffer: &usize| {
            let buffer = &self.plan.buffers[buffer];
            let start = self.address(self.arena, buffer.offset, buffer.layout.len);
            (start, self.plan.target.bytes(buffer.layout.len))
        };
        Region {
            dim: planned.dim.map_or(UNIT, slot),
            tile: planned.tile,
            chunk: planned.chunk,
            finest: planned.finest.map_or(planned.chunk, usize::from),
            slab: planned.slab.map(|slab| (slot(slab.dim), at_least_one(slab.piece))),
            persistent: planned.persistent.map(at_least_one),
            partials_len: planned.partials_len,
            runs: self.run_totals(planned),
            tables: Vec::new(),
            instructions: Vec::new(),
            stages: Box::default(),
            totals: Vec::new(),
            special: None,
            planned: 0,
            clock: None,
            windows: Vec::new(),
            poisoned: released.iter().map(bytes_of).collect(),
        }
    }

    fn region(&self, planned: &plan::Region, around: Option<DimId>) -> Region {
        let mut region: Region = self.empty_region(planned);
        if let Some(caller) = self.plan.caller(planned, &|view, dim| view.layout.stride(dim)) {
            self.load_call(&mut region, planned, caller);
            return region;
        }
        region.instructions.reserve_exact(planned.instructions.len());
        let persistent_dim = around.filter(|_| planned.persistent.is_some());
        for instruction in planned.instructions.stream() {
            self.instruction(&mut region, planned, persistent_dim, &instruction);
            region.planned += 1;
        }
        finished(region)
    }

    fn staged_region(
        &self,
        planned: &plan::Region,
        staged: Staged,
        around: Option<DimId>,
    ) -> Region {
        let mut region = Region { tile: staged.tile, ..self.empty_region(planned) };
        let persistent_dim = around.filter(|_| planned.persistent.is_some());
        let mut stages: Vec<Stages> = Vec::new();
        for part in staged.parts {
            match part {
                Part::Kernel(position, instruction) => {
                    region.planned = position;
                    self.instruction(&mut region, planned, persistent_dim, &instruction);
                }
                Part::Function(entry, costs) => {
                    for &(position, _) in &costs {
                        self.total(&mut region, planned, &planned.instructions.at(position));
                    }
                    let function = self.code().function(entry);
                    stages.push(Stages { after: region.instructions.len(), function, costs });
                }
            }
        }
        finished(Region { planned: planned.instructions.len(), stages: stages.into(), ..region })
    }
}
