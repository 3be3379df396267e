//! Numbers where an executor keeps them, which several threads may read and write.

use std::array::from_fn;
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

impl Axis {
    const SINGLE: Self = Self { len: 1, stride: 1 };
}

/// Some elements along two axes: the last of the row-major order, and one that lies without gaps in
/// the operand.
#[derive(Clone, Copy)]
struct Plane {
    /// Where the first lies in the operand.
    start: usize,
    /// The same among the elements in row-major order.
    place: usize,
    last: Axis,
    /// The length of the other axis, and its stride in the row-major order.
    height: usize,
    spacing: usize,
}

/// A copy that transposes takes this many lines of the operand at once, which fill a cache line of
/// numbers at each turn.
const BAND: usize = 8;
/// It cuts them at this length, so that the next band finds its neighbours in the cache.
const TALLEST: usize = 256;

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

    /// Visits planes that cover the elements from `base` on.
    fn for_each_plane(&self, base: usize, mut visit: impl FnMut(Plane)) {
        // Each axis with its stride in the row-major order, innermost first.
        let mut outer: SmallVec<[(Axis, usize); 6]> = SmallVec::new();
        let mut count: usize = 1;
        for &axis in self.0.iter().rev() {
            outer.push((axis, count));
            count *= axis.len;
        }
        if count == 0 {
            return;
        }
        let last: Axis = if outer.is_empty() { Axis::SINGLE } else { outer.remove(0).0 };
        let (dense, spacing) = match outer.iter().position(|(axis, _)| axis.stride == 1) {
            Some(at) => outer.remove(at),
            None => (Axis::SINGLE, last.len),
        };
        for number in 0..count / (last.len * dense.len) {
            let mut start: usize = base;
            let mut place: usize = 0;
            let mut rest: usize = number;
            for (axis, own_spacing) in &outer {
                start += rest % axis.len * axis.stride;
                place += rest % axis.len * own_spacing;
                rest /= axis.len;
            }
            for first in (0..dense.len).step_by(TALLEST) {
                let height: usize = TALLEST.min(dense.len - first);
                visit(Plane {
                    start: start + first,
                    place: place + first * spacing,
                    last,
                    height,
                    spacing,
                });
            }
        }
    }
}

impl Plane {
    /// Whether it is one line without gaps.
    fn is_dense(&self) -> bool {
        self.height == 1 && self.last.stride == 1
    }

    /// How many of its lines are in whole bands.
    fn in_bands(&self) -> usize {
        self.last.len / BAND * BAND
    }

    /// The lines of `cells` from the `first` position of the last axis on.
    fn lines<'a, T, const COUNT: usize>(&self, cells: &'a [T], first: usize) -> [&'a [T]; COUNT] {
        from_fn(|at| &cells[self.start + (first + at) * self.last.stride..][..self.height])
    }

    fn gather_band<T, const COUNT: usize>(
        &self,
        cells: &[T],
        first: usize,
        numbers: &mut [f64],
        load: impl Fn(&T) -> f64,
    ) {
        let lines: [&[T]; COUNT] = self.lines(cells, first);
        for row in 0..self.height {
            let band: [f64; COUNT] = from_fn(|at| load(&lines[at][row]));
            numbers[self.place + first + row * self.spacing..][..COUNT].copy_from_slice(&band);
        }
    }

    fn scatter_band<T, const COUNT: usize>(
        &self,
        cells: &[T],
        first: usize,
        numbers: &[f64],
        store: impl Fn(&T, f64),
    ) {
        let lines: [&[T]; COUNT] = self.lines(cells, first);
        for row in 0..self.height {
            let band: &[f64] = &numbers[self.place + first + row * self.spacing..][..COUNT];
            lines.iter().zip(band).for_each(|(line, &number)| store(&line[row], number));
        }
    }
}

/// Copies the elements along `axes` of `cells` to `numbers`.
fn gather<T>(cells: &[T], axes: &Axes, base: usize, numbers: &mut [f64], load: impl Fn(&T) -> f64) {
    axes.for_each_plane(base, |plane| {
        let Plane { start, place, last, .. } = plane;
        if plane.is_dense() {
            let pairs = numbers[place..][..last.len].iter_mut().zip(&cells[start..]);
            return pairs.for_each(|(number, cell)| *number = load(cell));
        }
        for first in (0..plane.in_bands()).step_by(BAND) {
            plane.gather_band::<T, BAND>(cells, first, numbers, &load);
        }
        for first in plane.in_bands()..last.len {
            plane.gather_band::<T, 1>(cells, first, numbers, &load);
        }
    });
}

/// The reverse.
fn scatter<T>(cells: &[T], axes: &Axes, base: usize, numbers: &[f64], store: impl Fn(&T, f64)) {
    axes.for_each_plane(base, |plane| {
        let Plane { start, place, last, .. } = plane;
        if plane.is_dense() {
            let pairs = numbers[place..][..last.len].iter().zip(&cells[start..]);
            return pairs.for_each(|(&number, cell)| store(cell, number));
        }
        for first in (0..plane.in_bands()).step_by(BAND) {
            plane.scatter_band::<T, BAND>(cells, first, numbers, &store);
        }
        for first in plane.in_bands()..last.len {
            plane.scatter_band::<T, 1>(cells, first, numbers, &store);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_agree_with_plain_loops() {
        // Lengths either side of a band and of the cut, in each order of memory and broadcast.
        for lens in [[1, 1, 1], [3, 7, 8], [2, 257, 9], [300, 1, 17], [5, 0, 4]] {
            let [a, b, c] = lens.map(|len| len + 3);
            for strides in [[b * c, c, 1], [1, a, a * b], [b, 1, a * b], [2, 0, 2 * a]] {
                let mut axes = Axes::default();
                (0..3).for_each(|at| axes.push(Axis { len: lens[at], stride: strides[at] }));
                let offset = |at: usize| {
                    let position = [at / lens[2] / lens[1], at / lens[2] % lens[1], at % lens[2]];
                    5 + (0..3).map(|axis| position[axis] * strides[axis]).sum::<usize>()
                };
                let wanted: Vec<f64> =
                    (0..lens.iter().product()).map(|at| offset(at) as f64).collect();
                let room = 5 + a * b * c;

                let mut numbers = vec![f64::NAN; wanted.len()];
                let source = HeldCells::new((0..room).map(|at| at as f64));
                source.cells().read(&axes, 5, &mut numbers);
                assert_eq!(numbers, wanted, "{lens:?} {strides:?}");

                let target = HeldCells::new(vec![-1.0; room]);
                target.cells().write(&axes, 5, &wanted);
                let mut expected = vec![-1.0; room];
                wanted.iter().for_each(|&at| expected[at as usize] = at);
                assert_eq!(target.into_numbers(), expected, "{lens:?} {strides:?}");
            }
        }
    }
}
