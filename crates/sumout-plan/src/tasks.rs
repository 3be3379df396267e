//! The planner's working copy of a graph, in which a node may be computed more than once and a
//! value may be overwritten.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use sumout_ir::{DimId, Dims, Graph, NodeId, Op, Reduction, Time};

use crate::{Shapes, Split, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub node: NodeId,
    pub work: Work,
    pub dims: Dims,
    pub args: SmallVec<[TaskId; 3]>,
    /// Tasks that must come first although this one does not read them.
    pub after: Vec<TaskId>,
    /// The task whose value this one overwrites.
    pub overwrites: Option<TaskId>,
    /// The task that overwrites this one.
    pub overwritten_by: Option<TaskId>,
    /// Set on the task that reads a recurrence's state at each step.
    pub steps: Option<Time>,
    /// Set on a checkpoint: it has one position along this dimension for each piece.
    pub per_piece: Option<DimId>,
    /// Whether it is read from outside the schedule or by a later phase.
    pub output: bool,
}

/// A schedule before its values have places.
#[derive(Debug)]
pub(crate) enum Item {
    Region { dim: Option<DimId>, slab: Option<Split>, tasks: Vec<TaskId> },
    Loop { time: Time, piece: Piece, body: Vec<Item> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Piece {
    /// One step of a recurrence: values inside lack the dimension.
    Step,
    /// A stretch of this length.
    Stretch(usize),
}

pub(crate) struct Tasks<'a> {
    pub graph: &'a Graph,
    pub shapes: &'a Shapes,
    /// The loops around what is being scheduled.
    pub narrowed: Vec<Split>,
    list: Vec<Task>,
    /// Leaves and the outputs of earlier phases.
    available: FxHashMap<NodeId, TaskId>,
}

impl std::ops::Index<TaskId> for Tasks<'_> {
    type Output = Task;

    fn index(&self, id: TaskId) -> &Task {
        &self.list[id.0]
    }
}

impl std::ops::IndexMut<TaskId> for Tasks<'_> {
    fn index_mut(&mut self, id: TaskId) -> &mut Task {
        &mut self.list[id.0]
    }
}

impl<'a> Tasks<'a> {
    pub fn new(graph: &'a Graph, shapes: &'a Shapes) -> Self {
        Self {
            graph,
            shapes,
            narrowed: Vec::new(),
            list: Vec::new(),
            available: FxHashMap::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn add(&mut self, node: NodeId, work: Work, dims: Dims, args: &[TaskId]) -> TaskId {
        self.list.push(Task {
            node,
            work,
            dims,
            args: args.into(),
            after: Vec::new(),
            overwrites: None,
            overwritten_by: None,
            steps: None,
            per_piece: None,
            output: false,
        });
        TaskId(self.list.len() - 1)
    }

    /// A task that computes the same again.
    pub fn duplicate(&mut self, task: TaskId) -> TaskId {
        self.list.push(Task { output: false, ..self[task].clone() });
        TaskId(self.list.len() - 1)
    }

    /// A task that overwrites `cell` with `value`, or combines `value` into it.
    pub fn overwrite(&mut self, cell: TaskId, work: Work, value: TaskId) -> TaskId {
        let update = self.add(self[cell].node, work, self[cell].dims.clone(), &[value]);
        self[update].overwrites = Some(cell);
        self[update].after.push(cell);
        self[cell].overwritten_by = Some(update);
        update
    }

    /// Adds what `roots` need. Returns the tasks to schedule and those that hold the roots.
    pub fn add_phase(&mut self, roots: &[NodeId]) -> (Vec<TaskId>, Vec<TaskId>) {
        let graph = self.graph;
        let first = self.len();
        let cone = graph.cone_until(roots, |node| self.available.contains_key(&node));
        let mut made: FxHashMap<NodeId, TaskId> = FxHashMap::default();
        let find = |tasks: &Self, made: &FxHashMap<NodeId, TaskId>, node: NodeId| {
            *made.get(&node).unwrap_or_else(|| &tasks.available[&node])
        };
        for &node in &cone {
            let args: SmallVec<[TaskId; 3]> =
                graph[node].args.iter().map(|&arg| find(self, &made, arg)).collect();
            let dims = graph[node].dims.clone();
            let task = match graph[node].op {
                Op::Carry(time, _) => {
                    let state = self.add(node, Work::Copy, dims.without(&[time.dim]), &args);
                    let reader = self.add(node, Work::Copy, dims, &[state]);
                    self[reader].steps = Some(time);
                    reader
                }
                Op::Store(input) => {
                    let cell = self.leaf(graph.input(input).node);
                    self.overwrite(cell, Work::Copy, args[0])
                }
                Op::Const(_) | Op::Input(_) => self.leaf(node),
                Op::Sealed => args[0],
                Op::AddInto(input) => {
                    let cell = self.leaf(graph.input(input).node);
                    let update = self.duplicate(args[0]);
                    self[update].overwrites = Some(cell);
                    self[cell].overwritten_by = Some(update);
                    update
                }
                _ => self.add(node, Work::Compute, dims, &args),
            };
            made.insert(node, task);
        }
        for &node in &cone {
            if let Some(next) = graph.next_of(node) {
                let reader = made[&node];
                let advance =
                    self.overwrite(self[reader].args[0], Work::Copy, find(self, &made, next));
                self[advance].after.push(reader);
            }
        }
        let members: Vec<TaskId> =
            (first..self.len()).map(TaskId).filter(|&task| !self.is_leaf(task)).collect();
        for &reader in &members {
            for arg in self[reader].args.clone() {
                if let Some(store) =
                    self[arg].overwritten_by.filter(|&store| self.is_leaf(arg) && store != reader)
                {
                    self[store].after.push(reader);
                }
            }
        }
        let outputs: Vec<TaskId> = roots.iter().map(|&root| find(self, &made, root)).collect();
        for (&root, &task) in roots.iter().zip(&outputs) {
            self[task].output = true;
            self.available.insert(root, task);
        }
        (members, outputs)
    }

    /// What a reduction starts from.
    pub fn identity(&mut self, reduction: Reduction) -> TaskId {
        self.leaf(
            self.graph
                .find_constant(reduction.identity())
                .expect("the planner adds the identities"),
        )
    }

    fn leaf(&mut self, node: NodeId) -> TaskId {
        if !self.available.contains_key(&node) {
            let task = self.add(node, Work::Compute, self.graph[node].dims.clone(), &[]);
            self.available.insert(node, task);
        }
        self.available[&node]
    }

    /// Whether it is a constant or an input, which nothing computes.
    pub fn is_leaf(&self, task: TaskId) -> bool {
        matches!(self.op(task), Some(Op::Const(_) | Op::Input(_)))
    }

    /// The operation, unless the task is one of the planner's own.
    pub fn op(&self, task: TaskId) -> Option<&'a Op> {
        matches!(self[task].work, Work::Compute | Work::Fused(_) | Work::Product)
            .then(|| &self.graph[self[task].node].op)
    }

    pub fn loop_dims(&self, task: TaskId) -> Dims {
        match self.op(task) {
            Some(_) => self.graph.loop_dims(self[task].node),
            None => self[task].dims.without(self[task].per_piece.as_slice()),
        }
    }

    /// Whether argument `slot` is looked up along `dim`, and so must be whole along it.
    pub fn looks_up(&self, task: TaskId, slot: usize, dim: DimId) -> bool {
        matches!(self.op(task), Some(Op::Gather(_) | Op::Rename { .. }))
            && self.graph.mixed_dims(self[task].node, slot).has(dim)
    }

    /// Whether a stretch of `dim` yields the same stretch of the result, complete.
    pub fn keeps(&self, task: TaskId, dim: DimId) -> bool {
        self[task].dims.has(dim)
            && !matches!(self.op(task), Some(Op::Scatter { into, .. }) if into.contains(&dim))
    }

    /// Whether `user` can follow `source` one stretch of `dim` at a time.
    pub fn follows(&self, source: TaskId, user: TaskId, dim: DimId) -> bool {
        let looks_up = |task: TaskId, arg: TaskId| {
            self[task]
                .args
                .iter()
                .enumerate()
                .any(|(slot, &own)| own == arg && self.looks_up(task, slot, dim))
        };
        let reads_whole_of_what_is_overwritten =
            self[user].overwrites.is_some_and(|cell| looks_up(source, cell));
        self.keeps(source, dim) && !looks_up(user, source) && !reads_whole_of_what_is_overwritten
    }

    /// Everything that must come before `task`.
    pub fn prerequisites(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        self[task].args.iter().chain(&self[task].after).copied()
    }

    /// The most positions of `dim` that are in view.
    pub fn extent(&self, dim: DimId) -> usize {
        self.narrowed
            .iter()
            .filter(|split| split.dim == dim)
            .fold(self.shapes.capacity[dim], |extent, split| extent.min(split.piece))
    }

    pub fn count(&self, dims: &[DimId]) -> usize {
        dims.iter().fold(1, |count, &dim| count.saturating_mul(self.extent(dim)))
    }

    pub fn elements(&self, task: TaskId) -> usize {
        self.count(&self[task].dims)
    }

    /// Makes `users` read the replacement of each argument that has one.
    pub fn redirect(&mut self, users: &[TaskId], replacements: &FxHashMap<TaskId, TaskId>) {
        for &user in users {
            for arg in &mut self[user].args {
                *arg = replacements.get(arg).copied().unwrap_or(*arg);
            }
        }
    }

    /// The members that `needed` members, or those that overwrite something, depend on.
    pub fn alive(&self, members: &[TaskId], needed: impl Fn(TaskId) -> bool) -> FxHashSet<TaskId> {
        let mut alive = FxHashSet::default();
        let inside: FxHashSet<TaskId> = members.iter().copied().collect();
        let overwrites_outside =
            |task: TaskId| self[task].overwrites.is_some_and(|cell| !inside.contains(&cell));
        let mut pending: Vec<TaskId> = members
            .iter()
            .copied()
            .filter(|&task| needed(task) || overwrites_outside(task))
            .collect();
        while let Some(task) = pending.pop() {
            if inside.contains(&task) && alive.insert(task) {
                pending.extend(self.prerequisites(task).chain(self[task].overwritten_by));
            }
        }
        alive
    }

    /// The members that an output is, or that a task outside them reads or overwrites.
    pub fn escaping(&self, members: &[TaskId]) -> FxHashSet<TaskId> {
        let inside: FxHashSet<TaskId> = members.iter().copied().collect();
        let outsiders = (0..self.len()).map(TaskId).filter(|task| !inside.contains(task));
        let read =
            outsiders.flat_map(|task| self[task].args.iter().copied().chain(self[task].overwrites));
        read.chain(members.iter().copied().filter(|&task| self[task].output))
            .filter(|task| inside.contains(task))
            .collect()
    }

    /// Detaches a task that will not run, so that it no longer counts as a reader.
    pub fn discard(&mut self, task: TaskId) {
        self[task].args = smallvec![];
        self[task].overwrites = None;
    }

    /// Drops from `groups` whatever `escaping` does not depend on.
    pub fn prune(&mut self, groups: &mut [&mut Vec<TaskId>], escaping: &FxHashSet<TaskId>) {
        let members: Vec<TaskId> = groups.iter().flat_map(|group| group.iter().copied()).collect();
        let alive = self.alive(&members, |task| escaping.contains(&task));
        members
            .into_iter()
            .filter(|task| !alive.contains(task))
            .for_each(|task| self.discard(task));
        groups.iter_mut().for_each(|group| group.retain(|task| alive.contains(task)));
    }

    /// Routes through an exact copy each value that crosses the boundary of a loop over `dim` with
    /// `dim` innermost, since padded rows would run into the neighbouring piece.
    pub fn copy_at_boundary(&mut self, body: &mut Vec<TaskId>, dim: DimId, is_stepped: bool) {
        let is_innermost =
            |tasks: &Self, task: TaskId| tasks.shapes.innermost(&tasks[task].dims) == Some(dim);
        let inside: FxHashSet<TaskId> = body.iter().copied().collect();
        let escaping = self.escaping(body);
        let original = body.clone();
        let mut copies: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        for &user in &original {
            for (slot, arg) in self[user].args.clone().into_iter().enumerate() {
                // One number a step is broadcast, and so read exactly, by whatever has another dimension.
                let is_broadcast =
                    is_stepped && self[arg].dims.len() == 1 && self.loop_dims(user).len() > 1;
                let is_copy = self[user].work == Work::Copy || is_broadcast;
                if !inside.contains(&arg)
                    && is_innermost(self, arg)
                    && !is_copy
                    && !self.looks_up(user, slot, dim)
                {
                    self[user].args[slot] = *copies.entry(arg).or_insert_with(|| {
                        body.push(self.add(
                            self[arg].node,
                            Work::Copy,
                            self[arg].dims.clone(),
                            &[arg],
                        ));
                        body[body.len() - 1]
                    });
                }
            }
        }
        // Outsiders keep the old id, which becomes the copy of a new task that stays inside.
        let mut insiders: FxHashMap<TaskId, TaskId> = FxHashMap::default();
        let leaving = original
            .into_iter()
            .filter(|&task| escaping.contains(&task) && self[task].per_piece.is_none());
        for task in leaving.filter(|&task| is_innermost(self, task)).collect::<Vec<_>>() {
            let insider = self.duplicate(task);
            insiders.insert(task, insider);
            body.push(insider);
        }
        self.redirect(body, &insiders);
        for &user in body.iter() {
            for earlier in &mut self[user].after {
                *earlier = insiders.get(earlier).copied().unwrap_or(*earlier);
            }
        }
        for (task, insider) in insiders {
            let copy = &mut self[task];
            copy.work = Work::Copy;
            copy.args = smallvec![insider];
            copy.steps = None;
            copy.after.clear();
        }
    }
}
