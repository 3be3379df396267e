//! Computes a cheap value again in each region that needs it, in place of a trip to memory.
//!
//! ```text
//! region [rows]: e = Exp(x); total = Sum(e)  =>  region [rows]: e = Exp(x); total = Sum(e)
//! region [rows]: p = e / total                   region [rows]: e = Exp(x); p = e / total
//! ```

use sumout_ir::Op;

use super::cheap::recompute_cheap;
use super::fusion::Fused;
use super::hoist::WORTH_KEEPING;
use crate::tasks::{Item, Scope, TaskId, Tasks, in_order};

/// Values of fewer elements stay in the cache, and are simply saved.
const LARGE_VALUE: usize = 4096;

/// How many operations may lie between the positions and a value that is made of them alone.
const DEEPEST_POSITIONS: usize = 5;

/// Regions that have all the tasks that they will run, in running order. None is empty.
pub(crate) struct Recomputed(pub Vec<Item>);

pub(crate) fn across_regions(tasks: &mut Tasks, scope: &Scope, fused: Fused) -> Recomputed {
    let Fused(mut items) = fused;
    recompute_in(tasks, scope, &mut items);
    Recomputed(items)
}

fn recompute_in(tasks: &mut Tasks, scope: &Scope, items: &mut Vec<Item>) {
    let mut tiled: Vec<&mut Vec<TaskId>> = Vec::new();
    for item in items.iter_mut() {
        if let Item::Region(group) = item
            && group.dim.is_some()
        {
            tiled.push(&mut group.tasks);
        }
    }
    recompute_cheap(tasks, scope, &mut tiled, |tasks, task| {
        let count = scope.count(&scope.loop_dims(tasks, task));
        let matters =
            count >= LARGE_VALUE || (count > WORTH_KEEPING && uses_positions(tasks, task));
        if matters { scope.tiled_dim(tasks, task) } else { None }
    });
    items.retain(|item| !matches!(item, Item::Region(group) if group.tasks.is_empty()));
    for item in items {
        match item {
            Item::Region(group) => group.tasks = in_order(tasks, &group.tasks),
            Item::Loop { time, body, .. } => {
                recompute_in(tasks, &scope.inside_recurrence(time.dim), body);
            }
        }
    }
}

/// Whether `task` is, or reads, a function of positions alone, such as the indices of a shift.
/// Those are ready from the start, and would else be held until their reader runs.
fn uses_positions(tasks: &Tasks, task: TaskId) -> bool {
    let mut near = tasks[task].args().iter().chain([&task]);
    near.any(|&own| !tasks.dims(own).is_empty() && is_of_positions(tasks, own, DEEPEST_POSITIONS))
}

fn is_of_positions(tasks: &Tasks, task: TaskId, depth: usize) -> bool {
    let args: &[TaskId] = tasks[task].args();
    tasks.dims(task).is_empty()
        || matches!(tasks.op(task), Some(Op::Iota(_)))
        || (depth > 0
            && !args.is_empty()
            && args.iter().all(|&arg| is_of_positions(tasks, arg, depth - 1)))
}
