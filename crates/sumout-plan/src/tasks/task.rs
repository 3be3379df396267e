//! One entry of the planner's table. A long program has millions, so each is kept small.

use std::num::NonZeroU32;

use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, NodeId, Time};

use crate::plan::Work;

/// A position in [`Tasks`](super::Tasks). It counts from 1, so that an `Option` of it is no larger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId(NonZeroU32);

impl TaskId {
    /// Fills the unused places of [`Args`].
    const NONE: Self = Self(NonZeroU32::MAX);

    pub fn new(index: usize) -> Self {
        assert!(index < Self::NONE.index(), "a program has fewer than 2³² tasks");
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// At most three tasks.
#[derive(Clone, Copy, Debug)]
struct Args([TaskId; 3]);

impl Args {
    const NONE: Self = Self([TaskId::NONE; 3]);

    fn len(&self) -> usize {
        self.0.iter().filter(|&&task| task != TaskId::NONE).count()
    }
}

/// One computation of a value.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub node: NodeId,
    pub work: Work,
    /// They change only through `Tasks`, which counts each task's uses.
    args: Args,
    pub(super) links: Option<Box<Links>>,
}

/// What only the tasks of stores, loops and external functions have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    /// The task whose value this one overwrites. It changes only through `Tasks`.
    pub(super) overwrites: Option<TaskId>,
    /// The task that overwrites this one.
    pub(super) overwritten_by: Option<TaskId>,
    /// Tasks that must come first although this one does not read them.
    pub after: SmallVec<[TaskId; 4]>,
    /// Set on the task that reads a recurrence's state at each step.
    pub steps: Option<Time>,
    /// Set on a checkpoint: it has one position along this dimension for each piece.
    pub per_piece: Option<DimId>,
    /// The task's dimensions, if they are not those of its node.
    pub(super) dims: Option<Box<Dims>>,
    /// Its arguments, if they are more than three.
    many_args: Box<[TaskId]>,
}

impl Task {
    pub(super) fn new(node: NodeId, work: Work, args: &[TaskId]) -> Self {
        let mut task = Self { node, work, args: Args::NONE, links: None };
        task.set_args(args);
        task
    }

    pub(super) fn set_args(&mut self, args: &[TaskId]) {
        self.args = Args::NONE;
        if let Some(links) = &mut self.links {
            links.many_args = Box::default();
        }
        match self.args.0.get_mut(..args.len()) {
            Some(few) => few.copy_from_slice(args),
            None => self.links_mut().many_args = args.into(),
        }
    }

    /// Returns the task that was in `slot`.
    pub(super) fn replace_arg(&mut self, slot: usize, task: TaskId) -> TaskId {
        let args: &mut [TaskId] = match &mut self.links {
            Some(links) if !links.many_args.is_empty() => &mut links.many_args,
            _ => &mut self.args.0,
        };
        std::mem::replace(&mut args[slot], task)
    }

    pub fn args(&self) -> &[TaskId] {
        match (self.args.len(), &self.links) {
            (0, Some(links)) => &links.many_args,
            (len, _) => &self.args.0[..len],
        }
    }
}

/// For the meaning of each, see [`Links`].
impl Task {
    pub fn overwrites(&self) -> Option<TaskId> {
        self.links.as_ref()?.overwrites
    }

    pub fn overwritten_by(&self) -> Option<TaskId> {
        self.links.as_ref()?.overwritten_by
    }

    pub fn after(&self) -> &[TaskId] {
        self.links.as_ref().map_or(&[], |links| &links.after)
    }

    pub fn steps(&self) -> Option<Time> {
        self.links.as_ref()?.steps
    }

    pub fn per_piece(&self) -> Option<DimId> {
        self.links.as_ref()?.per_piece
    }

    pub fn links_mut(&mut self) -> &mut Links {
        self.links.get_or_insert_default()
    }
}
