//! A region as threads run it. Each position of its dimension goes either to one thread, as
//! `solo.rs` arranges, or to a team of them, as `team.rs` does.

use sumout_ir::{DimId, Op};
use sumout_plan::{Instruction, Place};

use super::context::{Axis, Context};
use super::cost::Cost;
use super::total::Total;
use super::uses::{Location, Uses, crosses_threads, folded, looked_up, op, stored};

/// The cells of partial results and of threads' arrays that one job aims to stay within.
pub const MOST_SCRATCH: usize = 1 << 22;
/// The iterations that an atomic addition by swaps is taken to need.
pub const ATOMIC_ITERATIONS: usize = 16;
/// How deeply instructions are folded into their readers.
const DEEPEST_INLINING: usize = 64;

/// Where an instruction's result is kept for the instructions after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// Nothing in the region reads it, or its readers use its buffer.
    Nowhere,
    /// Its one reader computes it on the way.
    Inline,
    Registers,
    Private,
    /// From this row of shared memory, which has a column for each team.
    Shared(usize),
    /// From this row of the pass's scratch, which has a column for each thread or team.
    Spilled(usize),
}

/// What a team waits for, before it goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wait {
    pub for_shared: bool,
    pub for_global: bool,
}

/// How a team divides one instruction. Its members take the kept cells in turns.
#[derive(Clone, Debug)]
pub struct Division {
    pub kept: Vec<Axis>,
    pub summed: Vec<Axis>,
    /// How many members share the sum of a cell.
    pub helpers: usize,
    /// Whether neighbouring members help with one cell, or else take neighbouring cells.
    pub helpers_are_neighbours: bool,
    /// Where the helpers leave their parts.
    pub parts: Storage,
    pub before_reading: Wait,
    /// Whether others may still be reading what it replaces.
    pub waits_to_write: bool,
}

/// The threads that share a position.
pub struct Team {
    /// A power of two.
    pub size: usize,
    /// For each instruction.
    pub divisions: Vec<Division>,
    /// The rows of its arrays in shared memory and in scratch.
    pub shared_rows: usize,
    pub spilled_rows: usize,
}

/// A region, or an independent part of one, with its division among threads.
pub struct Pass {
    pub instructions: Vec<Instruction>,
    pub uses: Uses,
    pub dim: Option<DimId>,
    pub team: Option<Team>,
    pub outer: Vec<DimId>,
    /// The first few of the outer dimensions, whose positions workgroups share.
    pub spread: Vec<DimId>,
    pub is_unrolled: bool,
    /// Whether a lone thread takes four neighbouring positions at a time, and loads them as one.
    pub takes_quads: bool,
    /// Workgroups along the region's dimension and along the spread ones.
    pub groups: [usize; 2],
    /// For each instruction; for a total that threads share, the storage of a thread's share.
    pub storage: Vec<Storage>,
    pub totals: Vec<Option<Total>>,
    /// Where the spilled arrays start in scratch.
    pub spill: usize,
    /// Of one thread.
    pub cost: Cost,
}

impl Pass {
    /// A pass in one workgroup, with no place yet for any result.
    pub fn new(
        context: &Context,
        instructions: &[Instruction],
        dim: Option<DimId>,
        outer: Vec<DimId>,
    ) -> Self {
        Self {
            instructions: instructions.to_vec(),
            uses: Uses::new(instructions),
            dim,
            team: None,
            spread: Vec::new(),
            is_unrolled: false,
            takes_quads: false,
            groups: [1, 1],
            storage: Vec::new(),
            totals: instructions.iter().map(|own| context.total(own, &outer, dim)).collect(),
            spill: 0,
            cost: Cost::default(),
            outer,
        }
    }

    pub fn group_count(&self) -> usize {
        self.groups[0].saturating_mul(self.groups[1])
    }

    /// The outer dimensions that each thread takes whole.
    pub fn unspread(&self) -> &[DimId] {
        &self.outer[self.spread.len()..]
    }

    pub fn is_shared_total(&self, at: usize) -> bool {
        self.totals[at].as_ref().is_some_and(|total| total.is_shared)
    }

    /// The axes of what a thread or a team keeps of instruction `at`.
    pub fn local_axes(&self, context: &Context, at: usize) -> Vec<Axis> {
        let outside: &[DimId] = if self.is_shared_total(at) { &self.spread } else { &self.outer };
        let mut axes: Vec<Axis> = context.axes(&self.instructions[at]);
        axes.retain(|axis| {
            axis.is_whole || (Some(axis.dim) != self.dim && !outside.contains(&axis.dim))
        });
        axes
    }

    /// Whether threads add to the cells of instruction `at` atomically.
    pub fn is_atomic(&self, context: &Context, at: usize) -> bool {
        crosses_threads(context.graph(), &self.instructions[at]) && self.totals[at].is_none()
    }

    pub fn is_scatter(&self, context: &Context, at: usize) -> bool {
        matches!(op(context.graph(), &self.instructions[at]), Some(Op::Scatter { .. }))
    }

    /// Whether a reader takes instruction `at` from other positions than its own.
    pub fn is_looked_up(&self, context: &Context, at: usize) -> bool {
        self.uses.readers[at].iter().any(|&reader| {
            let sources = self.uses.sources[reader].iter().enumerate();
            sources.filter(|(_, source)| **source == Some(at)).any(|(slot, _)| {
                !looked_up(context.graph(), &self.instructions[reader], slot).is_empty()
            })
        })
    }

    /// For each instruction, whether its one reader can compute it on the way.
    pub fn inlined(&self, context: &Context) -> Vec<bool> {
        // An instruction that is not inlined has the depth 0.
        let mut depths: Vec<usize> = Vec::new();
        for at in 0..self.instructions.len() {
            let sources = self.uses.sources[at].iter().flatten();
            let depth: usize = 1 + sources.map(|&source| depths[source]).max().unwrap_or(0);
            let is_inlined: bool = depth < DEEPEST_INLINING && self.can_inline(context, at);
            depths.push(if is_inlined { depth } else { 0 });
        }
        depths.into_iter().map(|depth| depth > 0).collect()
    }

    fn can_inline(&self, context: &Context, at: usize) -> bool {
        let instruction: &Instruction = &self.instructions[at];
        let readers: &[usize] = &self.uses.readers[at];
        let has_one_reader: bool = !readers.is_empty()
            && readers.iter().all(|&reader| reader == readers[0])
            && self.instructions[readers[0]].loop_dims == instruction.loop_dims;
        // Inlining delays a read, perhaps until after the write that replaces its argument.
        let changes = |location: Location| self.uses.written.contains(&location);
        let reads_what_changes: bool = (instruction.args.iter().zip(&self.uses.sources[at]))
            .any(|(view, source)| source.is_none() && stored(view).is_some_and(changes));
        has_one_reader
            && matches!(instruction.out.place, Place::Tile(_))
            && folded(context.graph(), instruction).is_empty()
            && !self.is_shared_total(at)
            && !self.is_looked_up(context, at)
            && !reads_what_changes
    }

    /// For each instruction, the one during which it runs: itself, unless it is inlined.
    pub fn runs_at(&self, inlined: &[bool]) -> Vec<usize> {
        let mut runs_at: Vec<usize> = (0..inlined.len()).collect();
        for at in (0..inlined.len()).rev().filter(|&at| inlined[at]) {
            runs_at[at] = runs_at[self.uses.readers[at][0]];
        }
        runs_at
    }

    /// How many views of global memory its code has.
    pub fn global_views(&self) -> usize {
        let views = self.instructions.iter().flat_map(|own| own.args.iter().chain([&own.out]));
        views.filter(|view| matches!(view.place, Place::Input(_) | Place::Buffer(_))).count()
    }
}
