//! Contractions in which each factor has a dimension that the other lacks. They keep a block of
//! totals in registers, so that each vector that is loaded serves several of them.

use std::marker::PhantomData;

use sumout_ir::Binary;

use super::call::{Body, Call, Kernel, kernel, prefetch};
use super::reduce::{BLOCK, Dot, DotOrZero, Fold, first_lanes};
use crate::vector::{Real, Vector};

#[cfg_attr(optimised, inline(always))]
pub fn any_nan<V: Vector>(totals: &[V]) -> bool {
    let mut all = totals[0];
    for &total in &totals[1..] {
        all = all + total;
    }
    all.sum().is_nan()
}

/// Sums over the rows. The first factor varies along the tile, and the second along the right side.
struct Down<F>(PhantomData<F>);

impl<F: Fold> Down<F> {
    /// # Safety
    /// The vector at `at` must start below the call's length, and `N` columns from `right` exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn fold<V: Vector, G: Fold, const N: usize>(
        isa: V::Isa,
        call: &Call,
        at: usize,
        right: usize,
    ) -> [V; N] {
        let zeros = [V::splat(isa, Real::of(0.0)); N];
        let mut totals = zeros;
        let mut first = 0;
        let column_stride = call.strides.sides[1][2];
        while first < call.rows {
            let mut block = zeros;
            for row in first..call.rows.min(first + BLOCK) {
                // The processor cannot follow this many rows by itself.
                prefetch(call.row::<V::Real>(1, row).wrapping_add(at + 2 * V::WIDTH));
                // SAFETY: the caller's promise.
                unsafe {
                    let a = V::load(isa, call.row::<V::Real>(1, row).add(at));
                    let b = call.cell::<V::Real>(2, row, [0, right]);
                    for (column, total) in block.iter_mut().enumerate() {
                        *total =
                            G::step(*total, a, V::splat(isa, *b.byte_add(column * column_stride)));
                    }
                }
            }
            for (total, part) in totals.iter_mut().zip(block) {
                *total = *total + part;
            }
            first += BLOCK;
        }
        totals
    }

    /// # Safety
    /// `N` columns from `right` must exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn columns<V: Vector, const N: usize>(isa: V::Isa, call: &Call, right: usize) {
        let mut at = 0;
        while at < call.len {
            // SAFETY: the caller's promise, and the loop's condition.
            unsafe {
                let mut totals = Self::fold::<V, F::FastPath, N>(isa, call, at, right);
                if F::HAS_FAST_PATH && any_nan(&totals) {
                    totals = Self::fold::<V, F, N>(isa, call, at, right);
                }
                for (column, total) in totals.into_iter().enumerate() {
                    total.store(call.cell::<V::Real>(0, 0, [0, right + column]).add(at));
                }
            }
            at += V::WIDTH;
        }
    }
}

impl<F: Fold> Body for Down<F> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let mut right: usize = 0;
        // SAFETY: the columns are below the call's count.
        unsafe {
            while right < call.sides[1] {
                // Six columns fill the registers; eight do better as two fours.
                let columns: usize = match call.sides[1] - right {
                    1..4 => 1,
                    4 | 5 | 8 | 9 => 4,
                    _ => 6,
                };
                match columns {
                    1 => Self::columns::<V, 1>(isa, call, right),
                    4 => Self::columns::<V, 4>(isa, call, right),
                    _ => Self::columns::<V, 6>(isa, call, right),
                }
                right += columns;
            }
        }
    }
}

/// Sums over the tile and the rows, into an f64 partial result for each pair of sides.
struct Along<F>(PhantomData<F>);

impl<F: Fold> Along<F> {
    /// # Safety
    /// The rows, and `M` × `N` cells from `corner`, must exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn fold<V: Vector, G: Fold, const M: usize, const N: usize>(
        isa: V::Isa,
        call: &Call,
        rows: (usize, usize),
        corner: [usize; 2],
    ) -> [[V; N]; M] {
        let zero = V::splat(isa, Real::of(0.0));
        let mut totals = [[zero; N]; M];
        let whole = call.len / V::WIDTH * V::WIDTH;
        let left_stride = call.strides.sides[0][1];
        let right_stride = call.strides.sides[1][2];
        for row in rows.0..rows.1 {
            let a = call.cell::<V::Real>(1, row, corner);
            let b = call.cell::<V::Real>(2, row, corner);
            macro_rules! take {
                ($at:expr, |$vector:ident| $cleaned:expr) => {
                    let load = |start: *mut V::Real, bytes: usize| {
                        // SAFETY: the caller's promise; the vectors start below the call's length.
                        let $vector = unsafe { V::load(isa, start.byte_add(bytes).add($at)) };
                        $cleaned
                    };
                    let mut lefts = [zero; M];
                    for (left, factor) in lefts.iter_mut().enumerate() {
                        prefetch(a.wrapping_byte_add((left + M) * left_stride).wrapping_add($at));
                        *factor = load(a, left * left_stride);
                    }
                    for right in 0..N {
                        let factor = load(b, right * right_stride);
                        for left in 0..M {
                            totals[left][right] = G::step(totals[left][right], lefts[left], factor);
                        }
                    }
                };
            }
            let mut at = 0;
            while at < whole {
                take!(at, |vector| vector);
                at += V::WIDTH;
            }
            if whole < call.len {
                let inside = first_lanes::<V>(isa, call.len - whole);
                take!(whole, |vector| V::select(inside, vector, zero));
            }
        }
        totals
    }

    /// # Safety
    /// `M` × `N` cells from `corner` must exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn cells<V: Vector, const M: usize, const N: usize>(
        isa: V::Isa,
        call: &Call,
        corner: [usize; 2],
    ) {
        const ROWS: usize = 16;
        for first in (0..call.rows).step_by(ROWS) {
            let rows = (first, call.rows.min(first + ROWS));
            // SAFETY: the caller's promise; the partial results are this chunk's own.
            unsafe {
                let mut totals = Self::fold::<V, F::FastPath, M, N>(isa, call, rows, corner);
                if F::HAS_FAST_PATH && any_nan(totals.as_flattened()) {
                    totals = Self::fold::<V, F, M, N>(isa, call, rows, corner);
                }
                for (left, totals) in totals.into_iter().enumerate() {
                    for (right, total) in totals.into_iter().enumerate() {
                        *call.cell::<f64>(0, 0, [corner[0] + left, corner[1] + right]) +=
                            total.sum().wide();
                    }
                }
            }
        }
    }

    /// Takes the left side `M` positions at a time, and what is left of it in twos and ones.
    ///
    /// # Safety
    /// `N` positions of the right side from `right` must exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn band<V: Vector, const M: usize, const N: usize>(
        isa: V::Isa,
        call: &Call,
        right: usize,
    ) {
        let mut left: usize = 0;
        // SAFETY: the caller's promise, and the left positions are below the call's count.
        unsafe {
            while left < call.sides[0] {
                let count: usize = match call.sides[0] - left {
                    1 => 1,
                    rest if rest < M || (M == 3 && rest == 4) => 2,
                    _ => M,
                };
                match count {
                    1 => Self::cells::<V, 1, N>(isa, call, [left, right]),
                    2 => Self::cells::<V, 2, N>(isa, call, [left, right]),
                    _ => Self::cells::<V, M, N>(isa, call, [left, right]),
                }
                left += count;
            }
        }
    }
}

impl<F: Fold> Body for Along<F> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        // The wider side of a block stays in the first-level cache while the other streams past.
        let mut right: usize = 0;
        // SAFETY: the positions are below the call's count.
        unsafe {
            while right < call.sides[1] {
                let rest: usize = call.sides[1] - right;
                let count: usize = if rest == 5 { 5 } else { rest.div_ceil(rest.div_ceil(4)) };
                match count {
                    1 => Self::band::<V, 4, 1>(isa, call, right),
                    2 => Self::band::<V, 4, 2>(isa, call, right),
                    3 => Self::band::<V, 3, 3>(isa, call, right),
                    4 => Self::band::<V, 3, 4>(isa, call, right),
                    _ => Self::band::<V, 2, 5>(isa, call, right),
                }
                right += count;
            }
        }
    }
}

pub fn down<V: Vector>(product: Binary) -> Kernel {
    if product == Binary::MulOrZero { kernel::<V, Down<DotOrZero>> } else { kernel::<V, Down<Dot>> }
}

pub fn along<V: Vector>(product: Binary) -> Kernel {
    if product == Binary::MulOrZero {
        kernel::<V, Along<DotOrZero>>
    } else {
        kernel::<V, Along<Dot>>
    }
}
