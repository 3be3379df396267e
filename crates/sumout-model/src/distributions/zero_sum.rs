//! Normal effects that sum to 0.

use std::f64::consts::TAU;

use super::macros::parameters;
use super::{Distribution, Noise, Parameter};
use crate::Constraint::{self, Positive};
use crate::guiding::fail;
use crate::{Dim, ErrorKind, Value, new_error};

/// Independent normals with mean 0 and one `scale`, less their mean. Such effects cannot trade off
/// against an intercept.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let groups = m.dim("groups", 3);
///     ZeroSumNormal::new(1.0, groups).log_prob(m.input("x", groups))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [1.0, 1.0, -2.0]))?.value()[0];
/// // A standard normal in a plane, at the squared distance 6.
/// approx::assert_relative_eq!(found.exp(), f64::exp(-3.0) / TAU, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ZeroSumNormal {
    scale: Value,
    dim: Dim,
}

impl ZeroSumNormal {
    /// A vector along `dim`, along which `scale` may not vary.
    #[track_caller]
    pub fn new(scale: impl Into<Value>, dim: impl Into<Dim>) -> Self {
        Self { scale: scale.into(), dim: dim.into() }
    }
}

impl Distribution for ZeroSumNormal {
    fn support(&self) -> Constraint {
        if self.scale.varies_along(&[self.dim]) {
            let message: &str =
                "its scale varies among the numbers that sum to 0; give it one scale";
            fail(new_error(ErrorKind::DimensionMismatch, message));
        }
        Constraint::SumToZero(self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { scale, dim } = *self;
        -0.5 * (x / scale).square().sum(dim) - (dim.size() - 1.0) * (scale.ln() + 0.5 * TAU.ln())
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let normal: Value = noise.normal();
        Some(self.scale * (normal - normal.mean(self.dim)))
    }
}
