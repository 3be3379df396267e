//! Kernels that move single elements. They take any strides and never touch padding.

use std::marker::PhantomData;

use sumout_plan::LOOKUP_ROWS;

use super::call::{Body, Call, Strides};
use crate::vector::{Real, Vector};

// The kernels below are written for groups of this many rows, and of one more.
const _: () = assert!(LOOKUP_ROWS == 4);

pub struct Move;

impl Body for Move {
    #[inline(always)]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let [to_step, from_step, ..] = call.strides.position;
        let len = call.len;
        let width = size_of::<V::Real>();
        for row in 0..call.rows {
            let to = call.row::<V::Real>(0, row);
            let from = call.row::<V::Real>(1, row);
            let mut at = 0;
            // SAFETY: every position is below `len`.
            unsafe {
                while to_step == width && from_step <= width && at + V::WIDTH <= len {
                    let vector = if from_step == 0 {
                        V::splat(isa, *from)
                    } else {
                        V::load(isa, from.add(at))
                    };
                    vector.store(to.add(at));
                    at += V::WIDTH;
                }
                for at in at..len {
                    *to.byte_add(at * to_step) = *from.byte_add(at * from_step);
                }
            }
        }
    }
}

/// The offset in the table that the indices of one position give, clamped to its capacity.
///
/// # Safety
/// `indices` must be rows that have this position.
#[inline(always)]
unsafe fn offset<T: Real, const INDICES: usize>(
    indices: [*const T; INDICES],
    strides: &Strides,
    at: usize,
) -> usize {
    let mut offset = 0;
    for (slot, index) in indices.into_iter().enumerate() {
        let (stride, last) = strides.lookup[slot];
        // SAFETY: the caller's promise.
        let index = unsafe { *index.byte_add(at * strides.position[slot + 2]) };
        offset += index.index().min(last) * stride;
    }
    offset
}

#[inline(always)]
fn index_rows<T, const INDICES: usize>(call: &Call, row: usize) -> [*const T; INDICES] {
    std::array::from_fn(|slot| call.row::<T>(slot + 2, row).cast_const())
}

/// The last position of a lookup by one dense row of indices into one dense row of `Cell`s, which
/// is the usual case and has a loop of its own.
#[inline(always)]
fn dense_lookup<T, Cell, const INDICES: usize>(strides: &Strides, table: usize) -> Option<usize> {
    let (stride, last) = strides.lookup[0];
    let other = 1 - table;
    (INDICES == 1
        && stride == size_of::<Cell>()
        && strides.position[table] == 0
        && [strides.position[other], strides.position[2]] == [size_of::<T>(); 2])
        .then_some(last)
}

/// Gives `visit` a row of the output and of the first argument, a position, and its index.
///
/// # Safety
/// The call must have one dense row of indices for each row.
#[inline(always)]
unsafe fn for_each_dense<T: Real, Out>(
    call: &Call,
    last: usize,
    visit: impl Fn(*mut Out, *mut T, usize, usize),
) {
    let mut first: usize = 0;
    while first < call.rows {
        let rows: usize =
            if call.strides.row[2] == 0 { rows_at_once(call.rows - first) } else { 1 };
        // SAFETY: the caller's promise, for rows that the call has.
        unsafe {
            match rows {
                1 => for_each_in_rows::<T, Out, 1>(call, first, last, &visit),
                4 => for_each_in_rows::<T, Out, 4>(call, first, last, &visit),
                _ => for_each_in_rows::<T, Out, 5>(call, first, last, &visit),
            }
        }
        first += rows;
    }
}

/// How many of the `left` rows that share their indices are taken together. A row that is left over
/// joins the others, and spares a pass of its own.
#[inline(always)]
fn rows_at_once(left: usize) -> usize {
    match left {
        ..LOOKUP_ROWS => 1,
        _ if left.is_multiple_of(LOOKUP_ROWS) => LOOKUP_ROWS,
        _ => LOOKUP_ROWS + 1,
    }
}

/// # Safety
/// As for [`for_each_dense`], with `ROWS` rows from `first` on that share their indices.
#[inline(always)]
unsafe fn for_each_in_rows<T: Real, Out, const ROWS: usize>(
    call: &Call,
    first: usize,
    last: usize,
    visit: &impl Fn(*mut Out, *mut T, usize, usize),
) {
    let rows: [_; ROWS] =
        std::array::from_fn(|row| (call.row(0, first + row), call.row(1, first + row)));
    let indices: *mut T = call.row(2, first);
    for at in 0..call.len {
        // SAFETY: the caller's promise, for a position below the length.
        let index: usize = unsafe { *indices.add(at) }.index().min(last);
        for (out, source) in rows {
            visit(out, source, at, index);
        }
    }
}

/// Takes a gather whose indices count up, as those of a lag do, as a copy. The two at the ends may
/// be any, since they are clamped there. Returns whether it was such a gather.
///
/// # Safety
/// The call must be a dense gather up to `last`, whose rows share their indices.
#[inline(always)]
unsafe fn copy_if_shifted<T: Real>(call: &Call, last: usize) -> bool {
    // SAFETY: the caller's promise.
    let indices: &[T] = unsafe { std::slice::from_raw_parts(call.row(2, 0), call.len) };
    let [first, ref inner @ .., end] = *indices else { return false };
    let Some(start) = inner.first().map(|index| index.index()) else { return false };
    let stop: usize = inner[inner.len() - 1].index();
    let follows = |pair: (&T, &T)| pair.1.index().wrapping_sub(pair.0.index()) == 1;
    let is_shift: bool = stop <= last
        && stop.checked_sub(start) == Some(inner.len() - 1)
        && inner.iter().zip(&inner[1..]).fold(true, |all, pair| all & follows(pair));
    if !is_shift {
        return false;
    }
    for row in 0..call.rows {
        let out: *mut T = call.row(0, row);
        let table: *mut T = call.row(1, row);
        // SAFETY: no index passes `last`, and the output is not the table.
        unsafe {
            *out = *table.add(first.index().min(last));
            out.add(1).copy_from_nonoverlapping(table.add(start), inner.len());
            *out.add(call.len - 1) = *table.add(end.index().min(last));
        }
    }
    true
}

pub struct Gather<const INDICES: usize>;

impl<const INDICES: usize> Body for Gather<INDICES> {
    #[inline(always)]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let strides = *call.strides;
        let len = call.len;
        if let Some(last) = dense_lookup::<V::Real, V::Real, INDICES>(&strides, 1) {
            // SAFETY: the lookup is dense.
            if strides.row[2] == 0 && unsafe { copy_if_shifted::<V::Real>(call, last) } {
                return;
            }
            // SAFETY: positions are below `len`, indices are clamped, and the output is not the
            // table.
            return unsafe {
                for_each_dense::<V::Real, V::Real>(call, last, |out, table, at, index| {
                    // As bytes, it passes through general registers, which store twice as fast.
                    out.add(at).copy_from_nonoverlapping(table.add(index), 1)
                })
            };
        }
        let whole_rows = strides.position[1..] == [size_of::<V::Real>(), 0, 0];
        for row in 0..call.rows {
            let out = call.row::<V::Real>(0, row);
            let table = call.row::<V::Real>(1, row);
            let indices = index_rows::<V::Real, INDICES>(call, row);
            // SAFETY: positions are below `len`, offsets are clamped, and the output is not the
            // table.
            unsafe {
                if whole_rows {
                    out.copy_from_nonoverlapping(table.byte_add(offset(indices, &strides, 0)), len);
                    continue;
                }
                for at in 0..len {
                    *out.add(at) =
                        *table.byte_add(at * strides.position[1] + offset(indices, &strides, at));
                }
            }
        }
    }
}

/// Adds into a table of `Total`.
pub struct Scatter<const INDICES: usize, Total>(PhantomData<Total>);

impl<const INDICES: usize, Total: Real> Body for Scatter<INDICES, Total> {
    #[inline(always)]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let strides = *call.strides;
        let len = call.len;
        if let Some(last) = dense_lookup::<V::Real, Total, INDICES>(&strides, 0) {
            // SAFETY: positions are below `len`, and indices are clamped.
            return unsafe {
                for_each_dense::<V::Real, Total>(call, last, |table, values, at, index| {
                    *table.add(index) = *table.add(index) + Total::of((*values.add(at)).wide())
                })
            };
        }
        for row in 0..call.rows {
            let table = call.row::<Total>(0, row);
            let values = call.row::<V::Real>(1, row);
            let indices = index_rows::<V::Real, INDICES>(call, row);
            for at in 0..len {
                // SAFETY: positions are below `len`, and offsets are clamped.
                unsafe {
                    let cell =
                        table.byte_add(at * strides.position[0] + offset(indices, &strides, at));
                    *cell = *cell + Total::of((*values.byte_add(at * strides.position[1])).wide());
                }
            }
        }
    }
}
