//! Computes a cheap value again in each region that needs it, in place of a trip to memory.
//!
//! ```text
//! region [rows]: e = Exp(x); total = Sum(e)  =>  region [rows]: e = Exp(x); total = Sum(e)
//! region [rows]: p = e / total                   region [rows]: e = Exp(x); p = e / total
//! ```

use super::cheap::recompute_cheap;
use super::fusion::Fused;
use crate::tasks::{Item, Scope, TaskId, Tasks, in_order};

/// Values of fewer elements stay in the cache, and are simply saved.
const LARGE_VALUE: usize = 4096;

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
        let is_large = scope.count(&scope.loop_dims(tasks, task)) >= LARGE_VALUE;
        if is_large { scope.tiled_dim(tasks, task) } else { None }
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
