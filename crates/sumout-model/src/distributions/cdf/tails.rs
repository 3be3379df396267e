//! A distribution function together with its complement.

use crate::Value;

/// Below this, 1 - exp(-h) is h to the last digit, and h itself may underflow.
const NEGLIGIBLE_LOG_HAZARD: f64 = -40.0;

/// The log probabilities either side of a number x. Both are kept, since in a far tail one rounds
/// to 0 and the other cannot be found from it.
///
/// ```
/// use sumout::distributions::LogTails;
/// use sumout::{Expression, prelude::*};
///
/// /// The Lomax distribution, with P(X > x) = (1 + x)^-shape.
/// struct Lomax(Value);
///
/// impl Distribution for Lomax {
///     fn support(&self) -> Constraint {
///         Constraint::NonNegative
///     }
///
///     fn log_density(&self, x: Value) -> Value {
///         self.0.ln() - (self.0 + 1.0) * x.ln_1p()
///     }
///
///     fn log_tails(&self, x: Value) -> Option<LogTails> {
///         Some(LogTails::from_above(-self.0 * x.ln_1p()))
///     }
/// }
///
/// let quantile = Expression::new(|m| Lomax(2.0.into()).inverse_log_cdf(m.input("p", ()).ln()));
/// let found = quantile.evaluate(&Data::new().with("p", 0.75))?.value()[0];
/// approx::assert_relative_eq!(found, 1.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LogTails {
    /// ln P(X ≤ x).
    pub below: Value,
    /// ln P(X > x).
    pub above: Value,
}

impl LogTails {
    /// From ln P(X ≤ x) alone.
    #[track_caller]
    pub fn from_below(below: Value) -> Self {
        Self { below, above: below.ln_1m_exp() }
    }

    /// From ln P(X > x) alone.
    #[track_caller]
    pub fn from_above(above: Value) -> Self {
        Self::from_below(above).mirrored()
    }

    /// From P(X ≤ x) itself.
    pub(crate) fn of_probability(below: Value) -> Self {
        Self { below: below.ln(), above: (-below).ln_1p() }
    }

    /// From the logarithm of the cumulative hazard, which is -ln P(X > x).
    pub(crate) fn of_log_hazard(ln_hazard: Value) -> Self {
        let Self { below, above } = Self::from_above(-ln_hazard.exp());
        Self { below: ln_hazard.lt(NEGLIGIBLE_LOG_HAZARD).select(ln_hazard, below), above }
    }

    /// The inverse of [`LogTails::of_log_hazard`].
    pub(crate) fn log_hazard(self) -> Value {
        self.below.lt(NEGLIGIBLE_LOG_HAZARD).select(self.below, (-self.above).ln())
    }

    /// Those of a distribution that is symmetric about 0, at `z`. `beyond` gives the log
    /// probability above a number that is not negative.
    pub(crate) fn symmetric(z: Value, beyond: impl FnOnce(Value) -> Value) -> Self {
        let above: Value = beyond(z.magnitude());
        Self { below: (-above.exp()).ln_1p(), above }.mirrored_if(z.lt(0.0))
    }

    /// The inverse of [`LogTails::symmetric`], from the inverse of its `beyond`.
    pub(crate) fn symmetric_quantile(self, distance: impl FnOnce(Value) -> Value) -> Value {
        let distance: Value = distance(self.smaller());
        self.is_lower().select(-distance, distance)
    }

    /// Whether x lies below the median.
    pub(crate) fn is_lower(self) -> Value {
        self.below.lt(self.above)
    }

    pub(crate) fn smaller(self) -> Value {
        self.is_lower().select(self.below, self.above)
    }

    /// The same, with the larger tail found from the smaller, so that it is accurate near 0.
    pub(crate) fn by_smaller(self) -> Self {
        Self::from_above(self.smaller()).mirrored_if(self.is_lower())
    }

    /// Those of -X at -x.
    pub(crate) fn mirrored(self) -> Self {
        Self { below: self.above, above: self.below }
    }

    pub(crate) fn mirrored_if(self, condition: Value) -> Self {
        Self {
            below: condition.select(self.above, self.below),
            above: condition.select(self.below, self.above),
        }
    }

    /// The same, but with nothing below x where it `is_before` the support, and nothing above it
    /// where it `is_after`.
    pub(crate) fn with_ends(self, is_before: Value, is_after: Value) -> Self {
        Self {
            below: is_after.select(0.0, is_before.select(f64::NEG_INFINITY, self.below)),
            above: is_after.select(f64::NEG_INFINITY, is_before.select(0.0, self.above)),
        }
    }
}
