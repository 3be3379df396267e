//! The regularised incomplete beta function, in logarithms.
//!
//! Near either end it is a series (DLMF 8.17.7). Elsewhere, the tail away from the mean is a
//! quadrature of the density of logit X, which is log-concave. With y = 1 - x and the distance s
//! below logit x, that density falls by
//!
//! ```text
//! (a y - b x) s + (a + b) ln(y exp(x s) + x exp(-y s))
//! ```
//!
//! whose terms are never negative. An upper tail is the lower one of 1 - X.

use super::quadrature::{Legendre, SMALL_STEP, reach, small_rise};
use super::tails::LogTails;
use crate::Value;
use crate::distributions::probability::Probability;

/// At worst, each term is half the one before.
const SERIES_TERMS: u32 = 42;

/// What belongs to one end of the interval: a and x, or b and y.
#[derive(Clone, Copy)]
struct End {
    shape: Value,
    distance: Probability,
}

impl End {
    fn or_where(self, condition: Value, other: Self) -> Self {
        let value: Value = condition.select(other.distance.value, self.distance.value);
        let ln: Value = condition.select(other.distance.ln, self.distance.ln);
        Self {
            shape: condition.select(other.shape, self.shape),
            distance: Probability { value, ln },
        }
    }

    /// Whether the series from this end converges fast, and without cancelling.
    fn is_near(self, other: Self) -> Value {
        (self.distance.value * other.shape.maximum(2.0)).le(1.0)
    }

    /// a y - b x, which is positive if the mean lies further from this end.
    fn gap(self, other: Self) -> Value {
        (self.shape * other.distance.value - other.shape * self.distance.value).detach()
    }

    /// The logarithm of the ratio of the distance to its mean, with no gradient.
    fn ln_ratio(self, other: Self, gap: Value) -> Value {
        let excess: Value = -gap / self.shape;
        let far: Value = self.distance.ln + (other.shape / self.shape).ln_1p();
        excess.abs().lt(0.5).select(excess.ln_1p(), far).detach()
    }

    /// ln(xᵃ / (a B(a, b))), from the `kernel`. At a tiny a, it keeps its relative precision.
    fn first_term(self, other: Self, kernel: Value) -> Value {
        let a: Value = self.shape;
        let b: Value = other.shape;
        let ordinary: Value = kernel - b * other.distance.ln - a.ln();
        let of_gammas: Value = small_rise(b, a) - (a / b).ln_1p() - small_rise(0.0.into(), a);
        a.lt(SMALL_STEP).unlikely().select(a * self.distance.ln + of_gammas, ordinary)
    }
}

/// The tails of Beta(`a`, `b`) at `x`, where `y` is 1 - `x`.
pub fn incomplete_beta(a: Value, b: Value, [x, y]: [Probability; 2]) -> LogTails {
    let left = End { shape: a, distance: x };
    let right = End { shape: b, distance: y };
    let kernel: Value = log_kernel(left, right);
    let is_near_an_end: Value = left.is_near(right) | right.is_near(left);
    let is_upper: Value = is_near_an_end.select(!left.is_near(right), left.gap(right).lt(0.0));
    let own: End = left.or_where(is_upper, right);
    let other: End = right.or_where(is_upper, left);

    let first_term: Value =
        is_upper.select(right.first_term(left, kernel), left.first_term(right, kernel));
    let by_series: Value = first_term + log_series(own, other);
    let tail: Value = is_near_an_end.select(by_series, kernel + log_integral(own, other));
    LogTails::from_below(tail).mirrored_if(is_upper)
}

/// ln(xᵃ yᵇ / B(a, b)), the log density of logit X. It is written in ratios that are near 1, and
/// its slopes are given outright, since at large shapes those of its terms would cancel.
fn log_kernel(left: End, right: End) -> Value {
    let gap: Value = left.gap(right);
    let total: Value = (left.shape + right.shape).detach();
    let mut kernel: Value = total.ln_gamma_rest();
    for (own, ln_ratio) in [(left, left.ln_ratio(right, gap)), (right, right.ln_ratio(left, -gap))]
    {
        let shape: Value = own.shape.detach();
        let slope: Value = ln_ratio + (total.digamma_rest() - shape.digamma_rest());
        kernel += (shape * ln_ratio - shape.ln_gamma_rest()).with_slope(own.shape, slope);
    }
    kernel.with_slope(left.distance.ln - right.distance.ln, gap)
}

/// The logarithm of the series for the tail at `own`, in units of its first term.
fn log_series(own: End, other: End) -> Value {
    let x: Value = own.distance.value;
    let scaled: Value = other.shape * x;
    let mut sum: Value = 0.0.into();
    for k in (1..=SERIES_TERMS).rev().map(f64::from) {
        sum = (x - scaled * (1.0 / k)) * (sum + 1.0 / (own.shape + k));
    }
    (own.shape * sum).ln_1p()
}

/// The logarithm of the tail at `own`, in units of the kernel. Its slopes come from the same pass
/// over the nodes.
fn log_integral(own: End, other: End) -> Value {
    let x: Value = own.distance.value.detach();
    let y: Value = other.distance.value.detach();
    let shapes: Value = (own.shape + other.shape).detach();
    let gap: Value = own.gap(other);
    let bend = |s: Value| (y * (x * s).exp_excess() + x * (-y * s).exp_excess()).ln_1p();
    let fall = |s: Value| gap * s + shapes * bend(s);
    let length: Value = reach(fall, gap, shapes * x * y);

    let Legendre { dim, nodes, weights } = Legendre::for_tails();
    let distance: Value = length * nodes;
    let density: Value = (-fall(distance)).exp() * weights;
    let total: Value = density.sum(dim);
    let mean_distance: Value = length * (density * nodes).sum(dim) / total;
    let mean_bend: Value = (density * bend(distance)).sum(dim) / total;
    let integral: Value = total * length;
    integral
        .ln()
        .with_slope(own.shape, -y * mean_distance - mean_bend)
        .with_slope(other.shape, x * mean_distance - mean_bend)
        .with_slope(own.distance.ln - other.distance.ln, 1.0 / integral - gap)
}
