//! A gradient that is summed over part of the batch, in f64.

use super::call::Operand;
use super::work::Work;
use crate::DimId;
use crate::external::Part;
use crate::external::cells::{Axes, Axis};

/// One lane's part of such a gradient: a row for each element of the dimensions that it keeps.
pub(super) struct Sums {
    /// Among the operands.
    operand: usize,
    /// For each dimension of the batch, whether it is kept.
    is_kept: Vec<bool>,
    numbers: Vec<f64>,
    /// False in a run in which the function takes each whole sum by itself.
    pub is_needed: bool,
}

impl Sums {
    /// None unless the node `own`, which is this `operand`, is a sum.
    pub fn new(operand: usize, own: &Operand) -> Option<Self> {
        let is_kept: Vec<bool> = own.sums.as_ref()?.iter().map(|&room| room > 1).collect();
        Some(Self { operand, is_kept, numbers: vec![0.0; own.sums_len()], is_needed: true })
    }

    pub fn start(&mut self, work: &Work) {
        let own: &Operand = &work.call.operands[self.operand];
        let over: &[DimId] = own.part.as_ref().map_or(&[], Part::summed_dims);
        self.is_needed = !(own.is_shared && work.block_covers(over));
        if self.is_needed {
            self.numbers.fill(0.0);
        }
    }

    /// Adds `rows`, each of `row_len` numbers, which are a run from `position`.
    pub fn add(&mut self, work: &Work, position: &[usize], row_len: usize, rows: &[f64]) {
        let axes = position.iter().zip(work.batch).zip(&self.is_kept).filter(|own| *own.1);
        let first: usize = axes.fold(0, |row, ((at, range), _)| row * range.len() + at);
        let sums: &mut [f64] = &mut self.numbers[first * row_len..];
        // Along a dimension that is summed, all the rows go to one.
        let width: usize = if self.is_kept.last() == Some(&true) { rows.len() } else { row_len };
        for part in rows.chunks(width.max(1)) {
            sums.iter_mut().zip(part).for_each(|(sum, number)| *sum += number);
        }
    }

    pub fn absorb(&mut self, later: &Self) {
        self.numbers.iter_mut().zip(&later.numbers).for_each(|(sum, part)| *sum += part);
    }

    /// Writes the node, whose rows have this `shape`.
    pub fn write(&self, work: &Work, shape: &[usize]) {
        let Operand { part: Some(part), .. } = &work.call.operands[self.operand] else { return };
        let strides = &work.strides[self.operand];
        let mut axes = Axes::default();
        for (axis, dim) in work.call.batch.iter().enumerate() {
            if !part.summed_dims().contains(dim) {
                axes.push(Axis { len: work.batch[axis].len(), stride: strides.batch[axis] });
            }
        }
        shape.iter().zip(&strides.own).for_each(|(&len, &stride)| axes.push(Axis { len, stride }));
        (work.cells)(self.operand).write(&axes, 0, &self.numbers);
    }
}
