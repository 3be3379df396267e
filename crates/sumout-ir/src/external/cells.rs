//! Numbers where an executor keeps them, which several threads may read and write.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The elements of one operand, as their bits.
#[derive(Clone, Copy, Debug)]
pub enum Cells<'a> {
    /// This number everywhere.
    Constant(f64),
    /// Of f32.
    Narrow(&'a [AtomicU32]),
    /// Of f64.
    Wide(&'a [AtomicU64]),
}

/// A copy of an operand, for an executor whose memory the host cannot see.
#[derive(Debug, Default)]
pub struct HeldCells(Vec<AtomicU64>);

impl HeldCells {
    /// Holds `numbers`.
    pub fn new(numbers: impl IntoIterator<Item = f64>) -> Self {
        Self(numbers.into_iter().map(|number| AtomicU64::new(number.to_bits())).collect())
    }

    /// For a call.
    pub fn cells(&self) -> Cells<'_> {
        Cells::Wide(&self.0)
    }

    /// What it holds now.
    pub fn into_numbers(self) -> Vec<f64> {
        self.0.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect()
    }
}

/// Visits the offset of each element of `shape`, last axis fastest.
#[inline]
pub(super) fn walk(shape: &[usize], strides: &[usize], base: usize, visit: &mut impl FnMut(usize)) {
    match *shape {
        [] => visit(base),
        [len] => (0..len).for_each(|at| visit(base + at * strides[0])),
        _ => walk_rows(shape, strides, base, visit),
    }
}

/// The recursion stands apart, so that a single row is inlined.
fn walk_rows(shape: &[usize], strides: &[usize], base: usize, visit: &mut impl FnMut(usize)) {
    for at in 0..shape[0] {
        walk(&shape[1..], &strides[1..], base + at * strides[0], visit);
    }
}

impl Cells<'_> {
    /// Appends the elements of `shape` to `numbers`.
    pub(super) fn read(
        self,
        shape: &[usize],
        strides: &[usize],
        base: usize,
        numbers: &mut Vec<f64>,
    ) {
        match self {
            Self::Constant(value) => walk(shape, strides, base, &mut |_| numbers.push(value)),
            Self::Narrow(cells) => walk(shape, strides, base, &mut |at| {
                numbers.push(f32::from_bits(cells[at].load(Relaxed)).into());
            }),
            Self::Wide(cells) => walk(shape, strides, base, &mut |at| {
                numbers.push(f64::from_bits(cells[at].load(Relaxed)));
            }),
        }
    }

    /// Sets the elements of `shape`, each to the number that `next` then gives.
    pub(super) fn write(
        self,
        shape: &[usize],
        strides: &[usize],
        base: usize,
        mut next: impl FnMut() -> f64,
    ) {
        match self {
            Self::Constant(_) => unreachable!("nothing writes a constant"),
            Self::Narrow(cells) => walk(shape, strides, base, &mut |at| {
                cells[at].store((next() as f32).to_bits(), Relaxed);
            }),
            Self::Wide(cells) => walk(shape, strides, base, &mut |at| {
                cells[at].store(next().to_bits(), Relaxed);
            }),
        }
    }
}
