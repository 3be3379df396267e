//! The batch of one run: its blocks, and where each operand has each element.

use std::ops::Range;

use super::call::{Call, Strides};
use crate::external::{Cells, Dense};

/// What the lanes of one run share.
pub(super) struct Work<'a, 'cells> {
    pub call: &'a Call,
    pub strides: &'a [Strides],
    pub batch: &'a [Range<usize>],
    pub cells: &'a (dyn Fn(usize) -> Cells<'cells> + Sync),
    /// Whether an earlier call has failed.
    pub is_stopped: bool,
}

fn count(axes: &[Range<usize>]) -> usize {
    axes.iter().map(Range::len).product()
}

impl Work<'_, '_> {
    /// How many dimensions of the batch no block runs along.
    pub fn outer_dims(&self) -> usize {
        self.batch.len() - self.call.row_dims
    }

    /// The elements of the batch that could be one block, were that long enough.
    fn line_len(&self) -> usize {
        count(&self.batch[self.outer_dims()..])
    }

    pub fn blocks(&self) -> usize {
        count(&self.batch[..self.outer_dims()]) * self.line_len().div_ceil(self.call.rows)
    }

    /// The elements of the batch in block `number`.
    pub fn elements(&self, number: usize) -> Range<usize> {
        let line_len: usize = self.line_len();
        let in_a_line: usize = line_len.div_ceil(self.call.rows);
        let line: usize = number / in_a_line * line_len;
        let first: usize = number % in_a_line * self.call.rows;
        line + first..line + line_len.min(first + self.call.rows)
    }

    /// Each axis of the batch with the position of `element` along it, the last axis first.
    pub fn positions(&self, mut element: usize) -> impl Iterator<Item = (usize, usize)> {
        self.batch.iter().enumerate().rev().map(move |(axis, range)| {
            let position: usize = element % range.len();
            element /= range.len();
            (axis, position)
        })
    }

    /// Where `operand` has `element`.
    pub fn offset(&self, operand: usize, element: usize) -> usize {
        let strides: &[usize] = &self.strides[operand].batch;
        self.positions(element).map(|(axis, position)| position * strides[axis]).sum()
    }

    /// Which row of sums with this `room` takes `element`.
    pub fn row_of_sums(&self, room: &[usize], element: usize) -> usize {
        let mut stride: usize = 1;
        let mut row: usize = 0;
        for (axis, position) in self.positions(element).filter(|&(axis, _)| room[axis] > 1) {
            row += position * stride;
            stride *= self.batch[axis].len();
        }
        row
    }

    pub fn read(&self, operand: usize, offset: usize, dense: &mut Dense) {
        let strides: &[usize] = &self.strides[operand].own;
        (self.cells)(operand).read(&dense.shape, strides, offset, &mut dense.numbers);
    }
}
