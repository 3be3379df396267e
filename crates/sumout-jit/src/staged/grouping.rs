//! Which instructions share a stage, and which of their dimensions it loops over.
//!
//! A stage is kept short. The processor overlaps the turns of a short loop, while one long chain of
//! dependent instructions would leave it waiting.
//!
//! ```text
//! t[k] = x - m[k]; u[k] = Exp(t[k]); s = Sum<k>(u)   →   for vector { all three, k unrolled }
//! w[k] = u[k] / s; g[k] = Sum<rows>(w[k])            →   for k { for vector { both } }
//! ```

use rustc_hash::FxHashMap;
use sumout_ir::{DimId, Dims, Reduction};
use sumout_plan::{Region, View};

use crate::operation::{Action, Operation, Storage};
use crate::setting::Setting;

/// The most machine instructions of a stage, by estimate: in a chain, and in all.
const MOST_DEPTH: usize = 100;
const MOST_COST: usize = 400;
/// The most copies of one instruction in a stage.
const MOST_COPIES: usize = 16;
/// The most sums along the tile, each of which holds a register.
const MOST_TOTALS: usize = 6;
/// How far ahead a stage looks for more members.
const LOOKAHEAD: usize = 64;
/// An instruction with more dimensions than this, besides the tiled one, is left to a kernel.
const MOST_DIMS: usize = 4;

pub enum Group {
    /// The position of an instruction that the interpreter runs.
    Kernel(usize),
    Stage(Stage),
}

impl Group {
    pub fn members(&self) -> &[usize] {
        match self {
            Self::Kernel(at) => std::slice::from_ref(at),
            Self::Stage(stage) => &stage.members,
        }
    }
}

#[derive(Default)]
pub struct Stage {
    /// The dimensions that it loops over, outside the loop along the tile. Others are unrolled.
    pub looped: Vec<DimId>,
    pub members: Vec<usize>,
    /// About how many machine instructions one vector takes.
    pub cost: usize,
    /// The same without unrolling, which bounds its longest chain of dependent instructions.
    depth: usize,
    totals: usize,
}

struct Grouping<'a> {
    setting: &'a Setting<'a>,
    region: &'a Region,
    dim: DimId,
    operations: &'a [Operation<'a>],
    /// For each operation, those that must come before it.
    prerequisites: Vec<Vec<usize>>,
    is_placed: Vec<bool>,
}

/// The groups of `operations`, in running order.
pub fn group(
    setting: &Setting,
    region: &Region,
    dim: DimId,
    operations: &[Operation],
) -> Vec<Group> {
    let mut grouping = Grouping {
        setting,
        region,
        dim,
        operations,
        prerequisites: prerequisites(operations),
        is_placed: vec![false; operations.len()],
    };
    let mut groups: Vec<Group> = Vec::new();
    for first in 0..operations.len() {
        if !grouping.is_placed[first] {
            let group: Group =
                grouping.best_stage(first).map_or(Group::Kernel(first), Group::Stage);
            for &member in group.members() {
                grouping.is_placed[member] = true;
            }
            groups.push(group);
        }
    }
    groups
}

/// A read follows the write before it, and a write follows every earlier use of its value.
fn prerequisites(operations: &[Operation]) -> Vec<Vec<usize>> {
    let mut writers: FxHashMap<Storage, usize> = FxHashMap::default();
    let mut users: FxHashMap<Storage, Vec<usize>> = FxHashMap::default();
    let mut all: Vec<Vec<usize>> = Vec::with_capacity(operations.len());
    for (at, operation) in operations.iter().enumerate() {
        let mut before: Vec<usize> = users.remove(&operation.out).unwrap_or_default();
        before.extend(operation.reads().filter_map(|storage| writers.get(&storage)));
        for storage in operation.reads().chain([operation.out]) {
            users.entry(storage).or_default().push(at);
        }
        writers.insert(operation.out, at);
        all.push(before);
    }
    all
}

impl Grouping<'_> {
    fn row_dims(&self, operation: &Operation) -> Dims {
        operation.loop_dims().without(&[self.dim])
    }

    /// The stage from `first` on that has the most members, and of those the least unrolled.
    fn best_stage(&self, first: usize) -> Option<Stage> {
        let dims: Dims = self.row_dims(&self.operations[first]);
        if dims.len() > MOST_DIMS {
            return None;
        }
        let subset = |chosen: usize| {
            let has = |&(bit, _): &(usize, &DimId)| chosen & (1 << bit) != 0;
            dims.iter().enumerate().filter(has).map(|(_, &dim)| dim).collect()
        };
        let stages = (0..1 << dims.len()).filter_map(|chosen| self.grow(first, subset(chosen)));
        stages.max_by_key(|stage| (stage.members.len(), std::cmp::Reverse(stage.cost)))
    }

    fn grow(&self, first: usize, looped: Vec<DimId>) -> Option<Stage> {
        let mut stage = Stage { looped, ..Stage::default() };
        let waiting = (first..self.operations.len()).filter(|&at| !self.is_placed[at]);
        for at in waiting.take(LOOKAHEAD) {
            let is_ready =
                |earlier: &usize| self.is_placed[*earlier] || stage.members.contains(earlier);
            if self.prerequisites[at].iter().all(is_ready) {
                self.try_to_add(&mut stage, at);
            }
            if stage.members.is_empty() {
                return None;
            }
        }
        Some(stage)
    }

    fn try_to_add(&self, stage: &mut Stage, at: usize) {
        let operation: &Operation = &self.operations[at];
        let Some(copies) = self.copies(operation, &stage.looped) else { return };
        let cost: usize = stage.cost + copies * operation.cost();
        let depth: usize = stage.depth + operation.cost();
        let mut totals: usize = stage.totals;
        if operation.instruction.partial.is_some() {
            let kept: Dims = operation.loop_dims().without(&operation.folded());
            totals += self.setting.plan.shapes.capacity.count(&kept.without(&stage.looped));
        }
        let is_short: bool = stage.members.is_empty() || (depth <= MOST_DEPTH && cost <= MOST_COST);
        let is_in_step = |&earlier: &usize| {
            !stage.members.contains(&earlier)
                || keep_in_step(&self.operations[earlier], operation, &stage.looped)
        };
        if is_short && totals <= MOST_TOTALS && self.prerequisites[at].iter().all(is_in_step) {
            stage.members.push(at);
            stage.cost = cost;
            stage.depth = depth;
            stage.totals = totals;
        }
    }

    /// How many copies of `operation` a stage needs that loops over `looped`, if it can have it.
    fn copies(&self, operation: &Operation, looped: &[DimId]) -> Option<usize> {
        let dims: Dims = self.row_dims(operation);
        let folded: Dims = operation.folded();
        let is_total: bool = operation.instruction.partial.is_some();
        let fits: bool = match operation.action {
            Action::Fold { reduction, .. } if is_total => {
                reduction == Reduction::Sum
                    && folded.has(self.dim)
                    && self.gains_as_total(operation)
            }
            Action::Fold { .. } => !folded.meets(looped) && !self.is_matrix_like(operation),
            // Only a kernel stops at the last element of a piece of a row.
            Action::Copy | Action::Gather(_) => !is_total && !self.setting.narrows(self.dim),
            _ => !is_total,
        };
        if !fits
            || !looped.iter().all(|&dim| dims.has(dim))
            || !operation.has_vectors_along(self.dim)
            || !operation.counts_in_words(self.setting.plan)
        {
            return None;
        }
        let mut copies: usize = 1;
        for &dim in dims.without(looped).iter() {
            let is_cut: bool =
                self.setting.narrows(dim) || self.region.slab.is_some_and(|slab| slab.dim == dim);
            let size: usize = self.setting.graph().fixed_size(dim).filter(|_| !is_cut)?;
            copies = copies.saturating_mul(size);
        }
        (1..=MOST_COPIES).contains(&copies).then_some(copies)
    }

    /// The kernel for a sum of logarithms multiplies first, and saves most of them.
    fn gains_as_total(&self, operation: &Operation) -> bool {
        let is_of_logs: bool = matches!(operation.inner, Some(sumout_ir::Op::Unary(_)));
        !is_of_logs && !self.is_matrix_like(operation)
    }

    /// Whether a kernel that keeps a block of results in registers would load much less.
    fn is_matrix_like(&self, operation: &Operation) -> bool {
        let (Action::Fold { product: Some(_), .. }, [left, right]) =
            (operation.action, &operation.instruction.args[..])
        else {
            return false;
        };
        let only_in = |own: &View, other: &View| {
            let dims = operation.loop_dims().iter().filter(|&&dim| other.layout.stride(dim) == 0);
            let own_dims: Dims = dims.copied().filter(|&dim| own.layout.stride(dim) > 0).collect();
            self.setting.plan.shapes.capacity.count(&own_dims)
        };
        let rows: usize = self.setting.plan.shapes.capacity.count(&self.row_dims(operation));
        only_in(left, right).min(only_in(right, left)) >= 4 && rows > MOST_COPIES
    }
}

/// Whether each turn of the loops over `looped` finishes with the cells that two operations share,
/// so that `later` need not wait for all of `earlier`.
fn keep_in_step(earlier: &Operation, later: &Operation, looped: &[DimId]) -> bool {
    let agrees = |writer: &Operation, user: &Operation| {
        let written: &View = &writer.instruction.out;
        let moves_along = |view: &View| {
            looped.iter().all(|&dim| view.layout.stride(dim) == written.layout.stride(dim))
        };
        let mut reads = user.args.iter().enumerate().filter(|(_, arg)| **arg == writer.out);
        reads.all(|(slot, _)| {
            user.looked_up(slot).is_empty() && moves_along(&user.instruction.args[slot])
        }) && (user.out != writer.out || moves_along(&user.instruction.out))
    };
    agrees(earlier, later) && agrees(later, earlier)
}
