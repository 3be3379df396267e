//! Sums of products along the tile, for each position of two sides that one factor each has. The
//! right factor is turned into panels, so that a vector holds neighbouring cells of the result, and
//! no sum is taken across lanes.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use sumout_ir::Binary;
use sumout_plan::{LANES, PRODUCT_BLOCK, PRODUCT_ROWS};

use super::block::any_nan;
use super::call::{Body, Call, Kernel, kernel, prefetch};
use super::matrix::fold;
use super::quads::transpose;
use super::reduce::{Dot, DotOrZero, Fold};
use crate::register_pair::RegisterPair;
use crate::vector::{Real, Vector};

/// Some positions of one row of the tile, for some positions of the right side.
#[derive(Clone, Copy)]
struct Panel {
    row: usize,
    start: usize,
    terms: usize,
    right: usize,
    columns: usize,
}

struct Along<F>(PhantomData<F>);

impl<F: Fold> Along<F> {
    /// # Safety
    /// The panel must be `packed`, and `count` positions of the left side from `left` must exist.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn cells<V: Vector, const ROWS: usize>(
        isa: V::Isa,
        call: &Call,
        panel: Panel,
        packed: *const V::Real,
        [left, count]: [usize; 2],
    ) {
        let start_of = |left: usize| {
            call.cell::<V::Real>(1, panel.row, [left, 0]).wrapping_add(panel.start).cast_const()
        };
        // The processor cannot follow this many short rows by itself.
        for next in left + count..(left + 2 * count).min(call.sides[0]) {
            for at in (0..panel.terms).step_by(LANES) {
                prefetch(start_of(next).wrapping_add(at));
            }
        }
        let lefts: [_; ROWS] = std::array::from_fn(|row| start_of(left + row.min(count - 1)));
        // SAFETY: the caller's promise; the partial results are this chunk's own.
        unsafe {
            let mut totals: [V; ROWS] =
                fold::<V, F::FastPath, ROWS>(isa, lefts, 1, packed, panel.terms);
            if F::HAS_FAST_PATH && any_nan(&totals) {
                for row in 0..ROWS {
                    totals[row] = fold::<V, F, 1>(isa, [lefts[row]], 1, packed, panel.terms)[0];
                }
            }
            for (row, mut total) in totals.into_iter().enumerate().take(count) {
                let cells: *mut f64 = call.cell(0, 0, [left + row, panel.right]);
                let mut column: usize = 0;
                if panel.columns == V::WIDTH {
                    total.for_each_lane(|lane| {
                        *cells.add(column) += lane.wide();
                        column += 1;
                    });
                    continue;
                }
                total.for_each_lane(|lane| {
                    if column < panel.columns {
                        *cells.add(column) += lane.wide();
                    }
                    column += 1;
                });
            }
        }
    }

    /// # Safety
    /// The panel must exist, with at most a vector of columns and [`PRODUCT_BLOCK`] terms.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn panel<V: Vector>(isa: V::Isa, call: &Call, panel: Panel) {
        let mut room: MaybeUninit<[V; PRODUCT_BLOCK]> = MaybeUninit::uninit();
        let packed: *mut V::Real = room.as_mut_ptr().cast();
        // The last column fills the lanes beyond it.
        let from = |column: usize| {
            let right: usize = panel.right + column.min(panel.columns - 1);
            call.cell::<V::Real>(2, panel.row, [0, right]).wrapping_add(panel.start).cast_const()
        };
        // SAFETY: the caller's promise. The room holds a vector for each term.
        unsafe {
            transpose(V::WIDTH, panel.terms, from, |term| packed.add(term * V::WIDTH));
            let mut left: usize = 0;
            while left < call.sides[0] {
                let rest: usize = call.sides[0] - left;
                let count: usize = rest.div_ceil(rest.div_ceil(PRODUCT_ROWS));
                match count {
                    ..=4 => Self::cells::<V, 4>(isa, call, panel, packed, [left, count]),
                    5 => Self::cells::<V, 5>(isa, call, panel, packed, [left, count]),
                    _ => Self::cells::<V, PRODUCT_ROWS>(isa, call, panel, packed, [left, count]),
                }
                left += count;
            }
        }
    }
}

impl<F: Fold> Body for Along<F> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        for row in 0..call.rows {
            for start in (0..call.len).step_by(PRODUCT_BLOCK) {
                let terms: usize = PRODUCT_BLOCK.min(call.len - start);
                for right in (0..call.sides[1]).step_by(2 * V::WIDTH) {
                    let columns: usize = (2 * V::WIDTH).min(call.sides[1] - right);
                    let panel = Panel { row, start, terms, right, columns };
                    // SAFETY: the loops' bounds.
                    unsafe {
                        match columns > V::WIDTH {
                            true => Self::panel::<RegisterPair<V>>(isa, call, panel),
                            false => Self::panel::<V>(isa, call, panel),
                        }
                    }
                }
            }
        }
    }
}

/// The right side must be the innermost of the partial results.
pub fn along<V: Vector>(product: Binary) -> Kernel {
    match product {
        Binary::MulOrZero => kernel::<V, Along<DotOrZero>>,
        _ => kernel::<V, Along<Dot>>,
    }
}
