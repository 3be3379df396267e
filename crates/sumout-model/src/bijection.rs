//! Maps from unconstrained numbers onto the continuous constraints, so that an optimiser or a
//! sampler can move freely.
//!
//! ```text
//! constraint   value                               log Jacobian
//! Positive     exp(raw)                            raw
//! Interval     low + (high - low) sigmoid(raw)     ln(high - low) - softplus(raw) - softplus(-raw)
//! ```

use std::f64::consts::LN_2;

use crate::angle::wrapped;
use crate::constraint::discrete;
use crate::membership::{gaps, triangle};
use crate::value::Sides;
use crate::{Constraint, Dim, Value};

/// The image of unconstrained numbers under a one-to-one map.
pub struct Bijection {
    /// The constrained value.
    pub value: Value,
    /// Each number's share of the logarithm of the Jacobian's determinant.
    pub log_jacobian: Value,
    /// Which of the numbers have any effect.
    pub free: Value,
}

/// A value for each kind of interval, named for the bounds that are finite.
struct ByBounds {
    both: Value,
    low_only: Value,
    high_only: Value,
    neither: Value,
}

impl ByBounds {
    fn select(self, low: Value, high: Value) -> Value {
        let has_low = low.is_finite();
        let has_high = high.is_finite();
        let with_low = has_high.select(self.both, self.low_only);
        let without_low = has_high.select(self.high_only, self.neither);
        has_low.select(with_low, without_low)
    }
}

/// Whether each position comes before the last.
fn is_not_last(dim: Dim) -> Value {
    (dim.positions() + 1.0).lt(dim.size())
}

/// The reflection that swaps the vectors which end in 0 with those which sum to 0. It keeps
/// lengths, so no position is more spread out than another, and it is its own inverse.
fn reflected(x: Value, dim: Dim) -> Value {
    let root: Value = dim.size().sqrt();
    let normal: Value = is_not_last(dim).select(1.0, 1.0 + root);
    x - normal * ((x * normal).sum(dim) / (dim.size() + root))
}

impl Constraint {
    /// A map from any numbers onto a continuous set, for point estimates. It need not be
    /// one-to-one.
    pub(crate) fn constrain(self, raw: Value) -> Value {
        match self {
            Self::Real | discrete!() => raw,
            Self::Angle => wrapped(raw),
            Self::Positive | Self::NonNegative => raw.exp(),
            Self::Interval(low, high) => ByBounds {
                both: low + (high - low) * raw.sigmoid(),
                low_only: low + raw.exp(),
                high_only: high - (-raw).exp(),
                neither: raw,
            }
            .select(low, high),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(raw, raw.exp()).cumsum(dim),
            Self::PositiveOrdered(dim) => raw.exp().cumsum(dim),
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, raw, raw.exp(), 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                let unscaled = triangle(rows, columns, raw, 1.0, 0.0);
                unscaled / unscaled.square().sum(columns).sqrt()
            }
            Self::Simplex(dim) => raw.softmax(dim),
            Self::SumToZero(dim) => reflected(is_not_last(dim).select(raw, 0.0), dim),
            Self::PositiveDefinite(rows, columns) => {
                let factor: Value = Self::CholeskyCovariance(rows, columns).constrain(raw);
                Sides::new(rows, columns).times_its_transpose(factor)
            }
            Self::Custom(custom) => custom.constrain(raw),
        }
    }

    /// An inverse of [`Constraint::constrain`].
    pub(crate) fn unconstrain(self, x: Value) -> Value {
        match self {
            Self::Real | Self::Angle | discrete!() => x,
            Self::Positive | Self::NonNegative | Self::Simplex(_) => x.ln(),
            Self::Interval(low, high) => ByBounds {
                both: (x - low).ln() - (high - x).ln(),
                low_only: (x - low).ln(),
                high_only: -(high - x).ln(),
                neither: x,
            }
            .select(low, high),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(x, gaps(x, dim).ln()),
            Self::PositiveOrdered(dim) => gaps(x, dim).ln(),
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, x, x.ln(), 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                triangle(rows, columns, x / x.rename(columns, rows), 0.0, 0.0)
            }
            Self::SumToZero(dim) => is_not_last(dim).select(reflected(x, dim), 0.0),
            Self::PositiveDefinite(rows, columns) => {
                Self::CholeskyCovariance(rows, columns).unconstrain(x.cholesky(rows, columns))
            }
            Self::Custom(custom) => custom.unconstrain(x),
        }
    }

    /// Which of the unconstrained numbers a one-to-one map uses.
    pub(crate) fn free(self) -> Value {
        match self {
            // A softmax is one-to-one once its last argument is held at 0.
            Self::Simplex(dim) | Self::SumToZero(dim) => is_not_last(dim),
            Self::CholeskyCovariance(rows, columns) | Self::PositiveDefinite(rows, columns) => {
                columns.positions().le(rows.positions())
            }
            Self::Custom(custom) => custom.free(),
            Self::CholeskyCorrelation(rows, columns) => columns.positions().lt(rows.positions()),
            _ => true.into(),
        }
    }

    /// The one-to-one map onto a continuous set, for densities. That onto the circle is one-to-one
    /// only within a turn, which `angle.rs` makes up for.
    pub(crate) fn bijection(self, raw: Value) -> Bijection {
        let free = self.free();
        let raw = free.select(raw, 0.0);
        let value = self.constrain(raw);
        let log_jacobian = match self {
            Self::Real | Self::Angle | Self::SumToZero(_) | discrete!() => 0.0.into(),
            Self::Positive | Self::NonNegative | Self::Simplex(_) => value.ln(),
            Self::Interval(low, high) => ByBounds {
                both: (high - low).ln() - raw.softplus() - (-raw).softplus(),
                low_only: raw,
                high_only: -raw,
                neither: 0.0.into(),
            }
            .select(low, high),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(0.0, raw),
            Self::PositiveOrdered(_) => raw,
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, 0.0, raw, 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                triangle(rows, columns, 0.0, (rows.positions() + 2.0) * value.ln(), 0.0)
            }
            // The product with its transpose takes row i of n to the power n - i, and doubles it.
            Self::PositiveDefinite(rows, columns) => {
                let power: Value = rows.size() - rows.positions() + 1.0;
                triangle(rows, columns, 0.0, power * raw + LN_2, 0.0)
            }
            Self::Custom(custom) => custom.log_jacobian(raw),
        };
        Bijection { value, log_jacobian, free }
    }
}
