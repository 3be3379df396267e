//! Sets of allowed values, and the maps onto them.

use crate::tracer::attempt;
use crate::{Dim, Value};

/// How far the elements of a simplex may sum from 1.
const SIMPLEX_TOLERANCE: f64 = 1e-4;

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
    /// From the first bound to the second, both included.
    Interval(Value, Value),
    /// Numbers that are not negative and sum to 1 along the dimension.
    Simplex(Dim),
    /// 0 or 1.
    Binary,
    /// A position along the dimension.
    Category(Dim),
    /// 0, 1, 2 and so on.
    Count,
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
            Self::Simplex(dim) => {
                x.ge(0.0).all(dim) & (x.sum(dim) - 1.0).abs().le(SIMPLEX_TOLERANCE)
            }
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
        if let Self::Simplex(dim) = self { vec![dim] } else { Vec::new() }
    }

    pub(crate) fn is_continuous(self) -> bool {
        !matches!(self, Self::Binary | Self::Category(_) | Self::Count)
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
            Self::Binary => "0 or 1".into(),
            Self::Category(dim) => format!("a position along `{}`, counted from 0", name(dim)),
            Self::Count => "a whole number, 0 or above".into(),
        }
    }

    /// The convenient map from any numbers onto a continuous set, for point estimates.
    pub(crate) fn constrain(self, raw: Value) -> Value {
        match self {
            Self::Real | Self::Binary | Self::Category(_) | Self::Count => raw,
            Self::Positive | Self::NonNegative => raw.exp(),
            Self::Interval(low, high) => low + (high - low) * raw.sigmoid(),
            Self::Simplex(dim) => raw.softmax(dim),
        }
    }

    /// An inverse of [`Constraint::constrain`].
    pub(crate) fn unconstrain(self, x: Value) -> Value {
        match self {
            Self::Real | Self::Binary | Self::Category(_) | Self::Count => x,
            Self::Positive | Self::NonNegative | Self::Simplex(_) => x.ln(),
            Self::Interval(low, high) => (x - low).ln() - (high - x).ln(),
        }
    }

    /// The one-to-one map onto a continuous set, for densities.
    pub(crate) fn bijection(self, raw: Value) -> Bijection {
        // A softmax is one-to-one once its last argument is held at 0.
        let free = if let Self::Simplex(dim) = self {
            (dim.positions() + 1.0).lt(dim.size())
        } else {
            true.into()
        };
        let raw = free.select(raw, 0.0);
        let value = self.constrain(raw);
        let log_jacobian = match self {
            Self::Real | Self::Binary | Self::Category(_) | Self::Count => 0.0.into(),
            Self::Positive | Self::NonNegative | Self::Simplex(_) => value.ln(),
            Self::Interval(low, high) => (high - low).ln() - raw.softplus() - (-raw).softplus(),
        };
        Bijection { value, log_jacobian, free }
    }
}
