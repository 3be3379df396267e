//! A plan, and the executor that it is made for. The two are defined together because a plan names
//! its target, and a GPU's target measures plans.

use std::sync::Arc;

use sumout_ir::external::Call;
use sumout_ir::{Graph, NodeId, Op, Precision};

use super::instruction::{Instruction, Place};
use super::outputs::Outputs;
use super::shapes::{Shapes, Split};
use super::steps::{Buffer, Grouping, Loop, Region, Step};

/// A schedule with a place for every value.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The graph that instructions refer to.
    pub graph: Arc<Graph>,
    /// The executor that it was made for.
    pub target: Target,
    /// The capacities that it has room for.
    pub shapes: Shapes,
    /// The dimensions that it takes in pieces to save memory.
    pub splits: Vec<Split>,
    /// First the data phase, which depends on the data alone; then one for each list of roots.
    pub phases: Vec<Vec<Step>>,
    /// Where the roots of the planner's phases end up, one phase after another.
    pub outputs: Outputs,
    /// The roots as they were given, for an executor that ignores the schedule.
    pub roots: Vec<Vec<NodeId>>,
    /// What outlives a region.
    pub buffers: Vec<Buffer>,
    /// The elements of the arena that holds the buffers.
    pub arena_len: usize,
    /// The elements of tile scratch that each thread needs.
    pub scratch_len: usize,
    /// The f64 partial results that the largest region needs.
    pub partials_len: usize,
    /// The elements that hold packed factors of matrix products.
    pub packed_len: usize,
    /// The elements that hold the turned tables of one region.
    pub tables_len: usize,
    /// How many threads can find work.
    pub threads: usize,
    /// How many loops there are.
    pub loop_count: usize,
    /// The rows that are worth sorting, if any.
    pub grouping: Option<Grouping>,
    /// Those of its regions.
    pub calls: Vec<Arc<Call>>,
}

impl Plan {
    /// Every region, in the order of the schedule.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        let mut pending: Vec<&Step> = self.phases.iter().flatten().rev().collect();
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Step::Region(region) => return Some(region),
                    Step::Loop(header) => pending.extend(header.body.iter().rev()),
                }
            }
        })
    }

    /// The most threads that can share a scan by `split`.
    pub fn shares(&self, split: Split) -> usize {
        self.shapes.capacity[split.dim].div_ceil(split.piece).min(self.target.threads()).max(1)
    }

    /// The partial results that each of them needs.
    pub fn partials_of_share(&self, scan: &Loop) -> usize {
        let of_step = |step: &Step| {
            let Step::Region(region) = step else { return 0 };
            let positions: usize = region.dim.map_or(1, |dim| self.shapes.capacity[dim]);
            region.partials_of(positions.div_ceil(region.chunk).max(1))
        };
        scan.body.iter().map(of_step).max().unwrap_or(0)
    }

    /// Whether `instruction` scatters sorted rows into one table that the chunks of `region` share.
    /// Chunk c adds group g to cell g + c, so even a group that two chunks have gets a cell in each.
    pub fn adds_runs(&self, region: &Region, instruction: &Instruction) -> bool {
        let is_by_group = |own: &Grouping| instruction.args[1].place == Place::Input(own.index);
        region.run_partials_len > 0
            && instruction.partial.is_some()
            && matches!(self.graph[instruction.node].op, Op::Scatter { .. })
            && self.grouping.as_ref().is_some_and(is_by_group)
    }
}

/// The executor that a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The type of its numbers.
    pub precision: Precision,
    /// How it runs a plan.
    pub kind: TargetKind,
}

impl Target {
    /// The most threads of the host that it may use.
    pub fn threads(&self) -> usize {
        match self.kind {
            TargetKind::Cpu { threads, .. } => threads,
            _ => 1,
        }
    }
}

/// The ways in which a plan can be run.
#[derive(Clone, Copy, Debug)]
pub enum TargetKind {
    /// Evaluates the graph itself, so its plans have roots and no schedule.
    Evaluator,
    /// Runs one operation at a time on whole tensors, and drops each after its last use.
    Unfused,
    /// Runs fused regions in tiles, over one arena.
    Cpu {
        /// The most threads that it may use.
        threads: usize,
        /// Whether it has one kernel for the second operation applied to the result of the first.
        fuses: fn(&Op, &Op) -> bool,
    },
    /// Runs fused regions as kernels, over one arena.
    Gpu(Hardware),
}

/// What planning and code generation must know of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// How many threads compute at the same instant.
    pub lanes: usize,
    /// How many workgroups fill it.
    pub groups: usize,
    /// The threads of a workgroup, as a power of two.
    pub width: usize,
    /// The most that a workgroup may have, also a power of two.
    pub widest: usize,
    /// The neighbouring threads that can exchange values without any memory, as a power of two.
    pub subgroup: usize,
    /// The memory that a workgroup shares.
    pub shared_bytes: usize,
    /// The fewest operations that repay a thread.
    pub least_per_thread: usize,
    /// The operations of a thread that take as long as another launch.
    pub launch_cost: usize,
    /// How many turns a thread may take round all its loops.
    pub most_turns: usize,
    /// The operations of a thread that take as long as a launch may. A driver that also serves a
    /// screen resets the card after about two seconds.
    pub longest_launch: usize,
    /// The most elements of one allocation, which a kernel sees through one binding.
    pub longest_binding: usize,
    /// The most that a fit may hold.
    pub most_bytes: usize,
    /// Whether its own exp, log and NaN can be trusted, it adds floats atomically, and an
    /// expression rounds alike in all kernels.
    pub has_exact_math: bool,
    /// Whether a kernel may bind one allocation several times, each for another kind of access.
    pub allows_aliases: bool,
    /// What a plan takes on it.
    pub footprint: fn(&Plan) -> Footprint,
}

/// The elements that a plan takes on a GPU besides its inputs.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// For its buffers.
    pub arena: usize,
    /// For partial results and threads' arrays.
    pub scratch: usize,
}
