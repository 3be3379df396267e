//! Numbers where an executor keeps them, which several threads may read and write.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use smallvec::SmallVec;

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

/// One direction in which a copy moves through an operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub len: usize,
    pub stride: usize,
}

/// The axes of a copy, outermost first, with neighbours joined where they are one line.
#[derive(Default)]
pub(super) struct Axes(SmallVec<[Axis; 6]>);

impl Axes {
    pub fn push(&mut self, inner: Axis) {
        match self.0.last_mut() {
            _ if inner.len == 1 => {}
            Some(outer) if outer.stride == inner.len * inner.stride => {
                *outer = Axis { len: outer.len * inner.len, stride: inner.stride };
            }
            _ => self.0.push(inner),
        }
    }

    /// Visits each line along the innermost axis: its start in the operand, that axis, and its
    /// place among the elements in row-major order.
    fn for_each_line(&self, base: usize, mut visit: impl FnMut(usize, Axis, Range<usize>)) {
        let (&line, outer) = self.0.split_last().unwrap_or((&Axis { len: 1, stride: 1 }, &[]));
        let lines: usize = outer.iter().map(|axis| axis.len).product();
        let mut positions: SmallVec<[usize; 6]> = SmallVec::from_elem(0, outer.len());
        let mut start: usize = base;
        for number in 0..if line.len == 0 { 0 } else { lines } {
            visit(start, line, number * line.len..(number + 1) * line.len);
            for (position, axis) in positions.iter_mut().zip(outer).rev() {
                *position += 1;
                start += axis.stride;
                if *position < axis.len {
                    break;
                }
                *position = 0;
                start -= axis.len * axis.stride;
            }
        }
    }
}

/// Copies the elements along `axes` of `cells` to `numbers`.
fn gather<T>(cells: &[T], axes: &Axes, base: usize, numbers: &mut [f64], load: impl Fn(&T) -> f64) {
    axes.for_each_line(base, |start, line, place| {
        let numbers: &mut [f64] = &mut numbers[place];
        if line.stride == 1 {
            let cells: &[T] = &cells[start..start + line.len];
            return numbers.iter_mut().zip(cells).for_each(|(number, cell)| *number = load(cell));
        }
        for (at, number) in numbers.iter_mut().enumerate() {
            *number = load(&cells[start + at * line.stride]);
        }
    });
}

/// The reverse.
fn scatter<T>(cells: &[T], axes: &Axes, base: usize, numbers: &[f64], store: impl Fn(&T, f64)) {
    axes.for_each_line(base, |start, line, place| {
        let numbers: &[f64] = &numbers[place];
        if line.stride == 1 {
            let cells: &[T] = &cells[start..start + line.len];
            return cells.iter().zip(numbers).for_each(|(cell, &number)| store(cell, number));
        }
        for (at, &number) in numbers.iter().enumerate() {
            store(&cells[start + at * line.stride], number);
        }
    });
}

impl Cells<'_> {
    /// Sets `numbers` to the elements along `axes`, from `base` on.
    pub(super) fn read(self, axes: &Axes, base: usize, numbers: &mut [f64]) {
        match self {
            Self::Constant(value) => numbers.fill(value),
            Self::Narrow(cells) => {
                gather(cells, axes, base, numbers, |cell| {
                    f32::from_bits(cell.load(Relaxed)).into()
                });
            }
            Self::Wide(cells) => {
                gather(cells, axes, base, numbers, |cell| f64::from_bits(cell.load(Relaxed)))
            }
        }
    }

    /// Sets those elements to `numbers`.
    pub(super) fn write(self, axes: &Axes, base: usize, numbers: &[f64]) {
        match self {
            Self::Constant(_) => unreachable!("nothing writes a constant"),
            Self::Narrow(cells) => {
                scatter(cells, axes, base, numbers, |cell, x| {
                    cell.store((x as f32).to_bits(), Relaxed)
                });
            }
            Self::Wide(cells) => {
                scatter(cells, axes, base, numbers, |cell, x| cell.store(x.to_bits(), Relaxed))
            }
        }
    }
}
