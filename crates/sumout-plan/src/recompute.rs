//! Chooses, for a value that two passes need, between saving it and computing it again.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Op, Unary};

use crate::partition::{in_order, index};
use crate::regions::is_product;
use crate::tasks::{TaskId, Tasks};

/// A write and a read beyond the cache cost about this many simple operations.
const WORTH_RECOMPUTING: usize = 14;

/// The cost of one element, in simple operations.
pub(crate) fn cost(op: Option<&Op>) -> usize {
    match op {
        Some(Op::Unary(Unary::Exp | Unary::Sqrt) | Op::Binary(sumout_ir::Binary::Div)) => 4,
        Some(Op::Unary(Unary::Log | Unary::Log1p | Unary::Tanh | Unary::Sigmoid)) => 8,
        Some(Op::Gather(_) | Op::Scatter { .. }) => 12,
        Some(Op::Random(..)) => 40,
        _ => 1,
    }
}

/// Gives each group its own copy of the cheap values that it reads from other groups, and drops
/// what is then unused. `along(task)` is the dimension that a task's group runs along, if the task
/// is large enough to matter.
pub(crate) fn recompute_cheap(
    tasks: &mut Tasks,
    groups: &mut [&mut Vec<TaskId>],
    along: impl Fn(&Tasks, TaskId) -> Option<DimId>,
) {
    let members: Vec<TaskId> = groups.iter().flat_map(|group| group.iter().copied()).collect();
    let escaping = tasks.escaping(&members);
    let group_of = index(groups.iter().map(|group| &**group));
    let along: FxHashMap<TaskId, DimId> =
        members.iter().filter_map(|&task| Some((task, along(tasks, task)?))).collect();
    let follows = |tasks: &Tasks, source: TaskId, user: TaskId| {
        along
            .get(&source)
            .is_some_and(|&dim| along.get(&user) == Some(&dim) && tasks.follows(source, user, dim))
    };

    let mut saved = escaping.clone();
    let mut shared = FxHashSet::default();
    for &user in &members {
        for &source in &tasks[user].args {
            if group_of.get(&source).is_some_and(|&group| group != group_of[&user]) {
                if follows(tasks, source, user) { &mut shared } else { &mut saved }.insert(source);
            }
        }
    }
    // A matrix product reads whole buffers, so computing its factor again would only make a second one.
    let products = members.iter().filter(|&&task| is_product(tasks, task, None));
    saved.extend(
        products.flat_map(|&task| tasks[task].args.iter().filter(|factor| shared.contains(factor))),
    );
    // The cost of each value that may be computed again, from saved or smaller values.
    let mut costs: FxHashMap<TaskId, usize> = FxHashMap::default();
    for task in in_order(tasks, &members) {
        let op = tasks.op(task);
        let elementwise = op.is_some()
            && tasks.loop_dims(task) == tasks[task].dims
            && !matches!(op, Some(Op::Scatter { .. }));
        let is_at_hand = |arg: TaskId| {
            saved.contains(&arg)
                || !follows(tasks, arg, task)
                || tasks.elements(arg) <= tasks.elements(task) / 2
        };
        let arg_cost = |&arg: &TaskId| match () {
            () if tasks[arg].overwritten_by.is_some() => None,
            () if is_at_hand(arg) => Some(0),
            () => costs.get(&arg).copied(),
        };
        let total = tasks[task]
            .args
            .iter()
            .map(arg_cost)
            .sum::<Option<usize>>()
            .map(|args| args + cost(op));
        match total.filter(|&total| total <= WORTH_RECOMPUTING) {
            Some(total) if elementwise && along.contains_key(&task) && !saved.contains(&task) => {
                costs.insert(task, total);
            }
            _ if shared.contains(&task) => drop(saved.insert(task)),
            _ => {}
        }
    }

    for (at, group) in groups.iter_mut().enumerate() {
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        let mut pending: Vec<(TaskId, TaskId)> = group.iter().map(|&task| (task, task)).collect();
        while let Some((user, original)) = pending.pop() {
            for (slot, source) in tasks[user].args.clone().into_iter().enumerate() {
                let elsewhere = group_of.get(&source).is_some_and(|&other| other != at);
                if elsewhere && costs.contains_key(&source) && follows(tasks, source, original) {
                    tasks[user].args[slot] = *copies.entry(source).or_insert_with(|| {
                        let copy = tasks.duplicate(source);
                        group.push(copy);
                        pending.push((copy, source));
                        copy
                    });
                }
            }
        }
    }
    tasks.prune(groups, &escaping);
}
