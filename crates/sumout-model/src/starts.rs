//! Starts on the unconstrained scale, from which an optimiser can find its way.

use crate::membership::triangle;
use crate::{Constraint, Dim, Value};

/// The most rows that a Cholesky factor can have, and still be fitted from any start in the range.
const SMALL_FACTOR: f64 = 4.0;
/// The same for the length of an ordered vector.
const SHORT_VECTOR: f64 = 10.0;
/// An unconstrained number within this distance of 0 is a start that any model can use.
const HARMLESS: f64 = 10.0;
/// A prior whose draws differ by a factor of e to this power says nothing about a site's size.
const WILD_LOG_RANGE: f64 = 20.0;

impl Constraint {
    /// A random start, from `uniform` numbers between 0 and 1.
    ///
    /// Each number is from -2 to 2, except where many of them add up to an extreme value. The
    /// gradients there are so large that Adam would remember them for thousands of steps.
    pub(crate) fn random_start(self, uniform: Value) -> Value {
        let raw: Value = uniform * 4.0 - 2.0;
        match self {
            // The inverse of a random triangular matrix grows exponentially with its size.
            Self::CholeskyCorrelation(rows, columns)
            | Self::CholeskyCovariance(rows, columns)
            | Self::PositiveDefinite(rows, columns) => {
                let size: Value = rows.size();
                let shrunk: Value = triangle(rows, columns, raw / size, raw / size.sqrt(), raw);
                size.gt(SMALL_FACTOR).select(shrunk, raw)
            }
            // The gaps add up, so those of a long vector are made to span a few units in all.
            Self::Ordered(dim) | Self::PositiveOrdered(dim) => {
                let is_first_value: Value =
                    Value::from(matches!(self, Self::Ordered(_))) & dim.positions().eq(0.0);
                let is_shrunk: Value = dim.size().gt(SHORT_VECTOR) & !is_first_value;
                is_shrunk.select(raw - (0.5 * dim.size()).ln(), raw)
            }
            _ => raw,
        }
    }

    /// Whether `raw`, an unconstrained draw from a prior, is no use as a start: it is extreme, and
    /// the prior's other `draws`, along `repeats`, span many orders of magnitude.
    ///
    /// A prior that is merely far from 0 or wide, as in large units, passes.
    pub(crate) fn is_wild(self, raw: Value, draws: Value, repeats: Dim) -> Value {
        let is_logarithm: Value = match self {
            Self::Real | Self::SumToZero(_) => false.into(),
            Self::Interval(low, high) => low.is_finite() | high.is_finite(),
            _ => Value::from(true),
        };
        let magnitudes: Value = is_logarithm.select(draws, draws.abs().ln_1p());
        let range: Value = magnitudes.max(repeats) - magnitudes.min(repeats);
        let is_tame: Value = draws.is_finite().all(repeats) & range.le(WILD_LOG_RANGE);
        !is_tame & raw.abs().gt(HARMLESS)
    }
}
