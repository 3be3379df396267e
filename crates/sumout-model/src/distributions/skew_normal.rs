//! The skew normal (Azzalini, 1985).

use std::f64::consts::{LN_2, TAU};

use super::cdf::{Legendre, NEGLIGIBLE_NATS, standard};
use super::macros::{distribution, family, parameters};
use super::{Distribution, LocationScale, LogTails, Noise, Normal, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::Value;

/// The log probability beyond `distance` on the side that the skew thins, for a `shape` that is not
/// negative. Owen's T would give it as a difference that cancels, so the density is integrated.
fn ln_thin_tail(distance: Value, shape: Value) -> Value {
    // Across the tail, the density is a normal one of this precision times a factor that is gentle.
    let stretch: Value = (1.0 + shape.square()).sqrt();
    let start: Value = stretch * distance;
    let drop: f64 = 2.0 * NEGLIGIBLE_NATS;
    let length: Value = (drop / (start + (start.square() + drop).sqrt())).detach();
    let Legendre { dim, nodes, weights } = Legendre::for_tails();
    let step: Value = length * nodes;
    let gentle: Value = ((start + step) * (shape / stretch)).scaled_normal_tail();
    let total: Value = (weights * gentle * (-step * (start + 0.5 * step)).exp()).sum(dim);
    (total * length).ln() - stretch.ln() - 0.5 * start.square() + (LN_2 - 0.5 * TAU.ln())
}

/// The tails of the standard member at `z`, for a `shape` that is not negative.
fn right_skewed_tails(z: Value, shape: Value) -> LogTails {
    let distance: Value = z.magnitude();
    let thin: Value = ln_thin_tail(distance, shape);
    // The densities at z and -z add up to that of a half normal.
    let half: LogTails = standard::half_normal_tails(distance);
    let at_zero: Value = (2.0 / TAU.sqrt() * distance + thin.exp()).ln();
    let below: Value = distance.eq(0.0).select(at_zero, half.below.log_add_exp(thin));
    let above: Value = LN_2 + standard::normal_tails(distance).above;
    let share: Value = thin.gt(f64::NEG_INFINITY).select(thin - above, f64::NEG_INFINITY);
    let above: Value = above + share.minimum(0.0).ln_1m_exp();
    let is_negative: Value = z.lt(0.0);
    LogTails { below: is_negative.select(thin, below), above: is_negative.select(0.0, above) }
        .by_smaller()
}

distribution! {
    /// The density 2 φ(z) Φ(`shape` z) / `scale`, where z is `(x - loc) / scale`. A positive
    /// `shape` skews it to the right, and 0 gives a [`Normal`].
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_cdf = Expression::new(|m| SkewNormal::new(3.0, 2.0, 1.0).log_cdf(m.input("x", ())));
    /// let found = log_cdf.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // With a shape of 1, it is the larger of two normal draws.
    /// approx::assert_relative_eq!(found.exp(), 0.25, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    SkewNormal(loc: Real, scale: Positive, shape: Real) on Real,
    |x| {
        let tilt: Value = (shape * ((x - loc) / scale)).ln_normal_cdf();
        Normal::new(loc, scale).log_density(x) + tilt + LN_2
    },
    |noise| {
        let skewed: Value = shape * noise.normal().abs() + noise.normal();
        loc + scale * skewed / (1.0 + shape.square()).sqrt()
    };

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let z: Value = (x - self.loc) / self.scale;
        let is_left: Value = self.shape.lt(0.0);
        Some(right_skewed_tails(is_left.select(-z, z), self.shape.magnitude()).mirrored_if(is_left))
    }
}

impl LocationScale for SkewNormal {
    fn standardize(self) -> (Value, Value, Self) {
        (self.loc, self.scale, Self::new(0.0, 1.0, self.shape))
    }
}
