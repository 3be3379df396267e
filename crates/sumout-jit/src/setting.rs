//! Where a region stands: its plan, the memory that the plan was given, and the loops around it.

use sumout_ir::{DimId, Graph};
use sumout_plan::{Plan, View};

use crate::x86::VECTOR_BYTES;

/// The most code that one plan gets. What does not fit is interpreted.
pub const MOST_CODE_BYTES: usize = 1 << 20;

/// Where a view starts.
#[derive(Clone, Copy, Debug)]
pub struct Located {
    /// The address of its block of memory; 0 for the scratch, which each thread has its own of.
    pub block: usize,
    /// The bytes from there.
    pub offset: usize,
}

/// Finds a view that is no constant, and panics unless all of it lies inside its block.
pub type Locate<'a> = &'a dyn Fn(&View) -> Located;

#[derive(Clone)]
pub struct Setting<'a> {
    pub plan: &'a Plan,
    pub locate: Locate<'a>,
    /// The number and the dimension of each enclosing loop, outermost first.
    pub loops: Vec<(usize, DimId)>,
    /// In a scan that threads share, the dimension of which each has a part. Where that starts
    /// follows the last of the loops' iterations.
    pub shared: Option<DimId>,
}

impl<'a> Setting<'a> {
    pub fn graph(&self) -> &'a Graph {
        &self.plan.graph
    }

    pub fn inside(&self, header: &sumout_plan::Loop) -> Self {
        let mut inner: Self = self.clone();
        inner.loops.push((header.id, header.dim));
        inner
    }

    /// Whether a loop leaves only a part of `dim` in view.
    pub fn narrows(&self, dim: DimId) -> bool {
        self.shared == Some(dim) || self.loops.iter().any(|&(_, own)| own == dim)
    }

    pub fn capacity(&self, dim: DimId) -> usize {
        self.plan.shapes.capacity[dim]
    }

    pub fn element_bytes(&self) -> usize {
        self.plan.target.bytes(1)
    }

    /// The elements in a vector.
    pub fn lanes(&self) -> usize {
        VECTOR_BYTES / self.element_bytes()
    }
}
