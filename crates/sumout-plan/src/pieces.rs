//! Takes a dimension in pieces, so that nothing along it is held whole.
//!
//! Reductions over the dimension add up across the pieces. Where one pass cannot do everything, a
//! later pass recomputes what it needs for each piece, recurrences from checkpoints of their state.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Op, Reduction, Time};

use crate::partition::{Units, index};
use crate::recurrences::{direction, units};
use crate::tasks::{Item, Piece, TaskId, Tasks};
use crate::{Split, Target, Work, regions};

/// Schedules `members` inside loops over `splits`, the first outermost.
pub(crate) fn schedule(
    tasks: &mut Tasks,
    members: &[TaskId],
    splits: &[Split],
    target: &Target,
) -> Vec<Item> {
    let Some((&Split { dim, piece }, inner)) = splits.split_first() else {
        return regions::schedule(tasks, members, target);
    };
    let escaping = tasks.escaping(members);
    let mut passes = passes(tasks, members, dim);
    recompute_across(tasks, &mut passes, dim, &escaping);
    tasks
        .prune(&mut passes.iter_mut().map(|pass| &mut pass.members).collect::<Vec<_>>(), &escaping);

    let mut items = Vec::new();
    for Pass { time, mut members } in passes.into_iter().filter(|pass| !pass.members.is_empty()) {
        let Some(time) = time else {
            items.extend(schedule(tasks, &members, inner, target));
            continue;
        };
        let totals = accumulate(tasks, &mut members, dim);
        items.extend(regions::schedule(tasks, &totals, target));
        tasks.copy_at_boundary(&mut members, dim, false);
        tasks.narrowed.push(Split { dim, piece });
        items.push(Item::Loop {
            time,
            piece: Piece::Stretch(piece),
            body: schedule(tasks, &members, inner, target),
        });
        tasks.narrowed.pop();
    }
    items
}

/// Whether `task` can run on one piece of `dim` at a time.
pub(crate) fn is_divisible(tasks: &Tasks, task: TaskId, dim: DimId) -> bool {
    let scatters_into =
        matches!(tasks.op(task), Some(Op::Scatter { into, .. }) if into.contains(&dim));
    // What an enclosing loop already adds up or checkpoints is left whole.
    let belongs_outside =
        tasks[task].per_piece.is_some() || matches!(tasks[task].work, Work::Accumulate(_));
    tasks.loop_dims(task).has(dim)
        && !scatters_into
        && !belongs_outside
        && !tasks.looks_up(task, 0, dim)
}

struct Pass {
    /// How it loops, or none for the tasks between loops.
    time: Option<Time>,
    members: Vec<TaskId>,
}

/// Groups the members into passes, each task as late as it can go: an early pass then does no more
/// than carry states forward.
fn passes(tasks: &Tasks, members: &[TaskId], dim: DimId) -> Vec<Pass> {
    let units = units(tasks, members);
    let steps_along = |unit: usize| direction(tasks, &units[unit]).filter(|time| time.dim == dim);
    let divisible = |&task: &TaskId| is_divisible(tasks, task, dim);
    let mut inside: Vec<bool> = (0..units.len())
        .map(|unit| match units[unit][..] {
            _ if steps_along(unit).is_some() => true,
            [task] => divisible(&task),
            ref recurrence => {
                recurrence.iter().all(|task| divisible(task) && tasks.keeps(*task, dim))
            }
        })
        .collect();
    // A state goes wherever the recurrence that overwrites it does, unless that spans the pieces.
    let unit_of = index(units.iter());
    for (unit, members) in units.iter().enumerate() {
        if let Some(advance) =
            tasks[members[0]].overwritten_by.and_then(|advance| unit_of.get(&advance))
        {
            inside[unit] &= inside[*advance];
        }
    }

    let mut heading: Option<Time> = None;
    let joins = |pass: &[usize], unit: usize| {
        heading = heading.filter(|_| !pass.is_empty()).or(steps_along(unit));
        steps_along(unit).is_none_or(|time| heading == Some(time))
    };
    let shares = |source: TaskId, user: TaskId| {
        !inside[unit_of[&source]]
            || tasks.follows(source, user, dim)
            || tasks[source].overwrites.is_some()
    };
    let groups = Units::new(tasks, &units, true, shares).group(|unit| inside[unit], joins);
    let to_pass = |(inside, group): (bool, Vec<usize>)| Pass {
        time: inside.then(|| {
            group
                .iter()
                .find_map(|&unit| steps_along(unit))
                .unwrap_or(Time { dim, backwards: false })
        }),
        members: group.into_iter().flat_map(|unit| units[unit].clone()).collect(),
    };
    groups.into_iter().rev().map(to_pass).collect()
}

/// Gives each pass its own copy of all that it reads, piece by piece, from earlier passes.
fn recompute_across(
    tasks: &mut Tasks,
    passes: &mut [Pass],
    dim: DimId,
    escaping: &FxHashSet<TaskId>,
) {
    let pass_of = index(passes.iter().map(|pass| &pass.members));
    let looped: Vec<bool> = passes.iter().map(|pass| pass.time.is_some()).collect();
    let mut held_whole = escaping.clone();
    for pass in passes.iter().filter(|pass| pass.time.is_none()) {
        held_whole.extend(pass.members.iter().flat_map(|&task| tasks[task].args.iter().copied()));
    }
    // Copies are made from the tasks as they stand now, before any of them is redirected.
    let originals: FxHashMap<TaskId, _> =
        pass_of.keys().map(|&task| (task, tasks[task].clone())).collect();
    let mut checkpoints: FxHashMap<TaskId, TaskId> = FxHashMap::default();

    for at in (0..passes.len()).filter(|&at| looped[at]) {
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        let mut made = Vec::new();
        let mut pending: Vec<TaskId> =
            passes[at].members.iter().flat_map(|&task| tasks[task].args.clone()).collect();
        while let Some(source) = pending.pop() {
            let earlier = pass_of.get(&source).is_some_and(|&other| other != at && looped[other]);
            if !earlier
                || copies.contains_key(&source)
                || held_whole.contains(&source)
                || !tasks.keeps(source, dim)
            {
                continue;
            }
            let original = &originals[&source];
            let copy = tasks.duplicate(source);
            tasks[copy].args = original.args.clone();
            tasks[copy].after.clear();
            copies.insert(source, copy);
            made.push(copy);
            let Some(time) = original.steps else {
                pending.extend(&original.args);
                continue;
            };
            let state = original.args[0];
            let start = if time.dim == dim {
                *checkpoints.entry(source).or_insert_with(|| {
                    let checkpoint =
                        tasks.add(original.node, Work::Copy, original.dims.clone(), &[state]);
                    tasks[checkpoint].per_piece = Some(dim);
                    tasks[source].after.push(checkpoint);
                    passes[pass_of[&source]].members.push(checkpoint);
                    checkpoint
                })
            } else {
                originals.get(&state).unwrap_or(&tasks[state]).args[0]
            };
            let next = originals[&tasks[state].overwritten_by.expect("a state advances")].args[0];
            let own_state =
                tasks.add(original.node, Work::Copy, tasks[state].dims.clone(), &[start]);
            let advance = tasks.overwrite(own_state, Work::Copy, next);
            tasks[advance].after.push(copy);
            tasks[copy].args[0] = own_state;
            made.extend([own_state, advance]);
            pending.extend([start, next]);
        }
        passes[at].members.extend(made);
        tasks.redirect(&passes[at].members, &copies);
    }
}

/// Makes each reduction over `dim` add its pieces into a total. Returns the tasks that start the
/// totals, which go before the loop.
fn accumulate(tasks: &mut Tasks, members: &mut Vec<TaskId>, dim: DimId) -> Vec<TaskId> {
    let mut totals = Vec::new();
    for task in members.clone() {
        let reduction = match tasks.op(task) {
            _ if tasks[task].dims.has(dim) || tasks[task].overwrites.is_some() => continue,
            Some(Op::Reduce(reduction, _)) => *reduction,
            Some(Op::Contract(..) | Op::Scatter { .. }) => Reduction::Sum,
            _ => continue,
        };
        // Readers keep the old id, which becomes the running total.
        let part = tasks.duplicate(task);
        let identity = tasks.identity(reduction);
        let total = tasks.add(tasks[task].node, Work::Copy, tasks[task].dims.clone(), &[identity]);
        tasks[total].overwritten_by = Some(task);
        let update = &mut tasks[task];
        update.work = Work::Accumulate(reduction.combiner());
        update.args = [part][..].into();
        update.overwrites = Some(total);
        members.push(part);
        totals.push(total);
    }
    totals
}
