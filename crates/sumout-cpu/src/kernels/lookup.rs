//! Kernels that move single elements. They take any strides and never touch padding.

use std::marker::PhantomData;
use std::ops::Range;

use sumout_plan::LOOKUP_ROWS;

use super::call::{Body, Call, OPERANDS, Strides};
use crate::vector::{Real, Vector};

// The kernels below are written for groups of this many rows, and of one more.
const _: () = assert!(LOOKUP_ROWS == 4);

pub struct Move;

impl Body for Move {
    #[cfg_attr(optimised, inline(always))]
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
#[cfg_attr(optimised, inline(always))]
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

#[cfg_attr(optimised, inline(always))]
fn index_rows<T, const INDICES: usize>(call: &Call, row: usize) -> [*const T; INDICES] {
    std::array::from_fn(|slot| call.row::<T>(slot + 2, row).cast_const())
}

/// The last position of a lookup by one dense row of indices into one dense row of `Cell`s, which
/// is the usual case and has a loop of its own.
#[cfg_attr(optimised, inline(always))]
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
#[cfg_attr(optimised, inline(always))]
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
#[cfg_attr(optimised, inline(always))]
fn rows_at_once(left: usize) -> usize {
    match left {
        ..LOOKUP_ROWS => 1,
        _ if left.is_multiple_of(LOOKUP_ROWS) => LOOKUP_ROWS,
        _ => LOOKUP_ROWS + 1,
    }
}

/// # Safety
/// As for [`for_each_dense`], with `ROWS` rows from `first` on that share their indices.
#[cfg_attr(optimised, inline(always))]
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

/// The positions at which `indices` count up from the first to the last, if those are most of
/// them and none passes `last`. The indices of a lag or a window are such a run, with clamped ends.
#[cfg_attr(optimised, inline(always))]
fn rising_run<T: Real>(indices: &[T], last: usize) -> Option<Range<usize>> {
    let lowest: usize = indices.first()?.index();
    let highest: usize = indices.last()?.index();
    let middle: usize = indices.len() / 2;
    let start: usize = middle.checked_sub(indices[middle].index().checked_sub(lowest)?)?;
    let rise: usize = highest.checked_sub(lowest).filter(|_| highest <= last)?;
    let run: &[T] = indices.get(start..=start + rise)?;
    let follows = |pair: (&T, &T)| pair.1.index().wrapping_sub(pair.0.index()) == 1;
    let is_run: bool = run.len() > middle
        && run[0].index() == lowest
        && run.iter().zip(&run[1..]).fold(true, |all, pair| all & follows(pair));
    is_run.then_some(start..start + run.len())
}

/// A lookup in which all rows share one dense row of indices that is mostly a rising run. Any other
/// index is the same all along a row.
struct Shift {
    run: Range<usize>,
}

impl Shift {
    /// `table` is the operand that has the `Cell`s.
    ///
    /// # Safety
    /// The call must be a lookup by `INDICES` indices.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn of<T: Real, Cell, const INDICES: usize>(call: &Call, table: usize) -> Option<Self> {
        let strides: &Strides = call.strides;
        let slot: usize = (0..INDICES).find(|slot| strides.position[slot + 2] > 0)?;
        let (stride, last) = strides.lookup[slot];
        let mut dense: [usize; OPERANDS] = [0; OPERANDS];
        dense[1 - table] = size_of::<T>();
        dense[slot + 2] = size_of::<T>();
        let is_shared: bool = strides.row[slot + 2] == 0 && call.rows > 0;
        if strides.position != dense || stride != size_of::<Cell>() || !is_shared {
            return None;
        }
        // SAFETY: that index has a dense row of the call's length.
        let indices: &[T] = unsafe { std::slice::from_raw_parts(call.row(slot + 2, 0), call.len) };
        rising_run(indices, last).map(|run| Self { run })
    }

    /// Gives `visit` each row's stretches in order: the row, the first position, the offset in the
    /// table and the length.
    ///
    /// # Safety
    /// The call must be the one that this was made of.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn for_each_stretch<T: Real, const INDICES: usize>(
        &self,
        call: &Call,
        visit: impl Fn(usize, usize, usize, usize),
    ) {
        for row in 0..call.rows {
            let indices: [*const T; INDICES] = index_rows(call, row);
            // SAFETY: the positions are below the call's length.
            let cell = |at: usize| unsafe { offset(indices, call.strides, at) };
            (0..self.run.start).for_each(|at| visit(row, at, cell(at), 1));
            visit(row, self.run.start, cell(self.run.start), self.run.len());
            (self.run.end..call.len).for_each(|at| visit(row, at, cell(at), 1));
        }
    }
}

pub struct Gather<const INDICES: usize>;

impl<const INDICES: usize> Body for Gather<INDICES> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let strides = *call.strides;
        let len = call.len;
        // SAFETY: this is such a lookup.
        if let Some(shift) = unsafe { Shift::of::<V::Real, V::Real, INDICES>(call, 1) } {
            // SAFETY: each stretch lies within its row and the table, and the output is not the
            // table.
            return unsafe {
                shift.for_each_stretch::<V::Real, INDICES>(call, |row, at, cell, len| {
                    let from: *const V::Real = call.row::<V::Real>(1, row).byte_add(cell);
                    call.row::<V::Real>(0, row).add(at).copy_from_nonoverlapping(from, len)
                })
            };
        }
        if let Some(last) = dense_lookup::<V::Real, V::Real, INDICES>(&strides, 1) {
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

/// Adds `values` to `totals`, in a loop that the compiler vectorises.
///
/// # Safety
/// Both must have `len` elements, and `totals` must be this thread's to write.
#[cfg_attr(optimised, inline(always))]
unsafe fn add_row<T: Real, Total: Real>(totals: *mut Total, values: *const T, len: usize) {
    for at in 0..len {
        // SAFETY: the caller's promise.
        unsafe { *totals.add(at) = *totals.add(at) + Total::of((*values.add(at)).wide()) };
    }
}

/// Adds into a table of `Total`.
pub struct Scatter<const INDICES: usize, Total>(PhantomData<Total>);

impl<const INDICES: usize, Total: Real> Body for Scatter<INDICES, Total> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(_: V::Isa, call: &Call) {
        let strides = *call.strides;
        let len = call.len;
        // SAFETY: this is such a lookup.
        if let Some(shift) = unsafe { Shift::of::<V::Real, Total, INDICES>(call, 0) } {
            // SAFETY: each stretch lies within its row and the table.
            return unsafe {
                shift.for_each_stretch::<V::Real, INDICES>(call, |row, at, cell, len| {
                    let totals: *mut Total = call.row::<Total>(0, row).byte_add(cell);
                    add_row(totals, call.row::<V::Real>(1, row).add(at), len)
                })
            };
        }
        if let Some(last) = dense_lookup::<V::Real, Total, INDICES>(&strides, 0) {
            // SAFETY: positions are below `len`, and indices are clamped.
            return unsafe {
                for_each_dense::<V::Real, Total>(call, last, |table, values, at, index| {
                    *table.add(index) = *table.add(index) + Total::of((*values.add(at)).wide())
                })
            };
        }
        let whole_rows: bool = strides.position == [size_of::<Total>(), size_of::<V::Real>(), 0, 0];
        for row in 0..call.rows {
            let table = call.row::<Total>(0, row);
            let values = call.row::<V::Real>(1, row);
            let indices = index_rows::<V::Real, INDICES>(call, row);
            if whole_rows {
                // SAFETY: the offset is clamped, and both rows have `len` elements.
                unsafe { add_row(table.byte_add(offset(indices, &strides, 0)), values, len) };
                continue;
            }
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
