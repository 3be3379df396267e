//! The batch of one run: its blocks, and where each operand has each element.
//!
//! Elements are numbered in row-major order of the batch. A *run* is some neighbours among them
//! that differ only along its last dimension, and so lie at one stride in each operand.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use super::call::{Call, Strides};
use crate::DimId;
use crate::external::Cells;
use crate::external::cells::{Axes, Axis};

/// What the lanes of one run share.
pub(super) struct Work<'a, 'cells> {
    pub call: &'a Call,
    pub strides: &'a [Strides],
    pub batch: &'a [Range<usize>],
    pub cells: &'a (dyn Fn(usize) -> Cells<'cells> + Sync),
    /// Whether an earlier call has failed.
    pub is_stopped: bool,
}

/// Where an element is along each dimension of the batch, counted from the first in view.
pub(super) type Position = SmallVec<[usize; 4]>;

fn count(axes: &[Range<usize>]) -> usize {
    axes.iter().map(Range::len).product()
}

impl Work<'_, '_> {
    /// How many dimensions of the batch no block runs along.
    fn outer_dims(&self) -> usize {
        self.batch.len() - self.call.row_dims
    }

    /// The elements that could be one block, were that long enough.
    fn line_len(&self) -> usize {
        count(&self.batch[self.outer_dims()..])
    }

    pub fn blocks(&self) -> usize {
        count(&self.batch[..self.outer_dims()]) * self.line_len().div_ceil(self.call.rows)
    }

    /// Whether one block has all the positions of `dims`.
    pub fn block_covers(&self, dims: &[DimId]) -> bool {
        let row_dims: &[DimId] = &self.call.batch[self.outer_dims()..];
        (1..=self.call.rows).contains(&self.line_len())
            && dims.iter().all(|dim| row_dims.contains(dim))
    }

    /// The elements of block `number`.
    pub fn elements(&self, number: usize) -> Range<usize> {
        if self.call.rows == 1 {
            return number..number + 1;
        }
        let line_len: usize = self.line_len();
        let in_a_line: usize = line_len.div_ceil(self.call.rows);
        let line: usize = number / in_a_line * line_len;
        let first: usize = number % in_a_line * self.call.rows;
        line + first..line + line_len.min(first + self.call.rows)
    }

    pub fn position(&self, mut element: usize) -> Position {
        let mut position = Position::from_elem(0, self.batch.len());
        for (own, range) in position.iter_mut().zip(self.batch).skip(1).rev() {
            *own = element % range.len();
            element /= range.len();
        }
        if let Some(first) = position.first_mut() {
            *first = element;
        }
        position
    }

    /// The runs that make up `elements`, each with its position and the rows that it is of those.
    pub fn runs(&self, elements: Range<usize>) -> impl Iterator<Item = (Position, Range<usize>)> {
        let mut row: usize = 0;
        std::iter::from_fn(move || {
            let left: usize = elements.len().checked_sub(row).filter(|&left| left > 0)?;
            let position: Position = self.position(elements.start + row);
            let room = self.batch.last().zip(position.last()).map(|(range, at)| range.len() - at);
            let rows: Range<usize> = row..row + left.min(room.unwrap_or(1));
            row = rows.end;
            Some((position, rows))
        })
    }

    /// Where `operand` has the element at `position`.
    pub fn offset(&self, operand: usize, position: &[usize]) -> usize {
        position.iter().zip(&self.strides[operand].batch).map(|(at, stride)| at * stride).sum()
    }

    /// The axes of a run of `len` rows of `operand`, each of this `shape`.
    pub fn axes(&self, operand: usize, len: usize, shape: &[usize]) -> Axes {
        let Strides { own, batch } = &self.strides[operand];
        let mut axes = Axes::default();
        axes.push(Axis { len, stride: batch.last().copied().unwrap_or(0) });
        shape.iter().zip(own).for_each(|(&len, &stride)| axes.push(Axis { len, stride }));
        axes
    }

    /// See [`Block::key`](crate::external::Block::key).
    pub fn key(&self, elements: &Range<usize>) -> u64 {
        let mut hasher = FxHasher::default();
        (self.call.identity, &self.call.batch, self.batch, elements).hash(&mut hasher);
        hasher.finish()
    }

    /// What all the rows of the block that has `element` have in common.
    pub fn known_row(&self, element: usize) -> Vec<(DimId, usize)> {
        let position: Position = self.position(element);
        let along = |axis: usize| (self.call.batch[axis], self.batch[axis].start + position[axis]);
        (0..self.outer_dims()).map(along).collect()
    }
}
