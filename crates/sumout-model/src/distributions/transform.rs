//! Monotonic functions, for transformed distributions.

use crate::Value;

/// A strictly monotonic function of one number, for
/// [`Distribution::transformed`](super::Distribution::transformed).
///
/// ```
/// use sumout::distributions::Transform;
/// use sumout::{Expression, prelude::*};
///
/// /// The square root, for positive numbers.
/// struct Root;
///
/// impl Transform for Root {
///     fn forward(&self, x: Value) -> Value {
///         x.sqrt()
///     }
///
///     fn inverse(&self, y: Value) -> Value {
///         y.square()
///     }
///
///     fn log_slope(&self, x: Value) -> Value {
///         -(2.0 * x.sqrt()).ln()
///     }
/// }
///
/// let log_prob =
///     Expression::new(|m| Exponential::new(1.0).transformed(Root).log_prob(m.input("y", ())));
/// let found = log_prob.evaluate(&Data::new().with("y", 1.5))?.value()[0];
/// // The Rayleigh density, 2 y exp(-y²).
/// approx::assert_relative_eq!(found.exp(), 3.0 * f64::exp(-2.25), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait Transform {
    /// The function.
    fn forward(&self, x: Value) -> Value;
    /// Its inverse.
    fn inverse(&self, y: Value) -> Value;
    /// The logarithm of the absolute value of its slope at `x`.
    fn log_slope(&self, x: Value) -> Value;
}

/// `loc + scale × x`, for any `scale` but 0.
///
/// ```
/// use sumout::distributions::Affine;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Exponential::new(1.0).transformed(Affine::new(5.0, -2.0)).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
/// // 3 = 5 - 2 × 1, and the density is spread over twice the width.
/// approx::assert_relative_eq!(found.exp(), f64::exp(-1.0) / 2.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    loc: Value,
    scale: Value,
}

impl Affine {
    /// The transform with this shift and factor.
    #[track_caller]
    pub fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self {
        Self { loc: loc.into(), scale: scale.into() }
    }
}

impl Transform for Affine {
    fn forward(&self, x: Value) -> Value {
        self.loc + self.scale * x
    }

    fn inverse(&self, y: Value) -> Value {
        (y - self.loc) / self.scale
    }

    fn log_slope(&self, _: Value) -> Value {
        self.scale.abs().ln()
    }
}

/// eˣ.
///
/// ```
/// use sumout::distributions::Exp;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Uniform::new(0.0, 2.0).transformed(Exp).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 4.0))?.value()[0];
/// // The log-uniform density from 1 to e², which is 1 / (2 x).
/// approx::assert_relative_eq!(found.exp(), 1.0 / (2.0 * 4.0), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Exp;

impl Transform for Exp {
    fn forward(&self, x: Value) -> Value {
        x.exp()
    }

    fn inverse(&self, y: Value) -> Value {
        y.ln()
    }

    fn log_slope(&self, x: Value) -> Value {
        x
    }
}

/// 1 / (1 + e⁻ˣ).
///
/// ```
/// use sumout::distributions::Sigmoid;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Logistic::new(0.0, 1.0).transformed(Sigmoid).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 0.3))?.value()[0];
/// // The sigmoid of a standard logistic variable is uniform.
/// approx::assert_relative_eq!(found.exp(), 1.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sigmoid;

impl Transform for Sigmoid {
    fn forward(&self, x: Value) -> Value {
        x.sigmoid()
    }

    fn inverse(&self, y: Value) -> Value {
        y.logit()
    }

    fn log_slope(&self, x: Value) -> Value {
        -x.softplus() - (-x).softplus()
    }
}
