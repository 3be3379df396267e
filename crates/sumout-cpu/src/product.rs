//! Contractions as matrix products. The work is divided here, by the sizes alone, and `gemm` runs
//! each block on one thread: its own division would depend on the number of threads.

use std::ptr::with_exposed_provenance_mut;

use sumout_ir::Precision;
use sumout_plan::{PRODUCT_BLOCK, PRODUCT_CHUNK_WORK};

use crate::memory::Block;
use crate::pool::Pool;
use crate::program::Slot;
use crate::vector::Real;

const OUT: usize = 0;
const LEFT: usize = 1;
const RIGHT: usize = 2;

/// Blocks are made smaller until there are this many, if each still repays a thread.
const ENOUGH_BLOCKS: usize = 8;
const SMALLEST_BLOCK: usize = 32;

/// What `gemm` keeps on each thread that calls it: room to fill the second-level cache.
pub fn library_slab() -> usize {
    gemm_common::cache::CACHE_INFO[1].cache_bytes
}

/// A dimension, with its stride in elements in the result and in each factor.
#[derive(Clone, Copy)]
pub struct Axis {
    pub slot: Slot,
    pub strides: [usize; 3],
}

pub struct Product {
    pub addresses: [usize; 3],
    /// The dimensions that the right factor lacks, that the left one lacks, and that are summed.
    sides: [Vec<Axis>; 3],
    /// Those that all three have.
    batch: Vec<Axis>,
    zero_wins: bool,
}

#[derive(Clone, Copy)]
struct Matrix<T> {
    start: *mut T,
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<T: Real> Matrix<T> {
    fn at(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row * self.row_stride + column * self.column_stride)
    }

    fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    /// # Safety
    /// Its elements must be readable.
    unsafe fn has_nan(self) -> bool {
        let this = if self.row_stride < self.column_stride { self.transposed() } else { self };
        // SAFETY: the caller's promise.
        let is_nan = |element: *mut T| unsafe { (*element).is_nan() };
        (0..this.rows).any(|row| match this.column_stride {
            1 => (0..this.columns)
                .fold(false, |found, column| found | is_nan(this.at(row, 0).wrapping_add(column))),
            _ => (0..this.columns).any(|column| is_nan(this.at(row, column))),
        })
    }

    /// A copy at `room` with 0 for whatever is not finite. It keeps the order of the strides and
    /// which of them is 1, so that `gemm` adds the same terms in the same order.
    ///
    /// # Safety
    /// Its elements must be readable, and `room` writable for twice as many.
    unsafe fn finite_copy(self, room: *mut T) -> Self {
        if self.row_stride < self.column_stride {
            // SAFETY: the caller's promise.
            return unsafe { self.transposed().finite_copy(room) }.transposed();
        }
        let column_stride = self.column_stride.min(2);
        let copy = Self {
            start: room,
            row_stride: (self.columns * column_stride).max(self.row_stride.min(2)),
            column_stride,
            ..self
        };
        for (row, column) in
            (0..self.rows).flat_map(|row| (0..self.columns).map(move |column| (row, column)))
        {
            // SAFETY: the caller's promise.
            unsafe {
                *copy.at(row, column) = Some(*self.at(row, column))
                    .filter(|x| x.wide().is_finite())
                    .unwrap_or(T::of(0.0))
            };
        }
        copy
    }

    /// Sets it to `left × right`, or adds that to it.
    ///
    /// # Safety
    /// The three must be valid and of matching shapes, and nothing else may use this one meanwhile.
    unsafe fn multiply(self, adds: bool, left: Self, right: Self) {
        let [out_strides, left_strides, right_strides] = [self, left, right]
            .map(|matrix| (matrix.column_stride as isize, matrix.row_stride as isize));
        // SAFETY: the caller's promise.
        unsafe {
            gemm::gemm(
                self.rows,
                self.columns,
                left.columns,
                self.start,
                out_strides.0,
                out_strides.1,
                adds,
                left.start,
                left_strides.0,
                left_strides.1,
                right.start,
                right_strides.0,
                right_strides.1,
                T::of(1.0),
                T::of(1.0),
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }

    /// Adds the terms of `left × right` in which `left` is not finite and `right` is not 0.
    ///
    /// # Safety
    /// As for [`Matrix::multiply`].
    unsafe fn add_non_finite_terms(self, left: Self, right: Self) {
        // SAFETY: the caller's promise.
        unsafe {
            for term in (0..left.columns).filter(|&term| {
                (0..right.columns).any(|column| (*right.at(term, column)).wide() != 0.0)
            }) {
                for row in (0..left.rows).filter(|&row| !(*left.at(row, term)).wide().is_finite()) {
                    for column in
                        (0..right.columns).filter(|&column| (*right.at(term, column)).wide() != 0.0)
                    {
                        *self.at(row, column) = *self.at(row, column)
                            + T::of(
                                (*left.at(row, term)).wide() * (*right.at(term, column)).wide(),
                            );
                    }
                }
            }
        }
    }
}

/// The offsets of element number `element` of `axes`, and what is left of the number.
fn locate<'a>(
    axes: impl Iterator<Item = &'a Axis>,
    extents: &[usize],
    element: usize,
    mut offsets: [usize; 3],
) -> ([usize; 3], usize) {
    let rest = axes.fold(element, |rest, axis| {
        offsets = std::array::from_fn(|operand| {
            offsets[operand] + rest % extents[axis.slot] * axis.strides[operand]
        });
        rest / extents[axis.slot]
    });
    (offsets, rest)
}

impl Product {
    pub fn new(addresses: [usize; 3], axes: Vec<Axis>, zero_wins: bool) -> Self {
        let lacked_by = |operand: usize| {
            axes.iter().copied().filter(|axis| axis.strides[operand] == 0).collect::<Vec<_>>()
        };
        let batch = axes.iter().copied().filter(|axis| !axis.strides.contains(&0)).collect();
        let sides = [RIGHT, LEFT, OUT].map(lacked_by);

        Self { addresses, sides, batch, zero_wins }
    }

    /// The dimensions of the result that are neither the rows nor the columns.
    fn repeats(&self) -> impl Iterator<Item = &Axis> {
        self.sides[0][1..].iter().chain(&self.sides[1][1..]).chain(&self.batch)
    }

    pub fn run(
        &mut self,
        precision: Precision,
        extents: &[usize],
        pool: &mut Pool,
        scratch: &[Block],
    ) {
        // The longest dimension of each side goes to the library, and the others are loops.
        self.sides.iter_mut().for_each(|side| {
            side.sort_unstable_by_key(|axis| (std::cmp::Reverse(extents[axis.slot]), axis.slot))
        });
        let count = |axes: &mut dyn Iterator<Item = &Axis>| {
            axes.map(|axis| extents[axis.slot]).product::<usize>()
        };
        let (repeats, terms) = (count(&mut self.repeats()), count(&mut self.sides[2].iter()));
        let lengths = [0, 1].map(|side| extents[self.sides[side][0].slot]);
        let mut parts = lengths.map(|length| length.div_ceil(PRODUCT_BLOCK).max(1));
        let block = |parts: [usize; 2]| {
            [0, 1].map(|side| lengths[side].div_ceil(parts[side]).next_multiple_of(16).max(16))
        };
        loop {
            let [rows, columns] = block(parts);
            if repeats * parts[0] * parts[1] >= ENOUGH_BLOCKS
                || rows.max(columns) < 2 * SMALLEST_BLOCK
                || rows * columns * terms < 4 * PRODUCT_CHUNK_WORK
            {
                break;
            }
            parts[usize::from(columns > rows)] *= 2;
        }
        let block = block(parts);
        let blocks = repeats * lengths[0].div_ceil(block[0]) * lengths[1].div_ceil(block[1]);
        let chunks = (repeats * lengths[0] * lengths[1] * terms / PRODUCT_CHUNK_WORK)
            .clamp(1, 64)
            .min(blocks);
        let this = &*self;
        pool.run(chunks, &|thread, chunk| {
            for number in chunk * blocks / chunks..(chunk + 1) * blocks / chunks {
                match precision {
                    Precision::F32 => this.block::<f32>(extents, block, number, &scratch[thread]),
                    Precision::F64 => this.block::<f64>(extents, block, number, &scratch[thread]),
                }
            }
        });
    }

    /// Computes one block of the result.
    fn block<T: Real>(&self, extents: &[usize], size: [usize; 2], number: usize, scratch: &Block) {
        let [down, across, along] = [0, 1, 2].map(|side| self.sides[side][0]);
        let (corner, number) = locate(self.repeats(), extents, number, [0; 3]);
        let per_row = extents[across.slot].div_ceil(size[1]);
        let (first_row, first_column) = (number / per_row * size[0], number % per_row * size[1]);
        let (rows, columns) = (
            size[0].min(extents[down.slot] - first_row),
            size[1].min(extents[across.slot] - first_column),
        );
        let corner: [usize; 3] = std::array::from_fn(|operand| {
            corner[operand]
                + first_row * down.strides[operand]
                + first_column * across.strides[operand]
        });
        let matrix = |operand: usize,
                      offset: usize,
                      (vertical, rows): (Axis, usize),
                      (horizontal, columns): (Axis, usize)| Matrix {
            start: with_exposed_provenance_mut::<T>(self.addresses[operand]).wrapping_add(offset),
            rows,
            columns,
            row_stride: vertical.strides[operand],
            column_stride: horizontal.strides[operand],
        };
        let out = matrix(OUT, corner[OUT], (down, rows), (across, columns));
        let (outer, length) = (&self.sides[2][1..], extents[along.slot]);
        let factors = |(element, first): (usize, usize)| {
            let (offsets, terms) = (
                locate(outer.iter(), extents, element, corner).0,
                (along, PRODUCT_BLOCK.min(length - first)),
            );
            let offset = |operand: usize| offsets[operand] + first * along.strides[operand];
            (
                matrix(LEFT, offset(LEFT), (down, rows), terms),
                matrix(RIGHT, offset(RIGHT), terms, (across, columns)),
            )
        };
        let elements = 0..outer.iter().map(|axis| extents[axis.slot]).product();
        let pairs = || {
            elements
                .clone()
                .flat_map(|element| {
                    (0..length).step_by(PRODUCT_BLOCK).map(move |first| (element, first))
                })
                .map(factors)
        };

        // SAFETY: each matrix lies within its operand's extents, no other block shares this part of
        // the result, and the scratch is this thread's own.
        unsafe {
            if pairs().next().is_none() {
                return out.multiply(
                    false,
                    Matrix { columns: 0, ..out },
                    Matrix { rows: 0, ..out },
                );
            }
            pairs()
                .enumerate()
                .for_each(|(done, (left, right))| out.multiply(done > 0, left, right));
            if self.zero_wins && out.has_nan() {
                for (done, (left, right)) in pairs().enumerate() {
                    let [left_room, right_room] =
                        [left, right].map(|factor| 2 * factor.rows * factor.columns);
                    let room =
                        scratch.address(0, (left_room + right_room) * size_of::<T>()).cast::<T>();
                    out.multiply(
                        done > 0,
                        left.finite_copy(room),
                        right.finite_copy(room.add(left_room)),
                    );
                    out.add_non_finite_terms(left, right);
                    out.transposed().add_non_finite_terms(right.transposed(), left.transposed());
                }
            }
        }
    }
}
