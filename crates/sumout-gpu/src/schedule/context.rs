//! The loops around a region, and the extents that they leave to its dimensions.

use sumout_ir::{DimId, Graph};
use sumout_plan::{Hardware, Loop, Plan, Split};

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub dim: DimId,
    pub max_extent: usize,
    /// Whether no loop narrows it.
    pub is_whole: bool,
}

pub fn cells(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.max_extent))
}

/// Where in the plan something stands.
#[derive(Clone)]
pub struct Context<'a> {
    pub plan: &'a Plan,
    pub hardware: &'a Hardware,
    /// The loops around it, outermost first.
    pub loops: Vec<Split>,
    pub is_in_persistent_loop: bool,
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            hardware: plan.target.hardware().expect("the plan is for a GPU"),
            loops: Vec::new(),
            is_in_persistent_loop: false,
        }
    }

    pub fn inside(&self, header: &Loop) -> Self {
        let mut inside = self.clone();
        inside.loops.push(Split { dim: header.dim, piece: header.piece });
        inside
    }

    pub fn graph(&self) -> &'a Graph {
        &self.plan.graph
    }

    /// The most positions of `dim` that are in view, and at least 1.
    pub fn max_extent(&self, dim: DimId) -> usize {
        self.loops
            .iter()
            .filter(|own| own.dim == dim)
            .fold(self.plan.shapes.capacity[dim], |max_extent, own| max_extent.min(own.piece))
            .max(1)
    }

    pub fn volume(&self, dims: &[DimId]) -> usize {
        dims.iter().fold(1, |volume, &dim| volume.saturating_mul(self.max_extent(dim)))
    }

    /// The positions of `dim` that are in view, if that never changes.
    pub fn fixed(&self, dim: DimId) -> Option<usize> {
        self.graph().fixed_size(dim).filter(|_| self.loops.iter().all(|own| own.dim != dim))
    }
}
