//! Chooses the kernel of each task. A large contraction becomes a matrix product, and a task with
//! one reader is folded into that reader where the target has a kernel for the pair.
//!
//! ```text
//! region [rows]: t = a * x; y = t + b  =>  region [rows]: y = MulAdd(a, x, b)
//! ```

use rustc_hash::FxHashSet;
use sumout_ir::{DimId, Op};

use super::costs::is_product;
use super::slabs::Slabbed;
use crate::plan::{Target, Work};
use crate::tasks::{Group, Item, Scope, TaskId, Tasks};

/// Regions in which each task is one instruction.
pub(crate) struct Selected(pub Vec<Item>);

pub(crate) fn select(tasks: &mut Tasks, scope: &Scope, slabbed: Slabbed) -> Selected {
    let Slabbed(mut items) = slabbed;
    if scope.target.is_fused() {
        select_in(tasks, scope, &mut items);
    }
    Selected(items)
}

fn select_in(tasks: &mut Tasks, scope: &Scope, items: &mut [Item]) {
    for item in items {
        match item {
            Item::Loop { time, body, .. } => {
                select_in(tasks, &scope.inside_recurrence(time.dim), body);
            }
            Item::Region(group) if is_product(tasks, scope, group.tasks[0], scope.stepped) => {
                tasks[group.tasks[0]].work = Work::Product;
            }
            Item::Region(group) if tasks.is_external(group.tasks[0]) => {}
            Item::Region(group) => fold_pairs(tasks, scope.target, group),
        }
    }
}

fn fold_pairs(tasks: &mut Tasks, target: &Target, group: &mut Group) {
    let mut unpaired: FxHashSet<TaskId> = group.tasks.iter().copied().collect();
    let mut folded: FxHashSet<TaskId> = FxHashSet::default();
    for &user in &group.tasks {
        if tasks[user].work != Work::Compute {
            continue;
        }
        let outer = &tasks.graph[tasks[user].node].op;
        // The folded argument becomes the first.
        let slots: usize = match outer {
            Op::Binary(function) | Op::Contract(function, _) if function.commutes() => 2,
            _ => 1,
        };
        let fits = |&arg: &TaskId| {
            unpaired.contains(&arg)
                && tasks.op(arg).is_some_and(|inner| target.fuses(inner, outer))
                && can_fold(tasks, arg, user, group.dim)
        };
        let Some(slot) = tasks[user].args().iter().take(slots).position(fits) else { continue };
        let mut other_args = tasks[user].args().to_vec();
        let inner = other_args.remove(slot);
        let args = [tasks[inner].args(), &other_args].concat();
        tasks.set_args(user, &args);
        tasks[user].work = Work::Fused(tasks[inner].node);
        tasks.discard(inner);
        unpaired.remove(&user);
        folded.insert(inner);
    }
    group.tasks.retain(|task| !folded.contains(task));
}

/// Whether `inner` may be computed as `user` runs, and never stored.
fn can_fold(tasks: &Tasks, inner: TaskId, user: TaskId, along: Option<DimId>) -> bool {
    let sources = tasks[inner].args();
    // A sum takes in another operation only if it runs along rows that all its factors have.
    let has_rows = match tasks.op(user) {
        Some(Op::Contract(_, over) | Op::Reduce(_, over)) => along.is_some_and(|dim| {
            over.has(dim) && sources.iter().all(|&factor| tasks.dims(factor).has(dim))
        }),
        _ => true,
    };
    has_rows
        && tasks.read_count(inner) == 1
        && !tasks.is_output(inner)
        && *tasks.dims(inner) == tasks.loop_dims(user)
        && sources.iter().all(|&source| tasks[source].overwritten_by().is_none())
}
