//! The loops around the tasks that a pass is given.

use sumout_ir::{DimId, Dims};

use super::table::Tasks;
use super::task::TaskId;
use crate::plan::{Shapes, Split, Target};

/// Where in the schedule a pass is working, and for which executor.
#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub target: &'a Target,
    pub shapes: &'a Shapes,
    /// The enclosing loops over pieces.
    splits: Vec<Split>,
    /// The dimension of the enclosing recurrence.
    pub stepped: Option<DimId>,
}

impl<'a> Scope<'a> {
    /// The scope outside all loops.
    pub fn new(target: &'a Target, shapes: &'a Shapes) -> Self {
        Self { target, shapes, splits: Vec::new(), stepped: None }
    }

    pub fn inside_pieces(&self, split: Split) -> Self {
        let mut inside = self.clone();
        inside.splits.push(split);
        inside
    }

    pub fn inside_recurrence(&self, time: DimId) -> Self {
        Self { stepped: Some(time), ..self.clone() }
    }

    pub fn is_outside_loops(&self) -> bool {
        self.splits.is_empty() && self.stepped.is_none()
    }

    /// The most positions of `dim` that the loops over pieces leave in view.
    pub fn extent(&self, dim: DimId) -> usize {
        let pieces = self.splits.iter().filter(|split| split.dim == dim).map(|split| split.piece);
        pieces.fold(self.shapes.capacity[dim], usize::min)
    }

    /// The most elements that `dims` span.
    pub fn count(&self, dims: &[DimId]) -> usize {
        dims.iter().map(|&dim| self.extent(dim)).fold(1, usize::saturating_mul)
    }

    /// The dimensions that `task` loops over in one step.
    pub fn loop_dims(&self, tasks: &Tasks, task: TaskId) -> Dims {
        tasks.loop_dims(task).without(self.stepped.as_slice())
    }

    /// The dimension along which `task` is taken in tiles.
    pub fn tiled_dim(&self, tasks: &Tasks, task: TaskId) -> Option<DimId> {
        if !self.target.is_fused() {
            return None;
        }
        self.shapes.innermost(&self.loop_dims(tasks, task))
    }
}
