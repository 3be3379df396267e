//! Special functions, as compositions of basic operations, so that every device has them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, PI, TAU};
use std::panic::Location;

use sumout_ir::Compound;

use crate::Value;
use crate::tracer::on_behalf_of;

/// Horner's rule. `coefficients` start with the constant term.
pub(crate) fn polynomial(x: Value, coefficients: impl DoubleEndedIterator<Item = f64>) -> Value {
    coefficients
        .rev()
        .map(Value::from)
        .reduce(|sum, coefficient| sum * x + coefficient)
        .expect("there are coefficients")
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// Attributes what `body` does to the caller's line.
#[track_caller]
fn composed(body: impl FnOnce() -> Value) -> Value {
    on_behalf_of(None, Location::caller(), body)
}

impl Value {
    /// e^(x²) erfc(x), for x ≥ 0.
    pub(crate) fn erfcx(self) -> Value {
        self.map(|graph, x| graph.compound(Compound::Erfcx, x))
    }

    /// 1 - Φ(z) times e^(z²/2), for z ≥ 0.
    pub(crate) fn scaled_normal_tail(self) -> Value {
        0.5 * (self * FRAC_1_SQRT_2).erfcx()
    }

    /// 1 - Φ(z), for z ≥ 0.
    pub(crate) fn normal_tail(self) -> Value {
        let bell = (-0.5 * self.square()).exp();
        (self.scaled_normal_tail() * bell).detach().with_slope(self, bell * (-1.0 / TAU.sqrt()))
    }

    /// |x|, with a slope of 1 at 0, for a function that is smooth there.
    pub(crate) fn magnitude(self) -> Value {
        self.lt(0.0).select(-self, self)
    }

    /// Φ(x), the standard normal distribution function.
    #[track_caller]
    pub fn normal_cdf(self) -> Value {
        composed(|| {
            let tail = self.magnitude().normal_tail();
            self.lt(0.0).select(tail, 1.0 - tail)
        })
    }

    /// ln Φ(x), accurate far into both tails.
    #[track_caller]
    pub fn ln_normal_cdf(self) -> Value {
        composed(|| {
            let z = self.magnitude();
            let is_negative = self.lt(0.0);
            let lower = z.scaled_normal_tail().ln() - 0.5 * z.square();
            let upper = (-z.normal_tail()).ln_1p();
            is_negative.select(lower, upper)
        })
    }

    /// The complementary error function.
    #[track_caller]
    pub fn erfc(self) -> Value {
        2.0 * (self / -FRAC_1_SQRT_2).normal_cdf()
    }

    /// x Φ(x), the exact GELU.
    #[track_caller]
    pub fn gelu(self) -> Value {
        self * self.normal_cdf()
    }

    /// ψ(x), the slope of [`ln_gamma`](Value::ln_gamma), for positive x.
    #[track_caller]
    pub fn digamma(self) -> Value {
        // B₂ₖ / 2k of the asymptotic series, which is used from 10 upwards.
        const SERIES: [f64; 6] =
            [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32760.0];
        composed(|| {
            let raised = self + 10.0;
            let r = 1.0 / raised;
            let mut result =
                raised.ln() - r * (0.5 + r * polynomial(r.square(), SERIES.into_iter()));
            // ψ(x) = ψ(x + 1) - 1 / x.
            for step in (0..10).rev() {
                result -= 1.0 / (self + f64::from(step));
            }
            result
        })
    }

    /// eˣ - 1 - x, accurate for small x.
    pub(crate) fn exp_excess(self) -> Value {
        let series = self.square() * polynomial(self, (2..15).map(|n| 1.0 / factorial(n)));
        self.abs().lt(0.5).select(series, self.exp() - 1.0 - self)
    }

    /// eˣ - 1, accurate for small x.
    #[track_caller]
    pub fn exp_m1(self) -> Value {
        composed(|| self.abs().lt(0.5).select(self + self.exp_excess(), self.exp() - 1.0))
    }

    /// ln(1 - eˣ) for x ≤ 0, accurate at both ends (Mächler, 2012).
    #[track_caller]
    pub(crate) fn ln_1m_exp(self) -> Value {
        composed(|| {
            let x: Value = self.detach();
            let value: Value = x.gt(-LN_2).select((-x.exp_m1()).ln(), (-x.exp()).ln_1p());
            value.with_slope(self, -(x - value).exp())
        })
    }

    /// The sine. Its error grows with |x|, as the spacing of the numbers does.
    #[track_caller]
    pub fn sin(self) -> Value {
        composed(|| {
            let turns = (self / PI + 0.5).floor();
            let rest = self - turns * PI;
            let sign = 1.0 - 2.0 * turns + 4.0 * (0.5 * turns).floor();
            let taylor = (0..11).map(|n| (-1.0f64).powi(n) / factorial(2 * n + 1));
            sign * rest * polynomial(rest.square(), taylor)
        })
    }

    /// The cosine.
    #[track_caller]
    pub fn cos(self) -> Value {
        (self + FRAC_PI_2).sin()
    }

    /// ln(eˣ + e^`other`), without overflow.
    #[track_caller]
    pub fn log_add_exp(self, other: Value) -> Value {
        let top = self.maximum(other).detach();
        let shift = top.is_finite().select(top, 0.0);
        shift + ((self - shift).exp() + (other - shift).exp()).ln()
    }

    /// ln(1 + x²), where x² itself may overflow.
    pub(crate) fn ln_1p_square(self) -> Value {
        self.abs().gt(1e15).unlikely().select(2.0 * self.abs().ln(), self.square().ln_1p())
    }

    /// ln(x / `base`), accurate where the two are close. `ln_x` may be known where x underflows.
    pub(crate) fn ln_ratio(self, ln_x: Value, base: Value) -> Value {
        let excess = (self - base) / base;
        excess.abs().lt(0.5).select(excess.ln_1p(), ln_x - base.ln())
    }

    /// ln Γ(x + `step`) - ln Γ(x), accurate where x is large.
    pub(crate) fn ln_gamma_rise(self, step: Value) -> Value {
        let end = self + step;
        (end.ln_gamma_rest() - self.ln_gamma_rest())
            + (self * (step / self).ln_1p() - step)
            + step * end.ln()
    }

    /// The same value, whose gradient in `cause` gains `slope`.
    pub(crate) fn with_slope(self, cause: Value, slope: Value) -> Value {
        self + cause.tangent().mul_or_zero(slope.detach())
    }
}
