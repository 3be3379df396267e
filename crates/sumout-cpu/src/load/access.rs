//! Where a view lies, and how tiles and loops move it.

use smallvec::SmallVec;
use sumout_ir::{DimId, Precision, Ty};
use sumout_jit::Located;
use sumout_plan::{self as plan, LANES, Layout, Place, View};

use super::Loader;
use crate::kernels::OPERANDS;
use crate::memory::Block;
use crate::program::{Base, Moved, Operand, Window};

/// An operand before the kernel's dimensions are chosen.
#[derive(Clone)]
pub struct Access<'a> {
    pub operand: Operand,
    pub offset: usize,
    pub layout: &'a Layout,
    pub windows: &'a [plan::Window],
    /// How a share of a scan moves it.
    pub share: Option<plan::Window>,
    pub element_bytes: usize,
    /// The dimensions that indices move through, not the loops.
    pub looked_up: &'a [DimId],
}

impl Access<'_> {
    pub fn stride(&self, dim: DimId) -> usize {
        if self.looked_up.contains(&dim) { 0 } else { self.layout.stride(dim) * self.element_bytes }
    }

    pub fn window(&self, moved: Moved) -> Option<Window> {
        let term = |window: &plan::Window| {
            (window.loop_id, window.advance * self.layout.stride(window.dim) * self.element_bytes)
        };
        let terms: SmallVec<_> = self.windows.iter().chain(&self.share).map(term).collect();
        (!terms.is_empty()).then_some(Window { moved, origin: self.offset, terms })
    }
}

pub fn strides_along(accesses: &[Access], dim: Option<DimId>) -> [usize; OPERANDS] {
    std::array::from_fn(|operand| {
        accesses.get(operand).zip(dim).map_or(0, |(access, dim)| access.stride(dim))
    })
}

impl Loader<'_> {
    /// Where `view` lies, for generated code.
    pub fn locate(&self, view: &View) -> Located {
        let start: usize = self.access(view).offset;
        let block: &Block = match view.place {
            Place::Input(input) => (self.inputs)(input.index()),
            Place::Buffer(_) => self.arena,
            Place::Const(_) => &self.constants.block,
            Place::Tile(_) => return Located { block: 0, offset: start },
        };
        let block: usize = block.address(0, 0).expose_provenance();
        Located { block, offset: start - block }
    }

    pub(super) fn precision(&self) -> Precision {
        self.plan.target.precision
    }

    pub(super) fn address(&self, block: &Block, start: usize, len: usize) -> *mut u8 {
        block.address(self.plan.target.bytes(start), self.plan.target.bytes(len))
    }

    pub(super) fn access<'a>(&self, view: &'a View) -> Access<'a> {
        let absolute = |block: &Block, start: usize, len: usize| {
            (Base::Zero, self.address(block, start, len).expose_provenance())
        };
        let (base, offset) = match view.place {
            Place::Const(value) => absolute(
                &self.constants.block,
                self.constants.rows[&(value.to_bits(), view.ty == Ty::Index)] * LANES,
                LANES,
            ),
            Place::Input(input) => {
                absolute((self.inputs)(input.index()), view.start, view.layout.len)
            }
            Place::Buffer(buffer) => {
                absolute(self.arena, self.plan.buffers[buffer].offset + view.start, view.layout.len)
            }
            Place::Tile(tile) => {
                let start = tile + view.start;
                assert!(start + view.layout.len <= self.plan.scratch_len);
                (Base::Scratch, self.plan.target.bytes(start))
            }
        };
        let operand = Operand { base, ..Operand::default() };
        let is_divided = |&dim: &DimId| base == Base::Zero && view.layout.stride(dim) > 0;
        let loop_id: usize = self.plan.loop_count;
        let share = |dim: DimId| plan::Window { loop_id, dim, advance: 1, per_piece: false };
        Access {
            operand,
            offset,
            share: self.shared.filter(is_divided).map(share),
            layout: &view.layout,
            windows: &view.windows,
            element_bytes: self.plan.target.bytes(1),
            looked_up: &[],
        }
    }
}
