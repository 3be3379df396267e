//! Fuses tasks that run along the same dimension into regions.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Op};

use crate::partition::{Units, in_order};
use crate::recompute::recompute_cheap;
use crate::tasks::{Item, Piece, TaskId, Tasks};
use crate::{Target, Work, recurrences, slabs};

/// Values of fewer elements stay in the cache, and are simply saved.
const WORTH_A_THOUGHT: usize = 4096;

/// A matrix product has at least this many rows, columns and terms,
const SHORTEST_SIDE: usize = 6;
/// and its two shorter sides span more than this many elements.
const SMALLEST_FACE: usize = 1024;

/// Schedules `members`: recurrences as loops, all else as regions.
pub(crate) fn schedule(tasks: &mut Tasks, members: &[TaskId], target: &Target) -> Vec<Item> {
    let units = recurrences::loop_bodies(tasks, members);
    schedule_units(tasks, units, None, target)
}

/// `stepped` is the dimension of the recurrence that the units are the body of.
fn schedule_units(
    tasks: &mut Tasks,
    units: Vec<Vec<TaskId>>,
    stepped: Option<DimId>,
    target: &Target,
) -> Vec<Item> {
    let space = |tasks: &Tasks, task: TaskId| tasks.loop_dims(task).without(stepped.as_slice());
    let along = |tasks: &Tasks, task: TaskId| {
        tasks.shapes.innermost(&space(tasks, task)).filter(|_| target.is_fused())
    };
    let time_of = |tasks: &Tasks, unit: &[TaskId]| {
        recurrences::direction(tasks, unit).filter(|_| stepped.is_none())
    };

    // Products first, then short dimensions, and loops last. Each product or loop is a class of its own.
    let class = |(at, unit): (usize, &Vec<TaskId>)| match time_of(tasks, unit) {
        _ if !target.is_fused() => (0, None, Some(at)),
        Some(_) => (usize::MAX, None, Some(at)),
        None if is_product(tasks, unit[0], stepped) => (0, None, Some(at)),
        None => {
            let dim = along(tasks, unit[0]);
            (dim.map_or(0, |dim| tasks.shapes.capacity[dim]), dim, None)
        }
    };
    let classes: Vec<(usize, Option<DimId>, Option<usize>)> =
        units.iter().enumerate().map(class).collect();
    let shares = |source: TaskId, user: TaskId| {
        let whole_in_tile = tasks.shapes.innermost(&tasks[source].dims.without(stepped.as_slice()))
            == along(tasks, source);
        whole_in_tile && along(tasks, source).is_none_or(|dim| tasks.follows(source, user, dim))
    };
    let passes = Units::new(tasks, &units, false, shares).group(|unit| classes[unit], |_, _| true);
    let mut passes: Vec<(Option<DimId>, Vec<TaskId>)> = passes
        .into_iter()
        .map(|((_, dim, _), pass)| {
            (dim, pass.into_iter().flat_map(|unit| units[unit].clone()).collect())
        })
        .collect();

    let mut regions: Vec<&mut Vec<TaskId>> =
        passes.iter_mut().filter(|pass| pass.0.is_some()).map(|pass| &mut pass.1).collect();
    recompute_cheap(tasks, &mut regions, |tasks, task| {
        along(tasks, task).filter(|_| tasks.count(&space(tasks, task)) >= WORTH_A_THOUGHT)
    });
    let mut readers: FxHashMap<TaskId, usize> = FxHashMap::default();
    for task in (0..tasks.len()).map(TaskId) {
        tasks[task].args.iter().for_each(|&arg| *readers.entry(arg).or_default() += 1);
    }

    let mut items = Vec::new();
    for (dim, members) in passes.into_iter().filter(|pass| !pass.1.is_empty()) {
        if let Some(time) = time_of(tasks, &members) {
            let body = in_order(tasks, &members).into_iter().map(|task| vec![task]).collect();
            items.push(Item::Loop {
                time,
                piece: Piece::Step,
                body: schedule_units(tasks, body, Some(time.dim), target),
            });
            continue;
        }
        if target.is_fused() && is_product(tasks, members[0], stepped) {
            tasks[members[0]].work = Work::Product;
        }
        let parts = match dim.filter(|_| stepped.is_none() && target.hardware().is_none()) {
            Some(dim) => slabs::divide(tasks, in_order(tasks, &members), dim),
            None => vec![(in_order(tasks, &members), None)],
        };
        items.extend(parts.into_iter().map(|(members, slab)| Item::Region {
            dim,
            slab,
            tasks: fuse_pairs(tasks, members, dim, &readers, target),
        }));
    }
    items
}

/// Whether `task` is a contraction with enough reuse to be worth leaving the tiles for.
pub(crate) fn is_product(tasks: &Tasks, task: TaskId, stepped: Option<DimId>) -> bool {
    let Some(Op::Contract(_, over)) = tasks.op(task) else { return false };
    let [a, b] = [0, 1].map(|slot| tasks[tasks[task].args[slot]].dims.without(stepped.as_slice()));
    let mut sides = [a.without(&b), b.without(&a), over.clone()].map(|side| tasks.count(&side));
    sides.sort_unstable();
    sides[0] >= SHORTEST_SIDE && sides[0].saturating_mul(sides[1]) > SMALLEST_FACE
}

/// Folds each task that has one reader into that reader, where the target has a kernel for both.
fn fuse_pairs(
    tasks: &mut Tasks,
    mut members: Vec<TaskId>,
    along: Option<DimId>,
    readers: &FxHashMap<TaskId, usize>,
    target: &Target,
) -> Vec<TaskId> {
    let mut foldable: FxHashSet<TaskId> = members.iter().copied().collect();
    let mut folded = FxHashSet::default();
    for &user in &members {
        let Some(outer) = tasks.op(user).filter(|_| tasks[user].work == Work::Compute) else {
            continue;
        };
        let slots = if matches!(outer, Op::Binary(function) | Op::Contract(function, _) if function.commutes())
        {
            2
        } else {
            1
        };
        // A sum takes in another operation only if it runs along rows that all its factors have.
        let has_rows = |task: TaskId| match outer {
            Op::Contract(_, over) | Op::Reduce(_, over) => along.is_some_and(|dim| {
                over.has(dim) && tasks[task].args.iter().all(|&factor| tasks[factor].dims.has(dim))
            }),
            _ => true,
        };
        let fits = |arg: TaskId| {
            foldable.contains(&arg)
                && readers[&arg] == 1
                && !tasks[arg].output
                && tasks[arg].dims == tasks.loop_dims(user)
                && has_rows(arg)
                && tasks[arg].args.iter().all(|&source| tasks[source].overwritten_by.is_none())
                && tasks.op(arg).is_some_and(|inner| target.fuses(inner, outer))
        };
        if let Some(slot) = tasks[user].args.iter().take(slots).position(|&arg| fits(arg)) {
            let inner = tasks[user].args.remove(slot);
            let args = tasks[inner].args.clone();
            tasks[user].args.insert_many(0, args);
            tasks[user].work = Work::Fused(tasks[inner].node);
            tasks.discard(inner);
            foldable.remove(&user);
            folded.insert(inner);
        }
    }
    members.retain(|task| !folded.contains(task));
    members
}
