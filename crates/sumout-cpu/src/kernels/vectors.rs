//! Lookups of short vectors, in a table that has each vector's cells side by side. Four positions
//! are taken at a time, and their vectors are turned into rows of the tile, or made from those.

use std::marker::PhantomData;
use std::ops::Range;

use super::call::{Body, Call, Strides};
use super::quads::{QUAD, Quad, columns, transpose};
use crate::vector::{Real, Vector};

/// Where the vector of position `at` starts in `table`, clamped to its capacity.
///
/// # Safety
/// The call must have one dense row of indices, with this position.
#[cfg_attr(optimised, inline(always))]
unsafe fn vector_at<T: Real, Cell>(table: *mut Cell, call: &Call, at: usize) -> *mut Cell {
    let (stride, last) = call.strides.lookup[0];
    // SAFETY: the caller's promise.
    let index: T = unsafe { *call.at[2].cast::<T>().add(at) };
    table.wrapping_byte_add(index.index().min(last) * stride)
}

/// Copies the rows of its argument to the columns of its output.
pub struct Transpose;

impl Body for Transpose {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let from = |row: usize| call.row::<V::Real>(1, row).cast_const();
        let to = |at: usize| call.at[0].wrapping_add(at * call.strides.position[0]).cast();
        // SAFETY: the call has those rows and positions.
        unsafe { transpose(call.rows, call.len, from, to) }
    }
}

/// A lookup of `ROWS` cells of each vector.
pub trait Band {
    /// # Safety
    /// The call must have `ROWS` rows from `first` on.
    unsafe fn rows<T: Real, const ROWS: usize>(call: &Call, first: usize);
}

/// Takes from four to eight rows at a time, if there are as many.
pub struct InBands<B>(PhantomData<B>);

impl<B: Band> Body for InBands<B> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        // A copy, which the compiler knows that no store changes.
        let strides: Strides = *call.strides;
        let call = &Call { strides: &strides, ..*call };
        let mut first: usize = 0;
        while first < call.rows {
            let rows: usize = match call.rows - first {
                ..4 => 1,
                rest @ 4..=8 => rest,
                9..12 => 4,
                _ => 8,
            };
            // SAFETY: the call has those rows.
            unsafe {
                match rows {
                    1 => B::rows::<V::Real, 1>(call, first),
                    4 => B::rows::<V::Real, 4>(call, first),
                    5 => B::rows::<V::Real, 5>(call, first),
                    6 => B::rows::<V::Real, 6>(call, first),
                    7 => B::rows::<V::Real, 7>(call, first),
                    _ => B::rows::<V::Real, 8>(call, first),
                }
            }
            first += rows;
        }
    }
}

pub struct Gather;

impl Band for Gather {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn rows<T: Real, const ROWS: usize>(call: &Call, first: usize) {
        let table: *mut T = call.row(1, first);
        let outs: [*mut T; ROWS] = std::array::from_fn(|row| call.row(0, first + row));
        let whole: usize = if ROWS < QUAD { 0 } else { call.len / QUAD * QUAD };
        // SAFETY: positions are below the length, indices are clamped, and each vector has a cell
        // for each row.
        unsafe {
            let from = |at: usize| vector_at::<T, T>(table, call, at);
            for at in (0..whole).step_by(QUAD) {
                let vectors: Quad<*mut T> = std::array::from_fn(|position| from(at + position));
                for done in (0..ROWS).step_by(QUAD) {
                    // The last block overlaps the one before it.
                    let top: usize = done.min(ROWS.saturating_sub(QUAD));
                    let block = columns(|position| vectors[position].add(top).cast_const());
                    for row in done..top + QUAD {
                        outs[row].add(at).cast::<Quad<T>>().write(block[row - top]);
                    }
                }
            }
            for at in whole..call.len {
                for (row, out) in outs.into_iter().enumerate() {
                    *out.add(at) = *from(at).add(row);
                }
            }
        }
    }
}

/// Adds into f64 partial results. Each cell gets its terms in the order of their positions.
pub struct Scatter;

impl Band for Scatter {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn rows<T: Real, const ROWS: usize>(call: &Call, first: usize) {
        let table: *mut f64 = call.row(0, first);
        let terms: [*mut T; ROWS] = std::array::from_fn(|row| call.row(1, first + row));
        let in_blocks: usize = ROWS / QUAD * QUAD;
        let whole: usize = call.len / QUAD * QUAD;
        // SAFETY: as for a gather, and the partial results are this chunk's own.
        unsafe {
            let to = |at: usize| vector_at::<T, f64>(table, call, at);
            let add_singly = |vector: *mut f64, rows: Range<usize>, at: usize| {
                rows.for_each(|row| *vector.add(row) += (*terms[row].add(at)).wide());
            };
            for at in (0..whole).step_by(QUAD) {
                let vectors: Quad<*mut f64> = std::array::from_fn(|position| to(at + position));
                for top in (0..in_blocks).step_by(QUAD) {
                    let block = columns(|row| terms[top + row].add(at).cast_const());
                    for (vector, quad) in vectors.into_iter().zip(block) {
                        let cells: *mut Quad<f64> = vector.add(top).cast();
                        *cells = std::array::from_fn(|row| (*cells)[row] + quad[row].wide());
                    }
                }
                for (position, vector) in vectors.into_iter().enumerate() {
                    add_singly(vector, in_blocks..ROWS, at + position);
                }
            }
            for at in whole..call.len {
                add_singly(to(at), 0..ROWS, at);
            }
        }
    }
}
