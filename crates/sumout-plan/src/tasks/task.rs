//! One entry of the planner's table. A long program has millions, so each is kept small.

use std::rc::Rc;

use arrayvec::ArrayVec;
use smallvec::SmallVec;
use sumout_ir::{DimId, Dims, NodeId, Time};

use crate::plan::Work;

/// A position in [`Tasks`](super::Tasks).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId(u32);

impl TaskId {
    pub fn new(index: usize) -> Self {
        Self(index.try_into().expect("a program has fewer than 2³² tasks"))
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One computation of a value.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub node: NodeId,
    pub work: Work,
    pub dims: Rc<Dims>,
    /// They change only through `Tasks`, which counts each task's uses.
    pub(super) args: ArrayVec<TaskId, 3>,
    /// Whether it is read from outside the schedule or by a later phase.
    pub output: bool,
    pub(super) links: Option<Box<Links>>,
}

/// What only the tasks of stores and loops have.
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
}

/// For the meaning of each, see [`Links`].
impl Task {
    pub fn args(&self) -> &[TaskId] {
        &self.args
    }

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
