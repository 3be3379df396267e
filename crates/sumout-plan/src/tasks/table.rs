//! The planner's working copy of a graph, in which a node may be computed more than once and a
//! value may be overwritten.

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, DimId, Dims, Graph, NodeId, Op, Reduction};

use super::task::{Task, TaskId};
use crate::plan::Work;

/// How often other tasks name a task.
#[derive(Clone, Copy, Default)]
struct Uses {
    reads: u32,
    overwrites: u32,
}

/// The constants that totals over pieces start from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identities {
    sum: NodeId,
    max: NodeId,
}

impl Identities {
    pub fn add_to(graph: &mut Graph) -> Self {
        let sum = graph.constant(Reduction::Sum.identity());
        let max = graph.constant(Reduction::Max.identity());
        Self { sum, max }
    }
}

/// Every task of a plan. Passes add to it and rewire it; which tasks run where is in their results.
pub(crate) struct Tasks<'a> {
    pub graph: &'a Graph,
    list: Vec<Task>,
    /// Kept up to date, so that no question about a few tasks has to look at all of them.
    uses: Vec<Uses>,
    leaves: FxHashMap<NodeId, TaskId>,
    /// See [`Tasks::is_output`].
    outputs: Vec<bool>,
    identities: Identities,
}

impl std::ops::Index<TaskId> for Tasks<'_> {
    type Output = Task;

    fn index(&self, id: TaskId) -> &Task {
        &self.list[id.index()]
    }
}

impl std::ops::IndexMut<TaskId> for Tasks<'_> {
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.list[id.index()]
    }
}

/// Changes.
impl<'a> Tasks<'a> {
    /// An empty table with room for `count` tasks.
    pub fn new(graph: &'a Graph, identities: Identities, count: usize) -> Self {
        Self {
            graph,
            list: Vec::with_capacity(count),
            uses: Vec::with_capacity(count),
            leaves: FxHashMap::default(),
            outputs: Vec::with_capacity(count),
            identities,
        }
    }

    /// Frees what only changes need. None may follow, and no question about uses.
    pub fn finish(&mut self) {
        self.uses = Vec::new();
        self.leaves = FxHashMap::default();
    }

    fn push(&mut self, task: Task) -> TaskId {
        for arg in task.args() {
            self.uses[arg.index()].reads += 1;
        }
        if let Some(cell) = task.overwrites() {
            self.uses[cell.index()].overwrites += 1;
        }
        // Doubling the table of a long program would raise the planner's peak.
        if self.list.len() == self.list.capacity() {
            self.list.reserve_exact(self.list.len() / 4 + 16);
        }
        self.list.push(task);
        self.outputs.push(false);
        self.uses.push(Uses::default());
        TaskId::new(self.list.len() - 1)
    }

    pub fn add(&mut self, node: NodeId, work: Work, dims: &Dims, args: &[TaskId]) -> TaskId {
        let mut task = Task::new(node, work, args);
        if *dims != self.graph[node].dims {
            task.links_mut().dims = Some(Box::new(dims.clone()));
        }
        self.push(task)
    }

    pub fn mark_output(&mut self, task: TaskId) {
        self.outputs[task.index()] = true;
    }

    /// The one task that stands for a constant or an input.
    pub fn leaf(&mut self, node: NodeId) -> TaskId {
        if let Some(&task) = self.leaves.get(&node) {
            return task;
        }
        let task = self.add(node, Work::Compute, &self.graph[node].dims, &[]);
        self.leaves.insert(node, task);
        task
    }

    /// What a reduction starts from.
    pub fn identity(&mut self, reduction: Reduction) -> TaskId {
        match reduction {
            Reduction::Sum => self.leaf(self.identities.sum),
            Reduction::Max => self.leaf(self.identities.max),
        }
    }

    /// Adds a task that computes the same again.
    pub fn duplicate(&mut self, task: TaskId) -> TaskId {
        self.push(self[task].clone())
    }

    /// Adds a task that copies `value` over `cell`.
    pub fn copy_over(&mut self, cell: TaskId, value: TaskId) -> TaskId {
        let update = self.add(self[cell].node, Work::Copy, &self.dims(cell).clone(), &[value]);
        self.set_overwrites(update, cell);
        self[update].links_mut().after.push(cell);
        update
    }

    /// Makes `task` write to the place of `cell`.
    pub fn set_overwrites(&mut self, task: TaskId, cell: TaskId) {
        debug_assert!(self[task].overwrites().is_none());
        self[task].links_mut().overwrites = Some(cell);
        self[cell].links_mut().overwritten_by = Some(task);
        self.uses[cell.index()].overwrites += 1;
    }

    pub fn set_arg(&mut self, task: TaskId, slot: usize, value: TaskId) {
        let old = self[task].replace_arg(slot, value);
        self.uses[old.index()].reads -= 1;
        self.uses[value.index()].reads += 1;
    }

    pub fn set_args(&mut self, task: TaskId, args: &[TaskId]) {
        for old in self.list[task.index()].args() {
            self.uses[old.index()].reads -= 1;
        }
        self[task].set_args(args);
        for new in args {
            self.uses[new.index()].reads += 1;
        }
    }

    /// Makes `users` read the replacement of each argument that has one.
    pub fn redirect(&mut self, users: &[TaskId], replacements: &FxHashMap<TaskId, TaskId>) {
        for &user in users {
            for slot in 0..self[user].args().len() {
                if let Some(&replacement) = replacements.get(&self[user].args()[slot]) {
                    self.set_arg(user, slot, replacement);
                }
            }
        }
    }

    /// Detaches a task that will not run, so that it no longer counts as a use of others.
    pub fn discard(&mut self, task: TaskId) {
        self.set_args(task, &[]);
        if let Some(cell) = self[task].links.as_mut().and_then(|links| links.overwrites.take()) {
            self.uses[cell.index()].overwrites -= 1;
        }
    }

    /// Drops from `groups` whatever `escaping` does not depend on.
    pub fn prune(&mut self, groups: &mut [&mut Vec<TaskId>], escaping: &FxHashSet<TaskId>) {
        let members: Vec<TaskId> = groups.iter().flat_map(|group| group.iter().copied()).collect();
        let alive = self.alive(&members, escaping);
        for task in members {
            if !alive.contains(&task) {
                self.discard(task);
            }
        }
        for group in groups {
            group.retain(|task| alive.contains(task));
        }
    }
}

/// Questions.
impl<'a> Tasks<'a> {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The dimensions of its value.
    pub fn dims(&self, task: TaskId) -> &Dims {
        let Task { node, links, .. } = &self[task];
        let own = links.as_ref().and_then(|links| links.dims.as_deref());
        own.unwrap_or_else(|| &self.graph[*node].dims)
    }

    /// Whether it is read from outside the schedule or by a later phase.
    pub fn is_output(&self, task: TaskId) -> bool {
        self.outputs[task.index()]
    }

    /// How many arguments of other tasks are `task`.
    pub fn read_count(&self, task: TaskId) -> usize {
        self.uses[task.index()].reads as usize
    }

    /// The task whose place `task` writes to.
    pub fn owner(&self, task: TaskId) -> TaskId {
        self[task].overwrites().unwrap_or(task)
    }

    /// Whether it is a constant or an input, which nothing computes.
    pub fn is_leaf(&self, task: TaskId) -> bool {
        matches!(self.op(task), Some(Op::Const(_) | Op::Input(_)))
    }

    /// The operation, unless the task is one of the planner's own.
    pub fn op(&self, task: TaskId) -> Option<&'a Op> {
        match self[task].work {
            Work::Compute | Work::Fused(_) | Work::Product => Some(&self.graph[self[task].node].op),
            Work::Copy | Work::Accumulate(_) => None,
        }
    }

    pub fn loop_dims(&self, task: TaskId) -> Dims {
        match self.op(task) {
            Some(_) => self.graph.loop_dims(self[task].node),
            None => self.dims(task).without(self[task].per_piece().as_slice()),
        }
    }

    /// Whether it is a scatter that adds to an input where that lies.
    pub fn adds_in_place(&self, task: TaskId) -> bool {
        self[task].overwrites().is_some() && self.op(task).is_some()
    }

    /// Whether argument `slot` is looked up along `dim`, and so must be whole along it.
    pub fn looks_up(&self, task: TaskId, slot: usize, dim: DimId) -> bool {
        match self.op(task) {
            Some(Op::Gather(_) | Op::Rename { .. } | Op::Affine(..) | Op::Matrix(..)) => {
                self.graph.mixed_dims(self[task].node, slot).has(dim)
            }
            Some(Op::External(external, _)) => external.whole_dims().has(dim),
            _ => false,
        }
    }

    /// A value and its maximum, if `task` asks where the two are equal.
    pub fn compared_with_maximum(&self, task: TaskId) -> Option<[TaskId; 2]> {
        let (Some(Op::Binary(Binary::Equal)), &[a, b]) = (self.op(task), self[task].args()) else {
            return None;
        };
        [[a, b], [b, a]].into_iter().find(|&[value, top]| {
            matches!(self.op(top), Some(Op::Reduce(Reduction::Max, _)))
                && self[top].args() == [value]
        })
    }

    /// Whether `task` is a result or a gradient of an external function.
    pub fn is_external(&self, task: TaskId) -> bool {
        matches!(self.op(task), Some(Op::External(..)))
    }

    /// Whether `task` takes all its steps in one call, and so needs a region and a tile to itself.
    pub fn is_affine(&self, task: TaskId) -> bool {
        matches!(self.op(task), Some(Op::Affine(..)))
    }

    fn scatters_into(&self, task: TaskId, dim: DimId) -> bool {
        matches!(self.op(task), Some(Op::Scatter { into, .. }) if into.contains(&dim))
    }

    /// Whether a stretch of `dim` yields the same stretch of the result, complete.
    pub fn keeps(&self, task: TaskId, dim: DimId) -> bool {
        self.dims(task).has(dim) && !self.scatters_into(task, dim)
    }

    /// Whether `task` can run on one stretch of `dim` at a time.
    pub fn is_divisible(&self, task: TaskId, dim: DimId) -> bool {
        // What an enclosing loop already adds up or checkpoints is left whole.
        let belongs_outside =
            self[task].per_piece().is_some() || matches!(self[task].work, Work::Accumulate(_));
        self.loop_dims(task).has(dim)
            && !self.scatters_into(task, dim)
            && !belongs_outside
            && !self.looks_up(task, 0, dim)
    }

    /// Whether `user` can follow `source` one stretch of `dim` at a time.
    pub fn follows(&self, source: TaskId, user: TaskId, dim: DimId) -> bool {
        let looks_up = |task: TaskId, table: TaskId| {
            let mut args = self[task].args().iter().enumerate();
            args.any(|(slot, &arg)| arg == table && self.looks_up(task, slot, dim))
        };
        // `user` would change positions that `source` has yet to look up.
        let overwrites_table = self[user].overwrites().is_some_and(|cell| looks_up(source, cell));
        self.keeps(source, dim) && !looks_up(user, source) && !overwrites_table
    }

    /// Everything that must come before `task`.
    pub fn prerequisites(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        self[task].args().iter().chain(self[task].after()).copied()
    }

    /// The members that are outputs, or that a task outside them reads or overwrites. The time that
    /// it takes grows with the members alone.
    pub fn escaping(&self, members: &[TaskId]) -> FxHashSet<TaskId> {
        let all_uses =
            |task: TaskId| self.uses[task.index()].reads + self.uses[task.index()].overwrites;
        let mut outside_uses: FxHashMap<TaskId, u32> =
            members.iter().map(|&task| (task, all_uses(task))).collect();
        for &member in members {
            for used in self[member].args().iter().copied().chain(self[member].overwrites()) {
                if let Some(count) = outside_uses.get_mut(&used) {
                    *count -= 1;
                }
            }
        }
        let escapes = |task: &TaskId| self.is_output(*task) || outside_uses[task] > 0;
        members.iter().copied().filter(escapes).collect()
    }

    /// The members that `escaping` ones, or those that overwrite something outside, depend on.
    fn alive(&self, members: &[TaskId], escaping: &FxHashSet<TaskId>) -> FxHashSet<TaskId> {
        let inside: FxHashSet<TaskId> = members.iter().copied().collect();
        let is_needed = |task: &TaskId| {
            escaping.contains(task)
                || self[*task].overwrites().is_some_and(|cell| !inside.contains(&cell))
        };
        let mut pending: Vec<TaskId> = members.iter().copied().filter(is_needed).collect();
        let mut alive: FxHashSet<TaskId> = FxHashSet::default();
        while let Some(task) = pending.pop() {
            if inside.contains(&task) && alive.insert(task) {
                pending.extend(self.prerequisites(task));
                pending.extend(self[task].overwritten_by());
            }
        }
        alive
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn counted_uses_agree_with_a_scan_of_all_tasks() {
        let mut graph = Graph::default();
        let node = graph.constant(0.0);
        let identities = Identities::add_to(&mut graph);
        let mut tasks = Tasks::new(&graph, identities, 0);
        tasks.leaf(node);
        let mut rng = StdRng::seed_from_u64(0);
        for _ in 0..500 {
            let a = TaskId::new(rng.random_range(0..tasks.len()));
            let b = TaskId::new(rng.random_range(0..tasks.len()));
            match rng.random_range(0..7) {
                0 | 1 => _ = tasks.add(node, Work::Copy, &Dims::default(), &[a, b]),
                2 => _ = tasks.duplicate(a),
                3 => _ = tasks.copy_over(a, b),
                4 => tasks.set_args(a, &[b, b]),
                5 => tasks.redirect(&[a], &(0..9).map(|old| (TaskId::new(old), b)).collect()),
                _ => tasks.discard(a),
            }
            let (members, others): (Vec<_>, Vec<_>) =
                (0..tasks.len()).map(TaskId::new).partition(|_| rng.random_bool(0.7));
            let scanned: FxHashSet<_> = others
                .iter()
                .flat_map(|&task| {
                    tasks[task].args().iter().copied().chain(tasks[task].overwrites())
                })
                .filter(|task| members.contains(task))
                .collect();
            assert_eq!(tasks.escaping(&members), scanned);
        }
    }
}
