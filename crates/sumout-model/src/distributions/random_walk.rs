//! A random walk with normal steps, as one vector.

use super::macros::parameters;
use super::{Distribution, Noise, Normal, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::membership::gaps;
use crate::{Dim, Plate, Value};

/// The running sum of independent normal steps with mean 0. Its first number is one step from 0.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, distributions::*, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let time = m.dim("time", ..);
///     GaussianRandomWalk::new(1.0, time).log_prob(m.input("x", time))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [1.0, 3.0]))?.value()[0];
/// // The steps are 1 and 2.
/// approx::assert_relative_eq!(found.exp(), f64::exp(-2.5) / TAU, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct GaussianRandomWalk {
    scale: Value,
    time: Dim,
}

/// For each step, the nearest number that is present on one side of it.
struct Neighbour {
    value: Value,
    /// The variance of the walk between the two.
    variance: Value,
}

impl GaussianRandomWalk {
    /// A walk along `time`, whose steps have the standard deviation `scale`. That may vary along
    /// `time`.
    #[track_caller]
    pub fn new(scale: impl Into<Value>, time: impl Into<Dim>) -> Self {
        Self { scale: scale.into(), time: time.into() }
    }

    /// The state after each step of a scan along `time`, which holds the last number of `x` that is
    /// `present`, and the sum since then of the variances of the `steps`.
    fn since_present(&self, time: Plate, x: Value, present: Value, steps: Value) -> Neighbour {
        let others: Vec<Dim> = (x + present + steps).dims_without(&[self.time]);
        let start: Value = Value::from(0.0).broadcast(others);
        let [value, variance] = time.scan([start; 2], |[value, variance]| {
            [present.select(x, value), present.select(0.0, variance + steps)]
        });
        Neighbour { value, variance }
    }

    /// The last number that is present before each step, or else the start at 0.
    fn before(&self, x: Value, present: Value) -> Neighbour {
        let time: Dim = self.time;
        let own: Value = self.scale.square();
        let last: Neighbour = self.since_present(time.as_plate(), x, present, own);
        let value: Value = last.value.slice(time, -1.0, time);
        Neighbour { value, variance: last.variance.slice(time, -1.0, time) + own }
    }
}

impl Distribution for GaussianRandomWalk {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.time]
    }

    fn log_density(&self, x: Value) -> Value {
        let steps: Value = gaps(x.broadcast(self.time), self.time);
        Normal::new(0.0, self.scale).log_density(steps).sum(self.time)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some((self.scale * noise.normal()).cumsum(self.time))
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let x: Value = x.broadcast(self.time);
        let Neighbour { value, variance } = self.before(x, present);
        let of_each: Value = Normal::new(value, variance.sqrt()).log_density(x);
        Some(present.select(of_each, 0.0).sum(self.time))
    }

    /// Matheron's rule: the plain draw, plus its misses either side, weighted as in a bridge.
    fn draw_given(&self, x: Value, present: Value, draw: Value, _: &Noise) -> Value {
        let time: Dim = self.time;
        let miss: Value = x - draw;
        let before: Neighbour = self.before(miss, present);
        // Past the last number that is present, nothing pulls the walk.
        let next_step: Value = self.scale.square().broadcast(time).slice(time, 1.0, time);
        let next_step: Value = time.as_plate().is_last().select(f64::INFINITY, next_step);
        let after: Neighbour =
            self.since_present(time.as_plate().reversed(), miss, present, next_step);
        let pull: Value = before.variance / (before.variance + after.variance);
        draw + before.value + pull * (after.value - before.value)
    }
}
