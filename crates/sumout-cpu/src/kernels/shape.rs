//! A contraction seen as a batch of matrix products. Rows, columns and terms may each span several
//! dimensions, so this lists their offsets for the kernel.

use std::ops::Range;

use smallvec::SmallVec;
use sumout_plan::{LANES, PRODUCT_BLOCK};

use crate::cursor::Slot;

/// The operands.
pub const OUT: usize = 0;
pub const LEFT: usize = 1;
pub const RIGHT: usize = 2;
/// The most rows in a block.
pub const LONGEST_BLOCK: usize = 384;

/// A dimension, with its stride in elements in the result and in each factor.
#[derive(Clone, Copy)]
pub struct Axis {
    pub slot: Slot,
    pub strides: [usize; 3],
}

/// The dimensions of one side. A single one takes no allocation.
pub type Side = SmallVec<[Axis; 1]>;

/// A product's dimensions by the part that they play, each list with the densest first.
pub struct Sides {
    /// Those that the right factor lacks.
    pub rows: Side,
    /// Those that the left factor lacks.
    pub columns: Side,
    /// Those that are summed.
    pub terms: Side,
    /// Those that all three operands have.
    pub batch: Side,
}

/// Neighbouring columns that one vector covers.
#[derive(Clone, Copy, Default)]
pub struct Panel {
    pub offsets: [usize; 3],
    pub len: usize,
}

/// A product at the current sizes.
pub struct Shape<'a> {
    pub sides: &'a Sides,
    /// The columns of a panel.
    pub width: usize,
    pub extents: &'a [usize],
    pub zero_wins: bool,
    /// Whether each row of the left factor has a block's terms side by side.
    pub reads_left_in_place: bool,
    pub column_strides: [usize; 3],
    pub terms: usize,
}

/// The offsets of element number `element` of `axes`.
pub fn locate(axes: &[Axis], extents: &[usize], mut element: usize) -> [usize; 3] {
    let mut offsets = [0; 3];
    for axis in axes {
        let position = element % extents[axis.slot];
        element /= extents[axis.slot];
        offsets =
            std::array::from_fn(|operand| offsets[operand] + position * axis.strides[operand]);
    }
    offsets
}

impl<'a> Shape<'a> {
    pub fn new(sides: &'a Sides, extents: &'a [usize], width: usize, zero_wins: bool) -> Self {
        // A block that is read in place ends with its run, and short blocks cost more than a copy.
        let has_long_runs: bool = sides.terms.len() == 1 || extents[sides.terms[0].slot] >= LANES;
        Self {
            sides,
            width,
            extents,
            zero_wins,
            reads_left_in_place: sides.terms[0].strides[LEFT] == 1 && has_long_runs,
            column_strides: sides.columns[0].strides,
            terms: sides.terms.iter().map(|axis| extents[axis.slot]).product(),
        }
    }

    pub fn count(&self, axes: &[Axis]) -> usize {
        axes.iter().map(|axis| self.extents[axis.slot]).product()
    }

    /// Lists the offsets, in two operands, of `elements` of one side.
    fn list<'r>(
        &self,
        axes: &[Axis],
        elements: Range<usize>,
        operands: [usize; 2],
        buffer: &'r mut [[usize; 2]],
    ) -> &'r mut [[usize; 2]] {
        let buffer = &mut buffer[..elements.len()];
        let inner = self.extents[axes[0].slot];
        let mut done = 0;
        while done < buffer.len() {
            let first = locate(axes, self.extents, elements.start + done);
            let len = (inner - (elements.start + done) % inner).min(buffer.len() - done);
            for (at, entry) in buffer[done..done + len].iter_mut().enumerate() {
                *entry = operands.map(|operand| first[operand] + at * axes[0].strides[operand]);
            }
            done += len;
        }
        buffer
    }

    pub fn rows<'r>(
        &self,
        rows: Range<usize>,
        buffer: &'r mut [[usize; 2]],
    ) -> &'r mut [[usize; 2]] {
        self.list(&self.sides.rows, rows, [OUT, LEFT], buffer)
    }

    /// The block of terms that starts at `first`.
    pub fn terms_from<'r>(
        &self,
        first: usize,
        buffer: &'r mut [[usize; 2]],
    ) -> &'r mut [[usize; 2]] {
        // A block that is read in place must not cross the end of a contiguous run.
        let run = if self.reads_left_in_place {
            self.extents[self.sides.terms[0].slot].max(1)
        } else {
            usize::MAX
        };
        let end = self.terms.min(first + PRODUCT_BLOCK.min(run - first % run));
        self.list(&self.sides.terms, first..end, [LEFT, RIGHT], buffer)
    }

    /// The panels along the densest dimension of the columns.
    pub fn panels_in_a_line(&self) -> usize {
        self.extents[self.sides.columns[0].slot].div_ceil(self.width)
    }

    pub fn panels<'r>(&self, panels: Range<usize>, buffer: &'r mut [Panel]) -> &'r mut [Panel] {
        let axes = &self.sides.columns;
        let buffer = &mut buffer[..panels.len()];
        let inner = self.extents[axes[0].slot];
        let in_a_line = self.panels_in_a_line();
        for (panel, number) in buffer.iter_mut().zip(panels) {
            let first = number % in_a_line * self.width;
            *panel = Panel {
                offsets: locate(axes, self.extents, number / in_a_line * inner + first),
                len: self.width.min(inner - first),
            };
        }
        buffer
    }
}
