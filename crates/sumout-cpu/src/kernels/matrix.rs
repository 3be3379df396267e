//! One block of a matrix product. The right factor is packed into panels as wide as two registers,
//! and a few rows of the left one are broadcast against each panel.
//!
//! Rows and terms that are all zero are left out, as padded sequences and masks have many. That
//! changes no bit, and neither does the division into blocks.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::{Simd, WithSimd};
use sumout_plan::{PRODUCT_BLOCK, PRODUCT_ROWS};

use super::block::any_nan;
use super::call::prefetch;
use super::quads::transpose;
use super::reduce::{Dot, DotOrZero, Fold};
use super::shape::{LONGEST_BLOCK, OUT, Panel, RIGHT, Shape};
use crate::register_pair::RegisterPair;
use crate::vector::{Isa, Real, Vector};

/// Part of one of a batch of products.
pub struct Part<'a> {
    pub shape: &'a Shape<'a>,
    /// The start of the result and of each factor.
    pub at: [*mut u8; 3],
    /// Empty to pack the panels into `kept` and do no more.
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// All the right factor's panels, if they are kept between calls.
    pub kept: Option<*mut u8>,
    pub scratch: *mut u8,
    /// Whether the product is taken from the result, and does not replace it.
    pub subtracts: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixKernel {
    /// The columns of a panel.
    pub width: usize,
    pub run: unsafe fn(&Part),
}

struct Invocation<'a, V>(&'a Part<'a>, PhantomData<V>);

impl<V: Vector> WithSimd for Invocation<'_, V> {
    type Output = ();

    #[cfg_attr(optimised, inline(always))]
    fn with_simd<S: Simd>(self, _: S) {
        // SAFETY: only `entry` makes an invocation, under the same promises.
        unsafe { run::<RegisterPair<V>>(V::Isa::assume(), self.0) }
    }
}

/// # Safety
/// The part must lie inside its operands, no other thread may use its cells of the result or its
/// scratch, and those must have the room that the planner gives a product.
unsafe fn entry<V: Vector>(part: &Part) {
    // SAFETY: kernels are handed out only by an `InstructionSet`, which was detected.
    unsafe { V::Isa::assume() }.vectorize(Invocation::<V>(part, PhantomData));
}

pub fn choose<V: Vector>() -> MatrixKernel {
    MatrixKernel { width: 2 * V::WIDTH, run: entry::<V> }
}

/// # Safety
/// `len` elements must be readable from `start` at `stride`.
#[cfg_attr(optimised, inline(always))]
unsafe fn is_zero<T: Real>(start: *const T, stride: usize, len: usize) -> bool {
    // SAFETY: the caller's promise.
    let is_zero = |at: usize| unsafe { *start.add(at) } == T::of(0.0);
    match stride {
        1 => {
            len == 0
                || (is_zero(0)
                    && (0..len).step_by(64).all(|first| {
                        (first..len.min(first + 64)).fold(true, |all, at| all & is_zero(at))
                    }))
        }
        _ => (0..len).all(|at| is_zero(at * stride)),
    }
}

/// Copies a panel's `terms` to `to`, and returns NaN in each lane that has something not finite.
///
/// # Safety
/// The panel and the terms must lie in the right factor, and `to` have room for them.
#[cfg_attr(optimised, inline(always))]
unsafe fn pack<V: Vector>(
    isa: V::Isa,
    part: &Part,
    panel: Panel,
    terms: &[[usize; 2]],
    to: *mut V::Real,
) -> V {
    let zero = V::splat(isa, Real::of(0.0));
    let stride = part.shape.column_strides[RIGHT];
    let from = part.at[RIGHT].cast::<V::Real>().wrapping_add(panel.offsets[RIGHT]);
    // SAFETY: the caller's promise.
    unsafe {
        if stride == 1 && panel.len == V::WIDTH {
            for (at, term) in terms.iter().enumerate() {
                V::load(isa, from.add(term[1])).store(to.add(at * V::WIDTH));
            }
        } else {
            if panel.len < V::WIDTH {
                for at in 0..terms.len() {
                    zero.store(to.add(at * V::WIDTH));
                }
            }
            let mut done: usize = 0;
            for run in terms.chunk_by(|term, next| next[1] == term[1] + 1) {
                let column = |lane: usize| from.add(lane * stride + run[0][1]).cast_const();
                transpose(panel.len, run.len(), column, |at| to.add((done + at) * V::WIDTH));
                done += run.len();
            }
        }
        let mut non_finite = zero;
        if !part.shape.zero_wins {
            for at in 0..terms.len() {
                non_finite = non_finite + V::load(isa, to.add(at * V::WIDTH)) * zero;
            }
        }
        non_finite
    }
}

/// # Safety
/// Each of `rows` must have `terms` numbers at `stride`, and `packed` as many vectors.
#[cfg_attr(optimised, inline(always))]
pub unsafe fn fold<V: Vector, F: Fold, const ROWS: usize>(
    isa: V::Isa,
    rows: [*const V::Real; ROWS],
    stride: usize,
    packed: *const V::Real,
    terms: usize,
) -> [V; ROWS] {
    let mut totals = [V::splat(isa, Real::of(0.0)); ROWS];
    for term in 0..terms {
        // SAFETY: the caller's promise.
        unsafe {
            let right = V::load(isa, packed.add(term * V::WIDTH));
            for row in 0..ROWS {
                totals[row] =
                    F::step(totals[row], V::splat(isa, *rows[row].add(term * stride)), right);
            }
        }
    }
    totals
}

/// Sets `len` cells from `out` to the lanes of `value`, or adds those to them.
///
/// # Safety
/// The cells must be this thread's to write.
#[cfg_attr(optimised, inline(always))]
unsafe fn put<V: Vector>(out: *mut V::Real, stride: usize, len: usize, mut value: V, adds: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        if stride == 1 && len == V::WIDTH {
            let sum = if adds { V::load(value.isa(), out) + value } else { value };
            return sum.store(out);
        }
        let mut at = 0;
        value.for_each_lane(|lane| {
            if at < len {
                *out.add(at * stride) = if adds { *out.add(at * stride) + *lane } else { *lane };
            }
            at += 1;
        });
    }
}

/// The panels of one block of terms.
struct Packed<'a, T> {
    panels: &'a [Panel],
    start: *const T,
    stride: usize,
    terms: &'a [[usize; 2]],
    /// Whether earlier terms have written the result.
    adds: bool,
}

/// # Safety
/// As for [`entry`]. `rows` holds from 1 to `ROWS` offsets in the result and in the left factor.
#[cfg_attr(optimised, inline(always))]
unsafe fn multiply<V: Vector, const ROWS: usize>(
    isa: V::Isa,
    part: &Part,
    rows: &[[usize; 2]],
    packed: &Packed<V::Real>,
) {
    let shape = part.shape;
    let [out, left, _] = part.at.map(|at| at.cast::<V::Real>());
    let terms = packed.terms;
    let mut starts: [*const V::Real; ROWS] =
        std::array::from_fn(|row| left.wrapping_add(rows[row.min(rows.len() - 1)][1]).cast_const());
    // SAFETY: the caller's promise.
    unsafe {
        let stride = if shape.reads_left_in_place {
            starts = starts.map(|start| start.add(terms[0][0]));
            1
        } else {
            let copy = part.scratch.cast::<V::Real>();
            let are_neighbours: bool =
                (0..ROWS).all(|row| starts[row] == starts[0].wrapping_add(row));
            for (at, term) in terms.iter().enumerate() {
                if are_neighbours {
                    copy.add(at * ROWS).copy_from_nonoverlapping(starts[0].add(term[0]), ROWS);
                    continue;
                }
                for (row, start) in starts.iter().enumerate() {
                    *copy.add(at * ROWS + row) = *start.add(term[0]);
                }
            }
            starts = std::array::from_fn(|row| copy.add(row).cast_const());
            ROWS
        };
        for (at, panel) in packed.panels.iter().enumerate() {
            let right = packed.start.add(at * packed.stride);
            // The result's cells then arrive while the sums are taken.
            for row in rows {
                prefetch(out.add(row[0] + panel.offsets[OUT]));
            }
            let mut totals = fold::<V, Dot, ROWS>(isa, starts, stride, right, terms.len());
            if shape.zero_wins && any_nan(&totals) {
                for row in 0..ROWS {
                    totals[row] =
                        fold::<V, DotOrZero, 1>(isa, [starts[row]], stride, right, terms.len())[0];
                }
            }
            if part.subtracts {
                totals = totals.map(V::neg);
            }
            for (row, total) in rows.iter().zip(totals) {
                put(
                    out.add(row[0] + panel.offsets[OUT]),
                    shape.column_strides[OUT],
                    panel.len,
                    total,
                    packed.adds,
                );
            }
        }
    }
}

/// # Safety
/// As for [`entry`].
#[cfg_attr(optimised, inline(always))]
unsafe fn run<V: Vector>(isa: V::Isa, part: &Part) {
    let shape = part.shape;
    let [out, left, right] = part.at.map(|at| at.cast::<V::Real>());
    let zero = V::splat(isa, Real::of(0.0));
    let mut panels = [Panel::default(); PRODUCT_BLOCK / 2];
    let mut rows = [[0; 2]; LONGEST_BLOCK];
    let mut nonzero_rows = [[0; 2]; LONGEST_BLOCK];
    let mut terms = [[0; 2]; PRODUCT_BLOCK];
    let panels = shape.panels(part.panels.clone(), &mut panels);
    let rows = shape.rows(part.rows.clone(), &mut rows);
    // A kept panel has a vector for each term, and one more for what `pack` returned.
    let kept = part.kept.map(|kept| {
        kept.cast::<V::Real>().wrapping_add(part.panels.start * (shape.terms + 1) * V::WIDTH)
    });
    let kept_stride = (shape.terms + 1) * V::WIDTH;
    let mut first = 0;
    // SAFETY: the caller's promise.
    unsafe {
        loop {
            let mut terms = shape.terms_from(first, &mut terms);
            let end = first + terms.len();
            let mut non_finite = zero;
            // Drop each term that is zero throughout one factor.
            if shape.zero_wins && !shape.reads_left_in_place && kept.is_none() {
                let mut count = 0;
                for at in 0..terms.len() {
                    let [a, b] = terms[at];
                    let adds_nothing =
                        panels.iter().all(|panel| {
                            is_zero(
                                right.add(b + panel.offsets[RIGHT]),
                                shape.column_strides[RIGHT],
                                panel.len,
                            )
                        }) || rows.iter().all(|row| *left.add(a + row[1]) == Real::of(0.0));
                    terms[count] = [a, b];
                    count += usize::from(!adds_nothing);
                }
                terms = &mut terms[..count];
            }
            let start = match kept {
                Some(kept) => kept.add(first * V::WIDTH),
                None => part.scratch.cast::<V::Real>().add(PRODUCT_ROWS * PRODUCT_BLOCK),
            };
            let stride = if kept.is_some() { kept_stride } else { terms.len() * V::WIDTH };
            // Pack the panels, unless an earlier call has.
            for (at, &panel) in panels.iter().enumerate() {
                let own = kept.map(|kept| kept.add((at + 1) * kept_stride - V::WIDTH));
                let known = match own {
                    Some(own) if first > 0 || !rows.is_empty() => V::load(isa, own),
                    _ => zero,
                };
                let found = if own.is_none() || rows.is_empty() {
                    known + pack::<V>(isa, part, panel, terms, start.add(at * stride))
                } else {
                    known
                };
                if let Some(own) = own.filter(|_| rows.is_empty()) {
                    found.store(own);
                }
                non_finite = non_finite + found;
            }

            // A row of zeros adds nothing, unless it meets an infinity or a NaN.
            let may_skip = shape.reads_left_in_place && !non_finite.sum().is_nan();
            let mut count = 0;
            for &row in &*rows {
                if !(terms.is_empty()
                    || (may_skip && is_zero(left.add(row[1] + terms[0][0]), 1, terms.len())))
                {
                    nonzero_rows[count] = row;
                    count += 1;
                } else if first == 0 && !part.subtracts {
                    for panel in &*panels {
                        put(
                            out.add(row[0] + panel.offsets[OUT]),
                            shape.column_strides[OUT],
                            panel.len,
                            zero,
                            false,
                        );
                    }
                }
            }
            let packed = Packed {
                panels,
                start: start.cast_const(),
                stride,
                terms,
                adds: first > 0 || part.subtracts,
            };
            for rows in nonzero_rows[..count].chunks(PRODUCT_ROWS) {
                match rows.len() {
                    1 | 2 => multiply::<V, 2>(isa, part, rows, &packed),
                    3 | 4 => multiply::<V, 4>(isa, part, rows, &packed),
                    _ => multiply::<V, PRODUCT_ROWS>(isa, part, rows, &packed),
                }
            }
            first = end;
            if first >= shape.terms {
                return;
            }
        }
    }
}
