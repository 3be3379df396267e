//! Takes a dimension in pieces, so that nothing along it is held whole.
//!
//! Reductions over the dimension add up across the pieces. Where one sweep over the pieces cannot
//! do everything, a later sweep recomputes what it needs, recurrences from checkpoints of their
//! state.
//!
//! ```text
//! e = Exp(x)         =>  total = 0
//! total = Sum(e)         for each piece: e = Exp(x); total += Sum(e)
//! p = e / total          for each piece: e = Exp(x); p = e / total
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{DimId, NodeId, Op, Reduction, Time};

use super::recurrences::{Unit, units};
use crate::plan::{Split, Work};
use crate::tasks::{
    Dependencies, Piece, Placement, Scope, Task, TaskId, Tasks, copy_at_boundary, group_of_each,
};

/// Tasks that go over the pieces together, or that run between two such loops.
pub(crate) struct Sweep {
    /// The direction of its loop; none between loops.
    pub time: Option<Time>,
    pub members: Vec<TaskId>,
}

impl AsRef<[TaskId]> for Sweep {
    fn as_ref(&self) -> &[TaskId] {
        &self.members
    }
}

/// A sweep that is ready to run one piece at a time.
pub(crate) struct PieceLoop {
    /// The tasks that start its totals, before the loop.
    pub before: Vec<TaskId>,
    pub body: Vec<TaskId>,
}

/// Divides `members` into sweeps over `dim`, in running order.
pub(crate) fn sweeps(
    tasks: &mut Tasks,
    scope: &Scope,
    members: &[TaskId],
    dim: DimId,
) -> Vec<Sweep> {
    let escaping = tasks.escaping(members);
    let mut sweeps = divide(tasks, members, dim);
    let mut recomputer =
        Recomputer::new(tasks, &sweeps, dim, &escaping, scope.target.rounds_alike());
    for at in 0..sweeps.len() {
        if sweeps[at].time.is_some() {
            recomputer.recompute_in(tasks, &mut sweeps, at);
        }
    }
    let mut groups: Vec<&mut Vec<TaskId>> =
        sweeps.iter_mut().map(|sweep| &mut sweep.members).collect();
    tasks.prune(&mut groups, &escaping);
    sweeps.retain(|sweep| !sweep.members.is_empty());
    sweeps
}

/// Makes the members of a sweep the body of a loop over the pieces of `split`.
pub(crate) fn make_loop(
    tasks: &mut Tasks,
    scope: &Scope,
    members: Vec<TaskId>,
    split: Split,
) -> PieceLoop {
    let mut before: Vec<TaskId> = Vec::new();
    let mut body = members.clone();
    for task in members {
        let Some(reduction) = reduction_over(tasks, task, split.dim) else { continue };
        // Readers keep the old id, which becomes the running total.
        let part = tasks.duplicate(task);
        let identity = tasks.identity(reduction);
        let total = tasks.add(tasks[task].node, Work::Copy, &tasks.dims(task).clone(), &[identity]);
        tasks[task].work = Work::Accumulate(reduction.combiner());
        tasks.set_args(task, &[part]);
        tasks.set_overwrites(task, total);
        body.push(part);
        before.push(total);
    }
    copy_at_boundary(tasks, scope.shapes, &mut body, split.dim, Piece::Stretch(split.piece));
    PieceLoop { before, body }
}

/// How the results of `task` on the pieces of `dim` combine, if they must.
fn reduction_over(tasks: &Tasks, task: TaskId, dim: DimId) -> Option<Reduction> {
    if tasks.dims(task).has(dim) || tasks[task].overwrites().is_some() {
        return None;
    }
    match tasks.op(task)? {
        Op::Reduce(reduction, _) => Some(*reduction),
        Op::Contract(..) | Op::Scatter { .. } | Op::External(..) => Some(Reduction::Sum),
        _ => None,
    }
}

/// Puts each task in as late a sweep as it can go: an early sweep then does no more than carry
/// states forward.
fn divide(tasks: &Tasks, members: &[TaskId], dim: DimId) -> Vec<Sweep> {
    let units = units(tasks, members);
    let unit_of = group_of_each(&units);
    let is_looped = looped_units(tasks, &units, &unit_of, dim);
    let steps_along = |unit: usize| units[unit].time().filter(|time| time.dim == dim);

    let may_share = |source: TaskId, user: TaskId| {
        !is_looped[unit_of[&source]]
            || tasks.follows(source, user, dim)
            || tasks[source].overwrites().is_some()
    };
    // The recurrences of one sweep all run in the direction of the first to join it.
    let mut direction: Option<Time> = None;
    let joins = |so_far: &[usize], unit: usize| {
        if so_far.is_empty() || direction.is_none() {
            direction = steps_along(unit);
        }
        steps_along(unit).is_none_or(|time| direction == Some(time))
    };
    let dependencies = Dependencies::new(tasks, &units, Placement::Latest, may_share);

    let mut sweeps: Vec<Sweep> = Vec::new();
    for batch in dependencies.batches(|unit| is_looped[unit], joins) {
        let forwards = Time { dim, backwards: false };
        let time = batch.units.iter().find_map(|&unit| steps_along(unit)).unwrap_or(forwards);
        let members = batch.units.iter().flat_map(|&unit| units[unit].tasks()).copied().collect();
        sweeps.push(Sweep { time: batch.key.then_some(time), members });
    }
    sweeps
}

/// Whether each unit runs inside a loop over the pieces of `dim`.
fn looped_units(
    tasks: &Tasks,
    units: &[Unit],
    unit_of: &FxHashMap<TaskId, usize>,
    dim: DimId,
) -> Vec<bool> {
    let can_loop = |unit: &Unit| match *unit.tasks() {
        _ if unit.time().is_some_and(|time| time.dim == dim) => true,
        [task] => tasks.is_divisible(task, dim),
        _ => {
            unit.tasks().iter().all(|&task| tasks.is_divisible(task, dim) && tasks.keeps(task, dim))
        }
    };
    let mut is_looped: Vec<bool> = units.iter().map(can_loop).collect();
    // A state stays outside if the recurrence that overwrites it does.
    for (at, unit) in units.iter().enumerate() {
        if let Some(advance) = tasks[unit.tasks()[0]].overwritten_by()
            && let Some(&recurrence) = unit_of.get(&advance)
        {
            is_looped[at] &= is_looped[recurrence];
        }
    }
    is_looped
}

/// Whether computing a piece of `task` again would repeat a sum.
fn has_sum_along(tasks: &Tasks, task: TaskId, dim: DimId) -> bool {
    let graph = &tasks.graph;
    let cone: Vec<NodeId> =
        graph.cone_until(&[tasks[task].node], |node| !graph[node].dims.has(dim));
    cone.into_iter().any(|node| {
        matches!(
            graph[node].op,
            Op::Reduce(Reduction::Sum, _) | Op::Contract(..) | Op::Scatter { .. }
        )
    })
}

/// Gives a sweep its own copy of all that it reads, piece by piece, from earlier sweeps.
struct Recomputer {
    dim: DimId,
    sweep_of: FxHashMap<TaskId, usize>,
    /// What is stored whole in any case, and so is not worth computing again; and what must still
    /// equal its own maximum, which it would not if it were rounded otherwise.
    held_whole: FxHashSet<TaskId>,
    /// Copies are made from the tasks as they stood before any of them was redirected.
    originals: FxHashMap<TaskId, Task>,
    /// By the task that reads the state.
    checkpoints: FxHashMap<TaskId, TaskId>,
}

impl Recomputer {
    fn new(
        tasks: &Tasks,
        sweeps: &[Sweep],
        dim: DimId,
        escaping: &FxHashSet<TaskId>,
        rounds_alike: bool,
    ) -> Self {
        let sweep_of = group_of_each(sweeps);
        let mut held_whole = escaping.clone();
        for sweep in sweeps.iter().filter(|sweep| sweep.time.is_none()) {
            held_whole.extend(sweep.members.iter().flat_map(|&task| tasks[task].args()));
        }
        let compared = sweep_of.keys().filter_map(|&task| tasks.compared_with_maximum(task));
        let is_kept = |top: TaskId| !tasks.keeps(top, dim) || held_whole.contains(&top);
        let must_not_vary: Vec<TaskId> = compared
            .filter(|&[value, top]| {
                is_kept(top) && (!rounds_alike || has_sum_along(tasks, value, dim))
            })
            .map(|[value, _]| value)
            .collect();
        held_whole.extend(must_not_vary);
        let originals = sweep_of.keys().map(|&task| (task, tasks[task].clone())).collect();
        Self { dim, sweep_of, held_whole, originals, checkpoints: FxHashMap::default() }
    }

    fn recompute_in(&mut self, tasks: &mut Tasks, sweeps: &mut [Sweep], at: usize) {
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        let mut pending: Vec<TaskId> =
            sweeps[at].members.iter().flat_map(|&task| tasks[task].args()).copied().collect();
        while let Some(source) = pending.pop() {
            let is_other_loop = |&other: &usize| other != at && sweeps[other].time.is_some();
            if !self.sweep_of.get(&source).is_some_and(is_other_loop)
                || copies.contains_key(&source)
                || self.held_whole.contains(&source)
                || !tasks.keeps(source, self.dim)
            {
                continue;
            }
            let original = &self.originals[&source];
            let copy = tasks.duplicate(source);
            tasks.set_args(copy, original.args());
            tasks[copy].links_mut().after.clear();
            copies.insert(source, copy);
            sweeps[at].members.push(copy);
            let Some(time) = original.steps() else {
                pending.extend(original.args());
                continue;
            };

            // A recurrence that runs again needs a state of its own.
            let node = original.node;
            let state = original.args()[0];
            let start = if time.dim == self.dim {
                self.checkpoint(tasks, sweeps, source)
            } else {
                self.originals.get(&state).unwrap_or(&tasks[state]).args()[0]
            };
            let advance = tasks[state].overwritten_by().expect("a state advances");
            let next = self.originals[&advance].args()[0];
            let own_state = tasks.add(node, Work::Copy, &tasks.dims(state).clone(), &[start]);
            let own_advance = tasks.copy_over(own_state, next);
            tasks[own_advance].links_mut().after.push(copy);
            tasks.set_arg(copy, 0, own_state);
            sweeps[at].members.extend([own_state, own_advance]);
            pending.extend([start, next]);
        }
        tasks.redirect(&sweeps[at].members, &copies);
    }

    /// The task that saves, at the start of each piece, the state that `reader` reads.
    fn checkpoint(&mut self, tasks: &mut Tasks, sweeps: &mut [Sweep], reader: TaskId) -> TaskId {
        if let Some(&checkpoint) = self.checkpoints.get(&reader) {
            return checkpoint;
        }
        let original = &self.originals[&reader];
        let state = original.args()[0];
        let checkpoint =
            tasks.add(original.node, Work::Copy, &tasks.dims(reader).clone(), &[state]);
        tasks[checkpoint].links_mut().per_piece = Some(self.dim);
        tasks[reader].links_mut().after.push(checkpoint);
        sweeps[self.sweep_of[&reader]].members.push(checkpoint);
        self.checkpoints.insert(reader, checkpoint);
        checkpoint
    }
}
