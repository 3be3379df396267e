//! Where the walk stands: a region, and the loops around it.

use std::ops::Range;

use sumout_ir::DimId;

use super::error::{Operand, Part};
use crate::plan::definition::{Plan, TargetKind};
use crate::plan::steps::{Loop, Region, Step};

/// A loop around a region.
pub(super) struct Enclosing<'a> {
    pub header: &'a Loop,
    /// All the regions inside it.
    pub regions: Range<usize>,
}

impl<'a> Enclosing<'a> {
    pub fn new(header: &'a Loop, first_region: usize) -> Self {
        Self { header, regions: first_region..first_region + Step::region_count(&header.body) }
    }
}

pub(super) struct Position<'a> {
    pub plan: &'a Plan,
    pub phase: usize,
    /// The region's number.
    pub number: usize,
    pub region: &'a Region,
    /// Outermost first.
    pub loops: &'a [Enclosing<'a>],
}

impl Position<'_> {
    /// Whether the executor keeps to the plan's offsets, scratch and chunks. Others lay out their
    /// memory for themselves.
    pub fn is_on_cpu(&self) -> bool {
        matches!(self.plan.target.kind, TargetKind::Cpu { .. })
    }

    pub fn loops_over(&self, dim: DimId) -> impl Iterator<Item = &Loop> {
        self.loops.iter().map(|around| around.header).filter(move |header| header.dim == dim)
    }

    /// The most positions of `dim` that the loops leave in view, and at least 1.
    pub fn in_view(&self, dim: DimId) -> usize {
        let pieces = self.loops_over(dim).map(|header| header.piece);
        pieces.fold(self.plan.shapes.capacity[dim], usize::min).max(1)
    }

    /// The dimensions along which an instruction sees only a part of what is in view at a time.
    pub fn divided_dims(&self) -> impl Iterator<Item = DimId> {
        self.region.dim.into_iter().chain(self.region.slab.map(|slab| slab.dim))
    }

    pub fn operand(&self, instruction: usize, operand: Operand) -> Part {
        Part::Operand { region: self.number, instruction, operand }
    }
}
