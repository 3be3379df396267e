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
/// use sumout::{Expression, prelude::*};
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

impl GaussianRandomWalk {
    /// A walk along `time`, whose steps have the standard deviation `scale`. That may vary along
    /// `time`.
    #[track_caller]
    pub fn new(scale: impl Into<Value>, time: impl Into<Dim>) -> Self {
        Self { scale: scale.into(), time: time.into() }
    }

    /// For each step of a scan along `time`: the last number of `x` that was `present`, and the
    /// variance of the steps since. Before any, they are 0 and `unanchored` plus that variance.
    fn since_present(&self, time: Plate, x: Value, present: Value, unanchored: f64) -> [Value; 2] {
        let others: Vec<Dim> = (x + present + self.scale).dims_without(&[self.time]);
        let start: [Value; 2] =
            [0.0, unanchored].map(|own| Value::from(own).broadcast(&others[..]));
        let mut before: [Value; 2] = start;
        time.scan(start, |[value, variance]| {
            before = [value, variance];
            // Going backwards, the step into a number comes after it.
            let own: Value = self.scale.square();
            let at_anchor: Value = if time.backwards { own } else { 0.0.into() };
            [present.select(x, value), present.select(at_anchor, variance + own)]
        });
        before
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
        let [last, variance] = self.since_present(self.time.as_plate(), x, present, 0.0);
        let scale: Value = (variance + self.scale.square()).sqrt();
        let of_each: Value = Normal::new(last, scale).log_density(x);
        Some(present.select(of_each, 0.0).sum(self.time))
    }

    /// Matheron's rule: the plain draw, plus its misses either side, weighted as in a bridge.
    fn draw_given(&self, x: Value, present: Value, draw: Value, _: &Noise) -> Value {
        let time: Plate = self.time.as_plate();
        let miss: Value = x - draw;
        let [last, since_last] = self.since_present(time, miss, present, 0.0);
        // Past the last number that is present, nothing pulls the walk.
        let [next, until_next] = self.since_present(time.reversed(), miss, present, f64::INFINITY);
        let since_last: Value = since_last + self.scale.square();
        draw + last + since_last / (since_last + until_next) * (next - last)
    }
}
