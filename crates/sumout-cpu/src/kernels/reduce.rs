//! Reductions. `Down` combines several rows into one, and `Along` each row into one number.

use std::marker::PhantomData;

use sumout_ir::{Binary, Reduction};
use sumout_ssa::elementary;

use super::call::{Body, Call, Kernel, Row, kernel};
use super::elementwise::zero_where;
use crate::vector::{Real, Vector};

/// Independent totals, which hide the latency of an addition.
const ACCUMULATORS: usize = 4;

/// Rows are summed this many at a time, which keeps the rounding of a long sum small.
pub const BLOCK: usize = 256;

/// What a reduction combines.
#[derive(Clone, Copy, Debug)]
pub enum Terms {
    Elements(Reduction),
    Products(Binary),
}

/// How a reduction adds one term to its total.
pub trait Fold {
    const ARITY: usize;
    const REDUCTION: Reduction = Reduction::Sum;
    /// A quicker fold that is tried first. It gives the same bits unless its result is NaN.
    type FastPath: Fold;
    const HAS_FAST_PATH: bool = false;

    fn step<V: Vector>(total: V, a: V, b: V) -> V;

    #[cfg_attr(optimised, inline(always))]
    fn merge<V: Vector>(a: V, b: V) -> V {
        if Self::REDUCTION == Reduction::Sum { a + b } else { elementary::max(a, b) }
    }
}

struct Sum;
struct Max;
pub struct Dot;
pub struct DotOrZero;

impl Fold for Sum {
    const ARITY: usize = 1;
    type FastPath = Self;

    #[cfg_attr(optimised, inline(always))]
    fn step<V: Vector>(total: V, a: V, _: V) -> V {
        total + a
    }
}

impl Fold for Max {
    const ARITY: usize = 1;
    const REDUCTION: Reduction = Reduction::Max;
    type FastPath = Self;

    #[cfg_attr(optimised, inline(always))]
    fn step<V: Vector>(total: V, a: V, _: V) -> V {
        elementary::max(total, a)
    }
}

impl Fold for Dot {
    const ARITY: usize = 2;
    type FastPath = Self;

    #[cfg_attr(optimised, inline(always))]
    fn step<V: Vector>(total: V, a: V, b: V) -> V {
        a.mul_add(b, total)
    }
}

impl Fold for DotOrZero {
    const ARITY: usize = 2;
    type FastPath = Dot;
    const HAS_FAST_PATH: bool = true;

    #[cfg_attr(optimised, inline(always))]
    fn step<V: Vector>(total: V, a: V, b: V) -> V {
        zero_where(b, a).mul_add(zero_where(a, b), total)
    }
}

/// # Safety
/// The call must have this row of the fold's arguments.
#[cfg_attr(optimised, inline(always))]
unsafe fn arguments<V: Vector, F: Fold>(
    isa: V::Isa,
    call: &Call,
    row: usize,
    scalars: u8,
) -> (Row<V>, Row<V>) {
    // SAFETY: the caller's promise.
    unsafe {
        (Row::new(isa, call, 0, row, scalars), Row::new(isa, call, F::ARITY - 1, row, scalars))
    }
}

/// Where a sum down the rows goes: in the output, added to it, or added to f64 partial results.
pub const AS_OUTPUT: u8 = 0;
pub const ONTO_OUTPUT: u8 = 1;
pub const ONTO_PARTIALS: u8 = 2;

struct Down<F, const SCALARS: u8, const DESTINATION: u8>(PhantomData<F>);

impl<F: Fold, const SCALARS: u8, const DESTINATION: u8> Down<F, SCALARS, DESTINATION> {
    /// # Safety
    /// `N` vectors from `at` must start below the call's length.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn fold<V: Vector, G: Fold, const N: usize>(
        isa: V::Isa,
        call: &Call,
        at: usize,
    ) -> [V; N] {
        let identity = [V::splat(isa, Real::of(G::REDUCTION.identity())); N];
        let mut totals = identity;
        let mut first = 0;
        while first < call.rows {
            let mut block = identity;
            for row in first..call.rows.min(first + BLOCK) {
                // SAFETY: the caller's promise.
                unsafe {
                    let (a, b) = arguments::<V, G>(isa, call, row, SCALARS);
                    for (accumulator, total) in block.iter_mut().enumerate() {
                        *total = G::step(
                            *total,
                            a.get(at + accumulator * V::WIDTH),
                            b.get(at + accumulator * V::WIDTH),
                        );
                    }
                }
            }
            for (total, part) in totals.iter_mut().zip(block) {
                *total = if first == 0 { part } else { G::merge(*total, part) };
            }
            first += BLOCK;
        }
        totals
    }

    /// # Safety
    /// As for [`Self::fold`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn columns<V: Vector, const N: usize>(isa: V::Isa, call: &Call, at: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut totals = Self::fold::<V, F::FastPath, N>(isa, call, at);
            if F::HAS_FAST_PATH {
                let mut all = totals[0];
                for &total in &totals[1..] {
                    all = all + total;
                }
                if all.sum().wide().is_nan() {
                    totals = Self::fold::<V, F, N>(isa, call, at);
                }
            }
            for (accumulator, mut total) in totals.into_iter().enumerate() {
                let mut position = at + accumulator * V::WIDTH;
                if DESTINATION == ONTO_PARTIALS {
                    let cells = call.row::<f64>(0, 0);
                    let len = call.len;
                    if F::REDUCTION == Reduction::Sum && position + V::WIDTH <= len {
                        total.for_each_lane(|lane| {
                            *cells.add(position) += lane.wide();
                            position += 1;
                        });
                        continue;
                    }
                    total.for_each_lane(|lane| {
                        if position < len {
                            let cell = cells.add(position);
                            *cell = F::REDUCTION.combiner().apply(*cell, lane.wide());
                        }
                        position += 1;
                    });
                    continue;
                }
                let out = call.row::<V::Real>(0, 0).add(position);
                if DESTINATION == ONTO_OUTPUT {
                    total = F::merge(V::load(isa, out), total);
                }
                total.store(out);
            }
        }
    }
}

impl<F: Fold, const SCALARS: u8, const DESTINATION: u8> Body for Down<F, SCALARS, DESTINATION> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let mut at = 0;
        while at + (ACCUMULATORS - 1) * V::WIDTH < call.len {
            // SAFETY: the loop's condition.
            unsafe { Self::columns::<V, ACCUMULATORS>(isa, call, at) };
            at += ACCUMULATORS * V::WIDTH;
        }
        while at < call.len {
            // SAFETY: the loop's condition.
            unsafe { Self::columns::<V, 1>(isa, call, at) };
            at += V::WIDTH;
        }
    }
}

/// True in the first `count` lanes.
#[cfg_attr(optimised, inline(always))]
pub fn first_lanes<V: Vector>(isa: V::Isa, count: usize) -> V::Mask {
    let limit = V::splat(isa, Real::of_integer(count as i32));
    let mut numbers = limit;
    let mut next = 0;
    numbers.for_each_lane(|lane| {
        *lane = Real::of_integer(next);
        next += 1;
    });
    numbers.less(limit)
}

/// With `TRIPLE`, the first factor is itself the product of two arguments.
struct Along<F, const TRIPLE: bool>(PhantomData<F>);

/// # Safety
/// As for [`Row::get`].
#[cfg_attr(optimised, inline(always))]
unsafe fn step_at<V: Vector, F: Fold, const TRIPLE: bool>(
    total: V,
    [a, b, c]: [Row<V>; 3],
    at: usize,
) -> V {
    // SAFETY: the caller's promise.
    let a = unsafe { a.get(at) };
    // SAFETY: as above.
    let b = unsafe { b.get(at) };
    // SAFETY: as above.
    let c = unsafe { c.get(at) };
    match (TRIPLE, F::HAS_FAST_PATH) {
        (false, _) => F::step(total, a, b),
        (true, false) => F::step(total, a * b, c),
        (true, true) => F::step(total, zero_where(a, zero_where(b, a * b)), c),
    }
}

/// # Safety
/// The call must have this row.
#[cfg_attr(optimised, inline(always))]
unsafe fn fold_row<V: Vector, F: Fold, const TRIPLE: bool>(
    isa: V::Isa,
    call: &Call,
    row: usize,
) -> f64 {
    let mut totals = [V::splat(isa, Real::of(F::REDUCTION.identity())); ACCUMULATORS];
    let mut at = 0;
    // SAFETY: each vector starts below the call's length.
    unsafe {
        let (a, b) = arguments::<V, F>(isa, call, row, 0);
        let rows = [a, b, if TRIPLE { Row::new(isa, call, 2, row, 0) } else { b }];
        while at + ACCUMULATORS * V::WIDTH <= call.len {
            for total in &mut totals {
                *total = step_at::<V, F, TRIPLE>(*total, rows, at);
                at += V::WIDTH;
            }
        }
        while at + V::WIDTH <= call.len {
            totals[0] = step_at::<V, F, TRIPLE>(totals[0], rows, at);
            at += V::WIDTH;
        }
        if at < call.len {
            let inside = first_lanes::<V>(isa, call.len - at);
            totals[1] = V::select(inside, step_at::<V, F, TRIPLE>(totals[1], rows, at), totals[1]);
        }
    }
    let mut total = F::merge(F::merge(totals[0], totals[1]), F::merge(totals[2], totals[3]));
    match F::REDUCTION {
        Reduction::Sum => total.sum().wide(),
        Reduction::Max => {
            let mut top = f64::NEG_INFINITY;
            total.for_each_lane(|lane| top = Binary::Max.apply(top, lane.wide()));
            top
        }
    }
}

impl<F: Fold, const TRIPLE: bool> Body for Along<F, TRIPLE> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        for row in 0..call.rows {
            // SAFETY: the row exists, and its output is one f64 of this chunk's own.
            unsafe {
                let mut total = fold_row::<V, F::FastPath, TRIPLE>(isa, call, row);
                if F::HAS_FAST_PATH && total.is_nan() {
                    total = fold_row::<V, F, TRIPLE>(isa, call, row);
                }
                let out = call.row::<f64>(0, row);
                *out = if F::REDUCTION == Reduction::Sum {
                    *out + total
                } else {
                    Binary::Max.apply(*out, total)
                };
            }
        }
    }
}

pub fn down<V: Vector>(terms: Terms, destination: u8, scalars: u8) -> Kernel {
    fn with<V: Vector, F: Fold, const SCALARS: u8>(destination: u8) -> Kernel {
        match destination {
            AS_OUTPUT => kernel::<V, Down<F, SCALARS, AS_OUTPUT>>,
            ONTO_OUTPUT => kernel::<V, Down<F, SCALARS, ONTO_OUTPUT>>,
            _ => kernel::<V, Down<F, SCALARS, ONTO_PARTIALS>>,
        }
    }
    let choose = match (terms, scalars) {
        (Terms::Elements(Reduction::Sum), _) => with::<V, Sum, 0>,
        (Terms::Elements(Reduction::Max), _) => with::<V, Max, 0>,
        (Terms::Products(Binary::MulOrZero), 0) => with::<V, DotOrZero, 0>,
        (Terms::Products(Binary::MulOrZero), 1) => with::<V, DotOrZero, 1>,
        (Terms::Products(Binary::MulOrZero), _) => with::<V, DotOrZero, 2>,
        (Terms::Products(_), 0) => with::<V, Dot, 0>,
        (Terms::Products(_), 1) => with::<V, Dot, 1>,
        (Terms::Products(_), _) => with::<V, Dot, 2>,
    };
    choose(destination)
}

pub fn along<V: Vector>(terms: Terms) -> Kernel {
    match terms {
        Terms::Elements(Reduction::Sum) => kernel::<V, Along<Sum, false>>,
        Terms::Elements(Reduction::Max) => kernel::<V, Along<Max, false>>,
        Terms::Products(Binary::MulOrZero) => kernel::<V, Along<DotOrZero, false>>,
        Terms::Products(_) => kernel::<V, Along<Dot, false>>,
    }
}

pub fn along_triple<V: Vector>() -> Kernel {
    kernel::<V, Along<DotOrZero, true>>
}
