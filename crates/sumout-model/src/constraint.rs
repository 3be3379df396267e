//! Sets of allowed values. `membership.rs` tests and describes them, and `bijection.rs` maps onto
//! them.

use std::f64::consts::PI;

use crate::handles::Handle;
use crate::require::EXACT_IN_F32;
use crate::{Dim, Value};

/// A set of values: the support of a distribution, or what a parameter may be.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let flips = m.plate("flips", ..);
///     let bias = m.param_in("bias", (), 0.5, Constraint::interval(0.0, 1.0));
///     flips.observe("heads", Bernoulli::new(bias), m.flags("heads", flips));
/// }
///
/// let data = Data::new().with("heads", [true, true, false, true]);
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Sgd::new(0.5)).build(&data)?;
/// fit.run(100)?;
/// approx::assert_relative_eq!(fit.value("bias")?[0], 0.75, max_relative = 1e-5);
/// assert!(fit.set("bias", 1.5).is_err());
/// # Ok::<(), sumout::Error>(())
/// ```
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
    /// Lower triangular over rows and columns, with a positive diagonal: the factor of a
    /// covariance.
    CholeskyCovariance(Dim, Dim),
    /// Lower triangular over rows and columns, with rows of length 1: the factor of a correlation
    /// matrix.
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
    /// An angle in radians: any finite number, of which those a whole turn apart are the same. A
    /// latent or a parameter is given from -π to π, and moves freely across that seam.
    Angle,
    /// The whole numbers from the first bound to the second, both included. Either may be infinite.
    Integers(Value, Value),
    /// Numbers that sum to 0 along the dimension. Densities are per unit of that plane's own area.
    SumToZero(Dim),
    /// Symmetric and positive definite over rows and columns. Densities are of the lower triangle.
    PositiveDefinite(Dim, Dim),
    /// A set of the user's; made by [`Constraint::custom`].
    #[doc(hidden)]
    Custom(Custom),
}

/// A user's constraint, which the tracer holds.
#[derive(Clone, Copy, Debug)]
pub struct Custom(pub(crate) Handle);

/// The discrete constraints, as a pattern.
macro_rules! discrete {
    () => {
        Self::Binary
            | Self::Category(_)
            | Self::Count
            | Self::CountUpTo(_)
            | Self::Tallies(..)
            | Self::Integers(..)
    };
}

pub(crate) use discrete;

impl Constraint {
    /// From `low` to `high`, both included.
    #[track_caller]
    pub fn interval(low: impl Into<Value>, high: impl Into<Value>) -> Self {
        Self::Interval(low.into(), high.into())
    }

    /// The whole numbers from `low` to `high`, both included.
    #[track_caller]
    pub fn integers(low: impl Into<Value>, high: impl Into<Value>) -> Self {
        Self::Integers(low.into(), high.into())
    }

    /// Numbers that are not negative and sum to 1 along `dim`.
    pub fn simplex(dim: impl Into<Dim>) -> Self {
        Self::Simplex(dim.into())
    }

    /// The same set with each of its points once, so that a density on it has a finite integral.
    pub(crate) fn without_repeats(self) -> Self {
        if let Self::Angle = self { Self::interval(-PI, PI) } else { self }
    }

    /// The dimensions that the set ties together.
    pub(crate) fn joined_dims(self) -> Vec<Dim> {
        match self {
            Self::Simplex(dim)
            | Self::Ordered(dim)
            | Self::PositiveOrdered(dim)
            | Self::SumToZero(dim)
            | Self::Tallies(_, dim) => vec![dim],
            Self::CholeskyCovariance(rows, columns)
            | Self::CholeskyCorrelation(rows, columns)
            | Self::PositiveDefinite(rows, columns) => vec![rows, columns],
            Self::Custom(custom) => custom.dims(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn is_continuous(self) -> bool {
        !matches!(self, discrete!())
    }

    /// The first of its values and their number, if they are whole numbers between constant bounds
    /// and few enough to list.
    pub(crate) fn listed_integers(self) -> Option<(f64, usize)> {
        let [low, high]: [f64; 2] = match self {
            Self::CountUpTo(most) => [0.0, most.as_constant()?],
            Self::Integers(low, high) => [low.as_constant()?, high.as_constant()?],
            _ => return None,
        };
        let is_exact = |bound: f64| bound.fract() == 0.0 && bound.abs() < EXACT_IN_F32 as f64;
        (is_exact(low) && is_exact(high) && low <= high).then(|| (low, (high - low) as usize + 1))
    }
}
