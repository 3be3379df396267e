//! What the planner asks of a target.

use sumout_ir::{Graph, Op, Precision, Sizes};

use super::definition::{Hardware, Target, TargetKind};
use super::limits::LANES;
use super::shapes::Shapes;

impl Shapes {
    /// The shapes of `graph` at `capacity`, with rows padded as `target` needs them.
    pub fn new(graph: &Graph, capacity: Sizes, target: &Target) -> Self {
        let mut shapes =
            Self::with_lanes(graph, capacity, if target.is_fused() { LANES } else { 1 });
        shapes.description_bytes = target.description_bytes(graph);
        match target.kind {
            TargetKind::Cpu { .. } => shapes.with_narrow_dims(graph),
            _ => shapes,
        }
    }
}

impl Target {
    /// A CPU with one kernel for each operation, and none for pairs.
    pub fn cpu(precision: Precision, threads: usize) -> Self {
        Self { precision, kind: TargetKind::Cpu { threads, fuses: |_, _| false } }
    }

    /// An executor of one operation at a time.
    pub fn unfused(precision: Precision) -> Self {
        Self { precision, kind: TargetKind::Unfused }
    }

    /// Whether a region may hold several operations, which then share one pass over memory.
    pub fn is_fused(&self) -> bool {
        matches!(self.kind, TargetKind::Cpu { .. } | TargetKind::Gpu(_))
    }

    /// The GPU, if it is one.
    pub fn hardware(&self) -> Option<&Hardware> {
        match &self.kind {
            TargetKind::Gpu(hardware) => Some(hardware),
            _ => None,
        }
    }

    /// Whether an element that two regions compute has the same bits in both. A shader's compiler
    /// may fuse a product and a sum in one kernel, and not in another.
    pub fn rounds_alike(&self) -> bool {
        self.hardware().is_none_or(|gpu| gpu.has_exact_math)
    }

    /// Whether it has one kernel for `outer` applied to the result of `inner`.
    pub fn fuses(&self, inner: &Op, outer: &Op) -> bool {
        matches!(self.kind, TargetKind::Cpu { fuses, .. } if fuses(inner, outer))
    }

    /// The bytes of `elements` numbers.
    pub fn bytes(&self, elements: usize) -> usize {
        elements.saturating_mul(cell_bytes(self.precision))
    }
}

/// The bytes of one number.
pub fn cell_bytes(precision: Precision) -> usize {
    match precision {
        Precision::F32 => size_of::<f32>(),
        Precision::F64 => size_of::<f64>(),
    }
}
