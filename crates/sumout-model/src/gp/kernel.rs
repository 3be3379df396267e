//! Covariance functions, their sums and their products.

use std::f64::consts::PI;
use std::ops::{Add, Mul};
use std::panic::Location;

use crate::distributions::MultivariateNormal;
use crate::tracer::{make, on_behalf_of};
use crate::value::Sides;
use crate::{Dim, ErrorKind, Value, new_error};

/// The covariance of a function's values at two points. Each has a variance of 1 until it is
/// [`scaled`](Kernel::scaled), and kernels add and multiply with `+` and `*`.
///
/// A point is one number, or a vector if the kernel is [`over`](Kernel::over) some features. A
/// length or a period may then differ by feature.
///
/// ```
/// use sumout::gp::Kernel;
/// use sumout::{Expression, prelude::*};
///
/// let covariance = Expression::new(|m| {
///     let features = m.dim("features", 2);
///     let lengths = m.constant(features, [3.0, 4.0]);
///     let kernel = Kernel::squared_exponential(lengths).over(features).scaled(2.0);
///     kernel.between(m.constant(features, [3.0, 4.0]), 0.0.into())
/// });
/// let found = covariance.evaluate(&Data::new())?.value()[0];
/// approx::assert_relative_eq!(found, 4.0 * f64::exp(-1.0), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel(pub(super) Form);

#[derive(Clone, Debug)]
pub(super) enum Form {
    Stationary {
        decay: Decay,
        length: Value,
    },
    Periodic {
        period: Value,
        length: Value,
    },
    Linear,
    White(Value),
    Sum(Box<[Kernel; 2]>),
    Product(Box<[Kernel; 2]>),
    Scaled(Box<Kernel>, Value),
    Over(Box<Kernel>, Dim),
    /// With the features, and the index of one.
    OnFeature(Box<Kernel>, Dim, Value),
}

/// How a correlation falls with distance.
#[derive(Clone, Copy, Debug)]
pub(super) enum Decay {
    SquaredExponential,
    Matern12,
    Matern32,
    Matern52,
}

pub(super) fn refuse(message: &str) -> Value {
    make(|_| new_error(ErrorKind::InvalidValue, message).fail())
}

impl Decay {
    /// The correlation at a distance whose square, in lengths, is `square`.
    fn at(self, square: Value) -> Value {
        // A root has no slope at 0, where the distance does not change.
        let distance = |factor: f64| square.eq(0.0).select(0.0, (factor * square).sqrt());
        match self {
            Self::SquaredExponential => (-0.5 * square).exp(),
            Self::Matern12 => (-distance(1.0)).exp(),
            Self::Matern32 => (1.0 + distance(3.0)) * (-distance(3.0)).exp(),
            Self::Matern52 => (1.0 + distance(5.0) + 5.0 / 3.0 * square) * (-distance(5.0)).exp(),
        }
    }
}

/// Two points, for each position of their other dimensions.
#[derive(Clone, Copy)]
struct Pair {
    points: [Value; 2],
    /// Whether they are one and the same row, which white noise asks.
    is_same: Value,
    features: Option<Dim>,
}

/// The sum of `terms` along the `features`, if the points have any.
pub(super) fn total(terms: Value, features: Option<Dim>) -> Value {
    features.map_or(terms, |features| terms.broadcast(features).sum(features))
}

impl Kernel {
    /// exp(-r² / 2), at a distance of r `length`s. Its functions are infinitely smooth.
    #[track_caller]
    pub fn squared_exponential(length: impl Into<Value>) -> Self {
        Self(Form::Stationary { decay: Decay::SquaredExponential, length: length.into() })
    }

    /// The Matérn kernel of order 1/2, exp(-r). Its functions are as rough as a random walk.
    #[track_caller]
    pub fn matern12(length: impl Into<Value>) -> Self {
        Self(Form::Stationary { decay: Decay::Matern12, length: length.into() })
    }

    /// That of order 3/2, (1 + √3 r) exp(-√3 r). Its functions have one derivative.
    #[track_caller]
    pub fn matern32(length: impl Into<Value>) -> Self {
        Self(Form::Stationary { decay: Decay::Matern32, length: length.into() })
    }

    /// That of order 5/2, (1 + √5 r + 5 r² / 3) exp(-√5 r). Its functions have two.
    #[track_caller]
    pub fn matern52(length: impl Into<Value>) -> Self {
        Self(Form::Stationary { decay: Decay::Matern52, length: length.into() })
    }

    /// exp(-2 sin²(π d / `period`) / `length`²), at a difference of d.
    #[track_caller]
    pub fn periodic(period: impl Into<Value>, length: impl Into<Value>) -> Self {
        Self(Form::Periodic { period: period.into(), length: length.into() })
    }

    /// The product of the two points: a line through the origin, with a standard normal slope.
    pub fn linear() -> Self {
        Self(Form::Linear)
    }

    /// Noise with this standard deviation, which is independent from row to row, even at one point.
    #[track_caller]
    pub fn white(scale: impl Into<Value>) -> Self {
        Self(Form::White(scale.into()))
    }

    /// The kernel of this function times `amplitude`, which is thus a standard deviation.
    #[track_caller]
    pub fn scaled(self, amplitude: impl Into<Value>) -> Self {
        Self(Form::Scaled(Box::new(self), amplitude.into()))
    }

    /// The same for points that are vectors along `features`.
    pub fn over(self, features: impl Into<Dim>) -> Self {
        Self(Form::Over(Box::new(self), features.into()))
    }

    /// The same on one `position` of the `features` of each point, as a part of a sum or a product.
    #[track_caller]
    pub fn on_feature(self, features: impl Into<Dim>, position: usize) -> Self {
        let features: Dim = features.into();
        Self(Form::OnFeature(Box::new(self), features, features.index(position)))
    }

    fn at(&self, pair: Pair) -> Value {
        let [a, b] = pair.points;
        match &self.0 {
            Form::Stationary { decay, length } => {
                decay.at(total(((a - b) / *length).square(), pair.features))
            }
            Form::Periodic { period, length } => {
                let sine: Value = (PI * (a - b) / *period).sin();
                (-2.0 * total((sine / *length).square(), pair.features)).exp()
            }
            Form::Linear => total(a * b, pair.features),
            Form::White(scale) => pair.is_same.select(scale.square(), 0.0),
            Form::Sum(parts) => parts[0].at(pair) + parts[1].at(pair),
            Form::Product(parts) => parts[0].at(pair) * parts[1].at(pair),
            Form::Scaled(inner, amplitude) => amplitude.square() * inner.at(pair),
            Form::Over(inner, features) => inner.at(Pair { features: Some(*features), ..pair }),
            Form::OnFeature(inner, features, index) => {
                let points =
                    pair.points.map(|own| own.broadcast(*features).at_dim(*features, *index));
                inner.at(Pair { points, features: None, ..pair })
            }
        }
    }

    /// The covariance between the points `a` and `b`, which broadcast by name. White noise adds
    /// nothing to it.
    #[track_caller]
    pub fn between(&self, a: Value, b: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            self.at(Pair { points: [a, b], is_same: false.into(), features: None })
        })
    }

    /// Whether it has a setting along `dim` that two points would have to share.
    fn varies_along(&self, dim: Dim) -> bool {
        let varies = |setting: &Value| setting.varies_along(&[dim]);
        match &self.0 {
            Form::Stationary { length, .. } => varies(length),
            Form::Periodic { period, length } => varies(period) || varies(length),
            Form::Linear | Form::White(_) => false,
            Form::Sum(parts) | Form::Product(parts) => {
                parts.iter().any(|own| own.varies_along(dim))
            }
            Form::Scaled(inner, amplitude) => varies(amplitude) || inner.varies_along(dim),
            Form::Over(inner, _) | Form::OnFeature(inner, ..) => inner.varies_along(dim),
        }
    }

    /// The variance at each point of `x`.
    pub(super) fn variance(&self, x: Value) -> Value {
        self.at(Pair { points: [x, x], is_same: true.into(), features: None })
    }

    /// The covariance matrix of the points `x` along the rows.
    pub(super) fn matrix(&self, x: Value, sides: Sides) -> Value {
        if self.varies_along(sides.rows) {
            return refuse(
                "a length, a period or an amplitude of this kernel differs from point to point, \
                 which only `white` may; warp the points, or multiply the function",
            );
        }
        let points: [Value; 2] = [x, x.rename(sides.rows, sides.columns)];
        let matrix: Value = self.at(Pair { points, is_same: sides.is_diagonal(), features: None });
        matrix.broadcast((sides.rows, sides.columns))
    }

    /// The exact distribution of the function's values at the points `x` along `rows`, around
    /// `mean`. To observe it, add [`white`](Kernel::white) noise; a latent one needs a little too,
    /// as jitter. [`predict`](../struct.Posterior.html#method.predict) draws new rows given the
    /// fitted ones.
    #[track_caller]
    pub fn process(
        &self,
        mean: impl Into<Value>,
        x: Value,
        rows: impl Into<Dim>,
    ) -> MultivariateNormal {
        let rows: Dim = rows.into();
        on_behalf_of(None, Location::caller(), || {
            let columns: Dim = rows.hidden_alias("column");
            let sides = Sides { rows, columns };
            // A missing point gets a mean of NaN, and must not spoil the points after it.
            let is_known: Value = !self.variance(x).is_nan().broadcast(rows);
            let are_known: Value = is_known & is_known.rename(rows, columns);
            let matrix: Value = are_known.select(self.matrix(x, sides), sides.is_diagonal());
            let mean: Value = is_known.select(mean.into(), f64::NAN);
            MultivariateNormal::new(mean, matrix.cholesky(rows, columns), rows, columns)
        })
    }
}

impl Add for Kernel {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(Form::Sum(Box::new([self, other])))
    }
}

impl Mul for Kernel {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(Form::Product(Box::new([self, other])))
    }
}
