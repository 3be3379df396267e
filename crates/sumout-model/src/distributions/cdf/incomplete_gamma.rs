//! The regularised incomplete gamma function, in logarithms.
//!
//! Up to 1 it is a series (DLMF 8.7.1). Beyond, the tail away from the mean is a quadrature of the
//! density of ln Y, which is log-concave. With the distance s from ln y, that density falls by
//!
//! ```text
//! |y - shape| s + y (exp(±s) - 1 ∓ s)
//! ```
//!
//! whose terms are never negative, so nothing cancels at any shape.

use super::quadrature::{Legendre, SMALL_STEP, reach, small_rise};
use super::tails::LogTails;
use crate::Value;

/// The next term is below 1 / 18!.
const SERIES_TERMS: u32 = 17;

/// The tails of Gamma(`shape`, 1) at `y`. Its logarithm comes separately, since the caller may know
/// it where `y` underflows.
pub fn incomplete_gamma(shape: Value, y: Value, ln_y: Value) -> LogTails {
    let is_small: Value = y.le(1.0);
    let tail: Value = is_small.select(series(shape, y, ln_y), outer_tail(shape, y, ln_y));
    let tail: Value = y.eq(f64::INFINITY).select(f64::NEG_INFINITY, tail);
    LogTails::from_below(tail).mirrored_if(!is_small & y.gt(shape))
}

/// The lower tail. At a tiny shape it is nearly 1, and each term keeps its relative precision.
fn series(shape: Value, y: Value, ln_y: Value) -> Value {
    let mut sum: Value = 0.0.into();
    for n in (1..=SERIES_TERMS).rev() {
        let factorial: f64 = (1..=n).map(f64::from).product();
        sum = -y * (sum + (1.0 / factorial) / (shape + f64::from(n)));
    }
    let is_tiny: Value = shape.lt(SMALL_STEP).unlikely();
    let ln_factorial: Value =
        is_tiny.select(small_rise(0.0.into(), shape), (shape + 1.0).ln_gamma());
    shape * ln_y - ln_factorial + (shape * sum).ln_1p()
}

/// The tail that does not hold the mean. Its slopes come from the same pass over the nodes.
fn outer_tail(shape: Value, y: Value, ln_y: Value) -> Value {
    let a: Value = shape.detach();
    let y: Value = y.detach();
    let direction: Value = y.gt(a).select(1.0, -1.0);
    let gap: Value = (y - a).abs();
    let fall = |s: Value| gap * s + y * (direction * s).exp_excess();
    let length: Value = reach(fall, gap, y);

    let Legendre { dim, nodes, weights } = Legendre::for_tails();
    let density: Value = (-fall(length * nodes)).exp();
    let total: Value = (density * weights).sum(dim);
    let mean_distance: Value = length * (density * (weights * nodes)).sum(dim) / total;
    let integral: Value = total * length;

    let ln_ratio: Value = y.ln_ratio(ln_y.detach(), a);
    let at_y: Value = a * ln_ratio - (y - a) - a.ln_gamma_rest();
    let in_shape: Value = ln_ratio - a.digamma_rest() + direction * mean_distance;
    (at_y + integral.ln()).with_slope(shape, in_shape).with_slope(ln_y, -direction / integral)
}
