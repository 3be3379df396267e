//! Numbers where an executor keeps them, which several threads may read and write.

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

/// Some elements along one axis.
#[derive(Clone, Copy)]
struct Line {
    /// Where the first lies in the operand, and how far apart they are there.
    start: usize,
    stride: usize,
    /// The same among the elements in row-major order.
    place: usize,
    spacing: usize,
    len: usize,
}

/// A line that runs across the row-major order spans about this many numbers, so that they stay in
/// the cache even if their spacing is a power of two.
const SPAN: usize = 2048;
/// But it has at least this many itself.
const SHORTEST: usize = 8;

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

    /// Visits lines that cover the elements from `base` on.
    fn for_each_line(&self, base: usize, mut visit: impl FnMut(Line)) {
        let mut steps: SmallVec<[Line; 6]> = SmallVec::new();
        let mut spacing: usize = 1;
        for &Axis { len, stride } in self.0.iter().rev() {
            steps.push(Line { start: base, stride, place: 0, spacing, len });
            spacing *= len;
        }
        if spacing == 0 {
            return;
        }
        // Lines follow the operand's memory, so that each cache line of it is fetched once.
        let along: Line = match steps.iter().position(|step| step.stride == 1) {
            Some(at) => steps.remove(at),
            None if steps.is_empty() => Line { start: base, stride: 1, place: 0, spacing, len: 1 },
            None => steps.remove(0),
        };
        let most: usize = match along.spacing {
            1 => along.len,
            spacing => (SPAN / spacing).max(SHORTEST),
        };
        let mut positions: SmallVec<[usize; 6]> = SmallVec::from_elem(0, steps.len());
        for first in (0..along.len).step_by(most) {
            let mut line = Line {
                start: base + first * along.stride,
                place: first * along.spacing,
                len: most.min(along.len - first),
                ..along
            };
            for _ in 0..spacing / along.len {
                visit(line);
                for (position, step) in positions.iter_mut().zip(&steps) {
                    *position += 1;
                    line.start += step.stride;
                    line.place += step.spacing;
                    if *position < step.len {
                        break;
                    }
                    *position = 0;
                    line.start -= step.len * step.stride;
                    line.place -= step.len * step.spacing;
                }
            }
        }
    }
}

/// Copies the elements along `axes` of `cells` to `numbers`.
fn gather<T>(cells: &[T], axes: &Axes, base: usize, numbers: &mut [f64], load: impl Fn(&T) -> f64) {
    axes.for_each_line(base, |Line { start, stride, place, spacing, len }| {
        if stride == 1 && spacing == 1 {
            let pairs = numbers[place..][..len].iter_mut().zip(&cells[start..][..len]);
            return pairs.for_each(|(number, cell)| *number = load(cell));
        }
        let targets = numbers[place..].iter_mut().step_by(spacing);
        match stride {
            1 => targets.zip(&cells[start..][..len]).for_each(|(to, cell)| *to = load(cell)),
            _ => targets.zip(0..len).for_each(|(to, at)| *to = load(&cells[start + at * stride])),
        }
    });
}

/// The reverse.
fn scatter<T>(cells: &[T], axes: &Axes, base: usize, numbers: &[f64], store: impl Fn(&T, f64)) {
    axes.for_each_line(base, |Line { start, stride, place, spacing, len }| {
        if stride == 1 && spacing == 1 {
            let pairs = cells[start..][..len].iter().zip(&numbers[place..][..len]);
            return pairs.for_each(|(cell, &number)| store(cell, number));
        }
        let sources = numbers[place..].iter().step_by(spacing);
        match stride {
            1 => sources.zip(&cells[start..][..len]).for_each(|(&x, cell)| store(cell, x)),
            _ => sources.zip(0..len).for_each(|(&x, at)| store(&cells[start + at * stride], x)),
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
