//! Divides a region with so many rows that a tile of all of them would not stay in the cache. It is
//! taken a slab of a second dimension at a time, and threads share the slabs.
//!
//! ```text
//! region [columns]: s = Exp(w); y = x * s  =>  region [columns]: s = Exp(w)
//!                                              region [columns] by 128 rows: y = x * s
//! ```
//!
//! The outermost dimension that takes the whole region is best. If none does, as in a series of
//! convolutions, a very large region is cut into parts that each have their own.

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Dims};

use super::costs::cost;
use super::recompute::Recomputed;
use crate::plan::Split;
use crate::tasks::{Group, Item, Scope, TaskId, Tasks};

/// A region with more rows is divided.
const MANY_ROWS: usize = 256;
/// A slab has about this many rows, or down to half as many.
const SLAB_ROWS: usize = 128;
/// It has fewer rows if that gives more threads this much work each, up to so many.
const SLAB_WORK: usize = 1 << 19;
const MANY_SLABS: usize = 16;
/// The work that repays adding to one more cell of a sum over the slabs.
const CELL_WORK: usize = 256;
/// A shorter dimension is not worth dividing.
const SHORTEST_DIM: usize = 8;
/// With more rows, tiles that fit the second-level cache are too short to run well.
const WORTH_CUTTING: usize = 1024;
/// Cutting takes time in proportion to the square of the members.
const MOST_MEMBERS_TO_CUT: usize = 1024;
/// A sum over the slabs with more cells is better taken in slabs of another dimension.
const LARGE_SUM: usize = 1 << 15;

/// The final regions, each with its slabs if it needs any.
pub(crate) struct Slabbed(pub Vec<Item>);

/// Divides the regions outside recurrences. A GPU has no cache to fit, and gets no slabs.
pub(crate) fn divide(tasks: &Tasks, scope: &Scope, recomputed: Recomputed) -> Slabbed {
    let Recomputed(whole) = recomputed;
    if scope.target.hardware().is_some() {
        return Slabbed(whole);
    }
    let mut items: Vec<Item> = Vec::with_capacity(whole.len());
    for item in whole {
        match item {
            Item::Region(Group { dim: Some(along), tasks: members, .. }) => {
                divide_region(tasks, scope, members, along, &mut items);
            }
            other => items.push(other),
        }
    }
    Slabbed(items)
}

/// Adds `members`, which run along `along`, to `items` as one region or as several.
fn divide_region(
    tasks: &Tasks,
    scope: &Scope,
    members: Vec<TaskId>,
    along: DimId,
    items: &mut Vec<Item>,
) {
    if members.is_empty() {
        return;
    }
    let region = |tasks: Vec<TaskId>, slab: Option<Split>| {
        Item::Region(Group { dim: Some(along), slab, tasks })
    };
    match choose(tasks, scope, &members, along) {
        None => items.push(region(members, None)),
        Some((slab, Stages { before, inside, after, .. })) => {
            divide_region(tasks, scope, before, along, items);
            items.push(region(inside, Some(slab)));
            divide_region(tasks, scope, after, along, items);
        }
    }
}

/// The slabs of the region, if it has too many rows.
fn choose(
    tasks: &Tasks,
    scope: &Scope,
    members: &[TaskId],
    along: DimId,
) -> Option<(Split, Stages)> {
    let values = members.iter().flat_map(|task| tasks[*task].args().iter().chain([task]));
    let row_dims: Dims = values
        .filter(|&&value| tasks.dims(value).has(along))
        .map(|&value| tasks.dims(value).without(&[along]))
        .max_by_key(|dims| scope.count(dims))?;
    let rows = scope.count(&row_dims);
    if rows <= MANY_ROWS || scope.extent(along) > rows.saturating_mul(4) {
        return None;
    }
    let may_cut: bool = rows > WORTH_CUTTING && members.len() <= MOST_MEMBERS_TO_CUT;
    let mut best: Option<(DimId, Stages)> = None;
    for dim in scope.shapes.layout(&row_dims).dims() {
        if scope.extent(dim) < SHORTEST_DIM {
            continue;
        }
        // Each chunk would have a copy of such a sum, in f64.
        let is_large_sum = |task: TaskId| {
            may_cut && !tasks.keeps(task, dim) && scope.count(tasks.dims(task)) > LARGE_SUM
        };
        let stages: Stages = Stages::around(tasks, members, dim, is_large_sum);
        let is_better =
            |(_, other): &(DimId, Stages)| stages.work(tasks, scope) > other.work(tasks, scope);
        if stages.inside.is_empty() {
            continue;
        } else if !stages.is_cut {
            best = Some((dim, stages));
            break;
        } else if may_cut && best.as_ref().is_none_or(is_better) {
            best = Some((dim, stages));
        }
    }
    let (dim, stages) = best?;
    // A power of two divides evenly among the usual numbers of cores.
    let sums = stages.inside.iter().filter(|&&task| !tasks.keeps(task, dim));
    let cells: usize =
        sums.map(|&task| scope.count(tasks.dims(task))).fold(0, usize::saturating_add);
    let least_work: usize = SLAB_WORK.max(cells.saturating_mul(CELL_WORK));
    let for_threads: usize = (stages.work(tasks, scope) / least_work).min(MANY_SLABS);
    let slabs: usize = (rows / SLAB_ROWS).max(for_threads).next_power_of_two();
    let piece: usize = scope.extent(dim).div_ceil(slabs).max(1);
    Some((Split { dim, piece }, stages))
}

/// The members that run before the slabs, in them and after them.
#[derive(Default)]
struct Stages {
    before: Vec<TaskId>,
    inside: Vec<TaskId>,
    after: Vec<TaskId>,
    /// Whether some that loop over the slabs' dimension are left outside them.
    is_cut: bool,
}

impl Stages {
    /// As many members as one series of slabs of `dim` can take, but none that `stays_out` picks.
    fn around(
        tasks: &Tasks,
        members: &[TaskId],
        dim: DimId,
        stays_out: impl Fn(TaskId) -> bool,
    ) -> Self {
        let mut stages = Self::default();
        let mut inside: FxHashSet<TaskId> = FxHashSet::default();
        let mut after: FxHashSet<TaskId> = FxHashSet::default();
        for &task in members {
            let waits_for = |stage: &FxHashSet<TaskId>| {
                tasks.prerequisites(task).any(|source| stage.contains(&source))
            };
            let follows: bool = tasks
                .prerequisites(task)
                .all(|source| !inside.contains(&source) || tasks.follows(source, task, dim));
            let can_join: bool = tasks.is_divisible(task, dim)
                && follows
                && !waits_for(&after)
                && !tasks.adds_in_place(task)
                && !stays_out(task);
            stages.is_cut |= !can_join && tasks.loop_dims(task).has(dim);
            if can_join {
                inside.insert(task);
                stages.inside.push(task);
            } else if waits_for(&inside) || waits_for(&after) {
                after.insert(task);
                stages.after.push(task);
            } else {
                stages.before.push(task);
            }
        }
        stages
    }

    /// The simple operations inside the slabs.
    fn work(&self, tasks: &Tasks, scope: &Scope) -> usize {
        let of_member = |&task: &TaskId| {
            scope.count(&tasks.loop_dims(task)).saturating_mul(cost(tasks.op(task)))
        };
        self.inside.iter().map(of_member).fold(0, usize::saturating_add)
    }
}
