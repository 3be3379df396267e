//! Chooses, for a value that two groups of tasks need, between saving it and computing it again.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, Op};

use super::costs::{cost, is_product};
use crate::tasks::{Scope, TaskId, Tasks, group_of_each, in_order};

/// A write and a read beyond the cache cost about this many simple operations.
const WORTH_RECOMPUTING: usize = 14;

/// Gives each group its own copy of the cheap values that it reads from other groups, and drops
/// what is then unused. `along(task)` is the dimension that a task's group runs along, if the task
/// is large enough to matter.
pub(super) fn recompute_cheap(
    tasks: &mut Tasks,
    scope: &Scope,
    groups: &mut [&mut Vec<TaskId>],
    along: impl Fn(&Tasks, TaskId) -> Option<DimId>,
) {
    let members: Vec<TaskId> = groups.iter().flat_map(|group| group.iter().copied()).collect();
    let escaping = tasks.escaping(&members);
    let grouping = Grouping {
        group_of: group_of_each(groups),
        along: members.iter().filter_map(|&task| Some((task, along(tasks, task)?))).collect(),
    };
    let cheap = grouping.cheap_values(tasks, scope, &members, &escaping);
    if !cheap.is_empty() {
        for (at, group) in groups.iter_mut().enumerate() {
            grouping.copy_into(tasks, at, group, &cheap);
        }
    }
    tasks.prune(groups, &escaping);
}

/// The groups before any task is copied.
struct Grouping {
    group_of: FxHashMap<TaskId, usize>,
    /// The dimension that each large task runs along.
    along: FxHashMap<TaskId, DimId>,
}

/// The cost of one element of each value that may be computed again.
type Costs = FxHashMap<TaskId, usize>;

impl Grouping {
    fn is_in_other_group(&self, task: TaskId, own: usize) -> bool {
        self.group_of.get(&task).is_some_and(|&group| group != own)
    }

    /// Whether `source` could be computed beside `user`, a stretch at a time.
    fn can_run_beside(&self, tasks: &Tasks, source: TaskId, user: TaskId) -> bool {
        let Some(&dim) = self.along.get(&source) else { return false };
        self.along.get(&user) == Some(&dim) && tasks.follows(source, user, dim)
    }

    /// The values that are cheap to compute from saved or smaller ones.
    fn cheap_values(
        &self,
        tasks: &Tasks,
        scope: &Scope,
        members: &[TaskId],
        escaping: &FxHashSet<TaskId>,
    ) -> Costs {
        let mut costs = Costs::default();
        if self.along.is_empty() {
            return costs;
        }
        // What must go to memory, and what another group reads but could compute for itself.
        let mut saved = escaping.clone();
        let mut shared: FxHashSet<TaskId> = FxHashSet::default();
        for &user in members {
            for &source in tasks[user].args() {
                if !self.is_in_other_group(source, self.group_of[&user]) {
                    continue;
                }
                if self.can_run_beside(tasks, source, user) {
                    shared.insert(source);
                } else {
                    saved.insert(source);
                }
            }
        }
        // A matrix product or a call reads whole buffers, so a second copy would be stored too.
        let reads_buffers =
            |task: TaskId| is_product(tasks, scope, task, None) || tasks.is_external(task);
        for &product in members.iter().filter(|&&task| reads_buffers(task)) {
            saved.extend(tasks[product].args().iter().filter(|factor| shared.contains(factor)));
        }

        // A copy that is rounded otherwise would not equal the maximum.
        if !scope.target.rounds_alike() {
            let compared = members.iter().filter_map(|&task| tasks.compared_with_maximum(task));
            saved.extend(compared.map(|[value, _]| value).filter(|value| shared.contains(value)));
        }

        for task in in_order(tasks, members) {
            if let Some(total) = self.cost_of(tasks, scope, task, &saved, &costs)
                && total <= WORTH_RECOMPUTING
            {
                costs.insert(task, total);
            } else if shared.contains(&task) {
                saved.insert(task);
            }
        }
        costs
    }

    /// What it costs to compute one element of `task` again, if that can be done.
    fn cost_of(
        &self,
        tasks: &Tasks,
        scope: &Scope,
        task: TaskId,
        saved: &FxHashSet<TaskId>,
        costs: &Costs,
    ) -> Option<usize> {
        let op = tasks.op(task)?;
        let dims = tasks.dims(task);
        let is_elementwise = tasks.loop_dims(task) == *dims
            && !matches!(
                op,
                Op::Scatter { .. } | Op::Affine(..) | Op::Matrix(..) | Op::External(..)
            );
        if !is_elementwise || !self.along.contains_key(&task) || saved.contains(&task) {
            return None;
        }
        let mut total = cost(Some(op));
        for &arg in tasks[task].args() {
            if tasks[arg].overwritten_by().is_some() {
                return None;
            }
            let is_at_hand = saved.contains(&arg)
                || !self.can_run_beside(tasks, arg, task)
                || scope.count(tasks.dims(arg)) <= scope.count(dims) / 2;
            if !is_at_hand {
                total += costs.get(&arg)?;
            }
        }
        Some(total)
    }

    /// Adds to group number `at` the cheap values that it reads from others, and those that they
    /// read in turn.
    fn copy_into(&self, tasks: &mut Tasks, at: usize, group: &mut Vec<TaskId>, cheap: &Costs) {
        struct Reader {
            task: TaskId,
            /// The member that it is, or is a copy of.
            original: TaskId,
        }
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        let mut pending: Vec<Reader> =
            group.iter().map(|&task| Reader { task, original: task }).collect();
        while let Some(Reader { task, original }) = pending.pop() {
            for slot in 0..tasks[task].args().len() {
                let source = tasks[task].args()[slot];
                if !self.is_in_other_group(source, at)
                    || !cheap.contains_key(&source)
                    || !self.can_run_beside(tasks, source, original)
                {
                    continue;
                }
                let copy = match copies.get(&source) {
                    Some(&copy) => copy,
                    None => {
                        let copy = tasks.duplicate(source);
                        copies.insert(source, copy);
                        group.push(copy);
                        pending.push(Reader { task: copy, original: source });
                        copy
                    }
                };
                tasks.set_arg(task, slot, copy);
            }
        }
    }
}
