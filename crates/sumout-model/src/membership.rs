//! Whether a value meets a constraint, and the constraint in words.

use crate::tracer::{attempt, make};
use crate::value::Sides;
use crate::{Constraint, Dim, ErrorKind, Value, new_error};

/// How far a sum may be from what it should be, as a share of the size of its terms.
const SUM_TOLERANCE: f64 = 1e-4;

/// Each element less the one before; the first as it is.
#[track_caller]
pub(crate) fn gaps(x: Value, dim: Dim) -> Value {
    x - x.slice(dim, -1.0, dim)
}

/// A matrix from its parts below, on and above the diagonal.
#[track_caller]
pub(crate) fn triangle(
    rows: Dim,
    columns: Dim,
    below: impl Into<Value>,
    on: impl Into<Value>,
    above: impl Into<Value>,
) -> Value {
    let is_below = columns.positions().lt(rows.positions());
    let is_on = columns.positions().eq(rows.positions());
    is_below.select(below, is_on.select(on, above))
}

/// False at the numbers of `x` that differ from their mirror image, and at its bad pivots.
fn is_positive_definite(x: Value, rows: Dim, columns: Dim) -> Value {
    let sides = Sides::new(rows, columns);
    let scales: Value = sides.diagonal(x).abs().sqrt();
    let tolerance: Value = SUM_TOLERANCE * scales * scales.rename(rows, columns);
    let is_symmetric: Value = (x - sides.transposed(x)).abs().le(tolerance);
    sides.is_diagonal().select(x.cholesky(rows, columns).gt(0.0), is_symmetric)
}

impl Constraint {
    /// Whether `x` is in the set.
    #[track_caller]
    pub fn contains(self, x: Value) -> Value {
        match self {
            Self::Real | Self::Angle => x.is_finite(),
            Self::Positive => x.gt(0.0),
            Self::NonNegative => x.ge(0.0),
            Self::Interval(low, high) => x.ge(low) & x.le(high),
            Self::Ordered(_)
            | Self::PositiveOrdered(_)
            | Self::CholeskyCovariance(..)
            | Self::CholeskyCorrelation(..)
            | Self::PositiveDefinite(..)
            | Self::Custom(_) => self.contains_by_number(x).all(self.joined_dims()),
            Self::CountUpTo(most) => Self::Count.contains(x) & x.le(most),
            Self::Tallies(total, dim) => Self::Count.contains(x).all(dim) & x.sum(dim).eq(total),
            Self::Simplex(dim) => x.ge(0.0).all(dim) & (x.sum(dim) - 1.0).abs().le(SUM_TOLERANCE),
            Self::Binary => x.eq(0.0) | x.eq(1.0),
            Self::Category(dim) => x.clamped_to(dim).eq(x),
            Self::Count => x.ge(0.0) & x.floor().eq(x) & x.is_finite(),
            Self::Integers(low, high) => x.ge(low) & x.le(high) & x.floor().eq(x) & x.is_finite(),
            Self::SumToZero(dim) => {
                x.is_finite().all(dim) & x.sum(dim).abs().le(SUM_TOLERANCE * x.abs().sum(dim))
            }
        }
    }

    /// Like [`Constraint::contains`], but false only at the numbers that are to blame, if some are
    /// more so than others.
    #[track_caller]
    pub(crate) fn contains_by_number(self, x: Value) -> Value {
        let by_number = match self {
            Self::Ordered(dim) => {
                return (dim.positions().eq(0.0) | gaps(x, dim).gt(0.0)) & x.is_finite();
            }
            Self::PositiveOrdered(dim) => return gaps(x, dim).gt(0.0),
            Self::CholeskyCovariance(rows, columns) => {
                return triangle(rows, columns, x.is_finite(), x.gt(0.0), x.eq(0.0));
            }
            Self::CholeskyCorrelation(rows, columns) => {
                let is_unit = (x.square().sum(columns) - 1.0).abs().le(SUM_TOLERANCE);
                return triangle(rows, columns, true, x.ge(0.0) & is_unit, x.eq(0.0));
            }
            Self::PositiveDefinite(rows, columns) => return is_positive_definite(x, rows, columns),
            Self::Custom(custom) => return custom.contains_by_number(x),
            Self::SumToZero(_) => x.is_finite(),
            Self::Tallies(..) => Self::Count.contains(x),
            Self::Simplex(_) => x.ge(0.0),
            _ => return self.contains(x),
        };
        // A wrong sum is the fault of all the numbers, unless one is wrong by itself.
        by_number.all(self.joined_dims()).select(self.contains(x), by_number)
    }

    /// Whether a parameter may be `x`. Unlike a site's value, it may be infinite, as a logit often
    /// is.
    pub(crate) fn admits(self, x: Value) -> Value {
        if let Self::Real = self { !x.is_nan() } else { self.contains(x) }
    }

    /// The bounds of each number, where the set is an interval. Any other set is a mistake.
    pub(crate) fn bounds(self) -> [Value; 2] {
        match self.without_repeats() {
            Self::Interval(low, high) => [low, high],
            Self::Real => [f64::NEG_INFINITY, f64::INFINITY].map(Value::from),
            Self::Positive | Self::NonNegative => [0.0, f64::INFINITY].map(Value::from),
            _ => {
                let message = "only a distribution on an interval can be transformed; write a \
                    `Distribution` of your own";
                [make(|_| new_error(ErrorKind::InvalidValue, message).fail()); 2]
            }
        }
    }

    /// Completes "it must be ..".
    pub(crate) fn describe(self) -> String {
        let name =
            |dim: Dim| attempt(|tracer| Ok(tracer.dim_name(dim)?.to_owned())).unwrap_or_default();
        match self {
            Self::Real => "a finite number".into(),
            Self::Angle => "a finite angle".into(),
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
            Self::Integers(low, high) => match [low, high].map(Value::as_constant) {
                [Some(f64::NEG_INFINITY), Some(f64::INFINITY)] => "a whole number".into(),
                _ => format!("a whole number {}", Self::Interval(low, high).describe()),
            },
            Self::SumToZero(dim) => format!("numbers that sum to 0 along `{}`", name(dim)),
            Self::PositiveDefinite(rows, columns) => {
                format!(
                    "symmetric and positive definite along `{}` and `{}`",
                    name(rows),
                    name(columns)
                )
            }
            Self::Custom(custom) => custom.describe(),
        }
    }

    /// Completes "a parameter must be ..".
    pub(crate) fn describe_admitted(self) -> String {
        if let Self::Real = self { "a number".into() } else { self.describe() }
    }
}
