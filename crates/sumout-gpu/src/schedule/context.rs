//! The loops around a region, and the extents that they leave to its dimensions.

use sumout_ir::{DimId, Dims, Graph, Op};
use sumout_plan::{Hardware, Instruction, Loop, Plan, Split};

use super::uses::op;

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// The threads of a workgroup.
    pub width: usize,
}

impl<'a> Context<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let hardware: &Hardware = plan.target.hardware().expect("the plan is for a GPU");
        let width: usize = hardware.width;
        Self { plan, hardware, loops: Vec::new(), is_in_persistent_loop: false, width }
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

    /// The cells of a workgroup's shared memory.
    pub fn shared_len(&self) -> usize {
        self.hardware.shared_bytes / self.plan.target.bytes(1)
    }

    /// The axes of `dims` as they are in view, outermost first.
    pub fn axes_of(&self, dims: &Dims) -> Vec<Axis> {
        let axis = |dim: DimId| Axis { dim, max_extent: self.max_extent(dim), is_whole: false };
        self.plan.shapes.layout(dims).dims().map(axis).collect()
    }

    /// The axes of an instruction's result.
    pub fn axes(&self, instruction: &Instruction) -> Vec<Axis> {
        let into: &[DimId] = match op(self.graph(), instruction) {
            Some(Op::Scatter { into, .. }) => into,
            _ => &[],
        };
        let axis = |dim: DimId| {
            let is_whole: bool = into.contains(&dim);
            let whole: usize = self.plan.shapes.capacity[dim].max(1);
            Axis { dim, is_whole, max_extent: if is_whole { whole } else { self.max_extent(dim) } }
        };
        let dims = instruction.out.layout.dims();
        dims.filter(|dim| instruction.loop_dims.has(*dim) || into.contains(dim)).map(axis).collect()
    }
}
