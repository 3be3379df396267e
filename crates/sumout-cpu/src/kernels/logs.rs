//! Sums of logarithms along rows. Moderate numbers are multiplied first, which saves most of the
//! logarithms.

use sumout_ssa::elementary;

use super::call::{Body, Call, Row};
use super::reduce::first_lanes;
use crate::vector::{Real, Vector};

const GROUP: usize = 8;
/// No product of a group within these bounds leaves the range of f32.
const MODERATE: [f64; 2] = [1e-4, 1e4];

/// The vector at `at`, with `filler` from `end` on.
///
/// # Safety
/// As for [`Row::get`].
#[cfg_attr(optimised, inline(always))]
unsafe fn padded<V: Vector>(row: Row<V>, at: usize, end: usize, filler: V) -> V {
    // SAFETY: the caller's promise.
    let vector = unsafe { row.get(at) };
    if at + V::WIDTH <= end {
        vector
    } else {
        V::select(first_lanes::<V>(filler.isa(), end - at), vector, filler)
    }
}

pub struct SumOfLogs;

impl Body for SumOfLogs {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<V: Vector>(isa: V::Isa, call: &Call) {
        let zero = V::splat(isa, Real::of(0.0));
        let one = V::splat(isa, Real::of(1.0));
        for row in 0..call.rows {
            let mut total = zero;
            let mut at = 0;
            // SAFETY: the row exists, each vector starts below its length, and the output is this
            // chunk's own.
            unsafe {
                let x = Row::<V>::new(isa, call, 0, row, 0);
                while at < call.len {
                    let end = call.len.min(at + GROUP * V::WIDTH);
                    let mut product = one;
                    let mut least = one;
                    let mut most = one;
                    let mut next = at;
                    while next < end {
                        let factor = padded(x, next, end, one);
                        product = product * factor;
                        least = least.lesser_or_other(factor);
                        most = most.greater_or_other(factor);
                        next += V::WIDTH;
                    }
                    let is_low = V::select(one.number(MODERATE[0]).less(least), zero, one);
                    let is_extreme = V::select(most.less(one.number(MODERATE[1])), is_low, one);
                    if is_extreme.sum().wide() == 0.0 {
                        total = total + elementary::log(product);
                        at = end;
                    }
                    while at < end {
                        total = total + elementary::log(padded(x, at, end, one));
                        at += V::WIDTH;
                    }
                }
                *call.row::<f64>(0, row) += total.sum().wide();
            }
        }
    }
}
