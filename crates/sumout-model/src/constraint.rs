//! Sets of allowed values, and the maps onto them.

use crate::tracer::{attempt, make};
use crate::{Dim, ErrorKind, Value, new_error};

/// How far a sum that should be 1 may be from it.
const SUM_TOLERANCE: f64 = 1e-4;

/// A set of values: the support of a distribution, or what a parameter may be.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Constraint {
    /// Any finite number.
    Real,
    /// Above 0.
    Positive,
    /// 0 or above.
    NonNegative,
    /// From the first bound to the second, both included. Either may be infinite.
    Interval(Value, Value),
    /// Numbers that are not negative and sum to 1 along the dimension.
    Simplex(Dim),
    /// Increasing along the dimension.
    Ordered(Dim),
    /// Above 0 and increasing along the dimension.
    PositiveOrdered(Dim),
    /// Lower triangular over rows and columns, with a positive diagonal: the factor of a covariance.
    CholeskyCovariance(Dim, Dim),
    /// Lower triangular over rows and columns, with rows of length 1: the factor of a correlation matrix.
    CholeskyCorrelation(Dim, Dim),
    /// 0 or 1.
    Binary,
    /// A position along the dimension.
    Category(Dim),
    /// 0, 1, 2 and so on.
    Count,
    /// A count of at most this.
    CountUpTo(Value),
    /// Counts that sum to this along the dimension.
    Tallies(Value, Dim),
}

/// The image of unconstrained numbers under a one-to-one map.
pub struct Bijection {
    /// The constrained value.
    pub value: Value,
    /// Each number's share of the logarithm of the Jacobian's determinant.
    pub log_jacobian: Value,
    /// Which of the numbers have any effect.
    pub free: Value,
}

macro_rules! discrete {
    () => {
        Self::Binary | Self::Category(_) | Self::Count | Self::CountUpTo(_) | Self::Tallies(..)
    };
}

/// Each element less the one before; the first as it is.
fn gaps(x: Value, dim: Dim) -> Value {
    x - x.slice(dim, -1.0, dim)
}

/// A matrix from its parts below, on and above the diagonal.
fn triangle(
    rows: Dim,
    columns: Dim,
    below: impl Into<Value>,
    on: impl Into<Value>,
    above: impl Into<Value>,
) -> Value {
    columns
        .positions()
        .lt(rows.positions())
        .select(below, columns.positions().eq(rows.positions()).select(on, above))
}

/// One of four values, by whether both bounds are finite, the low one, the high one or neither.
fn by_bounds(low: Value, high: Value, [both, above, below, neither]: [Value; 4]) -> Value {
    low.is_finite()
        .select(high.is_finite().select(both, above), high.is_finite().select(below, neither))
}

impl Constraint {
    /// From `low` to `high`, both included.
    #[track_caller]
    pub fn interval(low: impl Into<Value>, high: impl Into<Value>) -> Self {
        Self::Interval(low.into(), high.into())
    }

    /// Numbers that are not negative and sum to 1 along `dim`.
    pub fn simplex(dim: impl Into<Dim>) -> Self {
        Self::Simplex(dim.into())
    }

    /// Whether `x` is in the set.
    #[track_caller]
    pub fn contains(self, x: Value) -> Value {
        match self {
            Self::Real => x.is_finite(),
            Self::Positive => x.gt(0.0),
            Self::NonNegative => x.ge(0.0),
            Self::Interval(low, high) => x.ge(low) & x.le(high),
            Self::Ordered(dim) => {
                (dim.positions().eq(0.0) | gaps(x, dim).gt(0.0)).all(dim) & x.is_finite().all(dim)
            }
            Self::PositiveOrdered(dim) => gaps(x, dim).gt(0.0).all(dim),
            Self::CholeskyCovariance(rows, columns) => {
                triangle(rows, columns, x.is_finite(), x.gt(0.0), x.eq(0.0)).all((rows, columns))
            }
            Self::CholeskyCorrelation(rows, columns) => {
                let is_unit = (x.square().sum(columns) - 1.0).abs().le(SUM_TOLERANCE);
                triangle(rows, columns, true, x.ge(0.0) & is_unit, x.eq(0.0)).all((rows, columns))
            }
            Self::CountUpTo(most) => Self::Count.contains(x) & x.le(most),
            Self::Tallies(total, dim) => Self::Count.contains(x).all(dim) & x.sum(dim).eq(total),
            Self::Simplex(dim) => x.ge(0.0).all(dim) & (x.sum(dim) - 1.0).abs().le(SUM_TOLERANCE),
            Self::Binary => x.eq(0.0) | x.eq(1.0),
            Self::Category(dim) => x.clamped_to(dim).eq(x),
            Self::Count => x.ge(0.0) & x.floor().eq(x) & x.is_finite(),
        }
    }

    /// Whether a parameter may be `x`. Unlike a site's value, it may be infinite, as a logit often is.
    pub(crate) fn admits(self, x: Value) -> Value {
        if let Self::Real = self { !x.is_nan() } else { self.contains(x) }
    }

    /// Completes "a parameter must be ..".
    pub(crate) fn describe_admitted(self) -> String {
        if let Self::Real = self { "a number".into() } else { self.describe() }
    }

    /// The dimensions that the set ties together.
    pub(crate) fn joined_dims(self) -> Vec<Dim> {
        match self {
            Self::Simplex(dim)
            | Self::Ordered(dim)
            | Self::PositiveOrdered(dim)
            | Self::Tallies(_, dim) => vec![dim],
            Self::CholeskyCovariance(rows, columns) | Self::CholeskyCorrelation(rows, columns) => {
                vec![rows, columns]
            }
            _ => Vec::new(),
        }
    }

    /// The bounds of each number, where the set is an interval. Any other set is a mistake.
    pub(crate) fn bounds(self) -> [Value; 2] {
        match self {
            Self::Interval(low, high) => [low, high],
            Self::Real => [f64::NEG_INFINITY, f64::INFINITY].map(Value::from),
            Self::Positive | Self::NonNegative => [0.0, f64::INFINITY].map(Value::from),
            _ => {
                let message = "only a distribution on an interval can be transformed; write a `Distribution` of your own";
                [make(|_| new_error(ErrorKind::InvalidValue, message).fail()); 2]
            }
        }
    }

    pub(crate) fn is_continuous(self) -> bool {
        !matches!(self, discrete!())
    }

    /// Completes "it must be ..".
    pub(crate) fn describe(self) -> String {
        let name = |dim: Dim| {
            attempt(|tracer| Ok(tracer.record.graph.dim_name(tracer.dim(dim)?).to_owned()))
                .unwrap_or_default()
        };
        match self {
            Self::Real => "a finite number".into(),
            Self::Positive => "above 0".into(),
            Self::NonNegative => "0 or above".into(),
            Self::Interval(low, high) => match (low.as_constant(), high.as_constant()) {
                (Some(low), Some(high)) => format!("from {low} to {high}"),
                _ => "within its bounds".into(),
            },
            Self::Simplex(dim) => format!("probabilities that sum to 1 along `{}`", name(dim)),
            Self::Ordered(dim) => format!("increasing along `{}`", name(dim)),
            Self::PositiveOrdered(dim) => format!("above 0 and increasing along `{}`", name(dim)),
            Self::CholeskyCovariance(..) => "lower triangular, with a diagonal above 0".into(),
            Self::CholeskyCorrelation(..) => {
                "lower triangular, with rows of length 1 and no negative diagonal".into()
            }
            Self::CountUpTo(_) => "a whole number from 0 to its total".into(),
            Self::Tallies(_, dim) => format!("counts that sum to its total along `{}`", name(dim)),
            Self::Binary => "0 or 1".into(),
            Self::Category(dim) => format!("a position along `{}`, counted from 0", name(dim)),
            Self::Count => "a whole number, 0 or above".into(),
        }
    }

    /// The convenient map from any numbers onto a continuous set, for point estimates.
    pub(crate) fn constrain(self, raw: Value) -> Value {
        match self {
            Self::Real | discrete!() => raw,
            Self::Positive | Self::NonNegative => raw.exp(),
            Self::Interval(low, high) => by_bounds(
                low,
                high,
                [low + (high - low) * raw.sigmoid(), low + raw.exp(), high - (-raw).exp(), raw],
            ),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(raw, raw.exp()).cumsum(dim),
            Self::PositiveOrdered(dim) => raw.exp().cumsum(dim),
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, raw, raw.exp(), 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                let unscaled = triangle(rows, columns, raw, 1.0, 0.0);
                unscaled / unscaled.square().sum(columns).sqrt()
            }
            Self::Simplex(dim) => raw.softmax(dim),
        }
    }

    /// An inverse of [`Constraint::constrain`].
    pub(crate) fn unconstrain(self, x: Value) -> Value {
        match self {
            Self::Real | discrete!() => x,
            Self::Positive | Self::NonNegative | Self::Simplex(_) => x.ln(),
            Self::Interval(low, high) => by_bounds(
                low,
                high,
                [(x - low).ln() - (high - x).ln(), (x - low).ln(), -(high - x).ln(), x],
            ),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(x, gaps(x, dim).ln()),
            Self::PositiveOrdered(dim) => gaps(x, dim).ln(),
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, x, x.ln(), 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                triangle(rows, columns, x / x.rename(columns, rows), 0.0, 0.0)
            }
        }
    }

    /// The one-to-one map onto a continuous set, for densities.
    pub(crate) fn bijection(self, raw: Value) -> Bijection {
        let free = match self {
            // A softmax is one-to-one once its last argument is held at 0.
            Self::Simplex(dim) => (dim.positions() + 1.0).lt(dim.size()),
            Self::CholeskyCovariance(rows, columns) => columns.positions().le(rows.positions()),
            Self::CholeskyCorrelation(rows, columns) => columns.positions().lt(rows.positions()),
            _ => true.into(),
        };
        let raw = free.select(raw, 0.0);
        let value = self.constrain(raw);
        let log_jacobian = match self {
            Self::Real | discrete!() => 0.0.into(),
            Self::Positive | Self::NonNegative | Self::Simplex(_) => value.ln(),
            Self::Interval(low, high) => by_bounds(
                low,
                high,
                [(high - low).ln() - raw.softplus() - (-raw).softplus(), raw, -raw, 0.0.into()],
            ),
            Self::Ordered(dim) => dim.positions().eq(0.0).select(0.0, raw),
            Self::PositiveOrdered(_) => raw,
            Self::CholeskyCovariance(rows, columns) => triangle(rows, columns, 0.0, raw, 0.0),
            Self::CholeskyCorrelation(rows, columns) => {
                triangle(rows, columns, 0.0, (rows.positions() + 2.0) * value.ln(), 0.0)
            }
        };
        Bijection { value, log_jacobian, free }
    }
}
