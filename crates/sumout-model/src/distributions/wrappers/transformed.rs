//! The distribution of a monotonic function of a draw.

use super::Transformed;
use super::refusals::refuse_masses;
use crate::distributions::distribution::{quantile_of, tails_of};
use crate::distributions::{Distribution, Hints, LogTails, Noise, Parameter, Transform};
use crate::{Constraint, Dim, Value};

impl<D: Distribution, T: Transform> Transformed<D, T> {
    /// The `tails` of one side of the transform, as those of the other.
    fn oriented(&self, tails: LogTails) -> LogTails {
        let [low, high] = self.base.support().bounds().map(|bound| self.transform.forward(bound));
        tails.mirrored_if(high.lt(low))
    }
}

impl<D: Distribution, T: Transform> Distribution for Transformed<D, T> {
    fn support(&self) -> Constraint {
        let [a, b] = self.base.support().bounds().map(|bound| self.transform.forward(bound));
        Constraint::Interval(a.minimum(b), a.maximum(b))
    }

    fn log_density(&self, y: Value) -> Value {
        refuse_masses(&self.base.hints(), "transformed");
        let x: Value = self.transform.inverse(y);
        let event: Vec<Dim> = self.event_dims();
        // A bound that stands for infinity has no density.
        let is_finite: Value = x.is_finite().all(&event[..]);
        let of_base: Value = self.base.log_density(x);
        let log_jacobian: Value = self.transform.log_slope(x).broadcast(&event[..]).sum(event);
        is_finite.select(of_base - log_jacobian, f64::NEG_INFINITY)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.base.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise).map(|x| self.transform.forward(x))
    }

    fn log_marginal(&self, y: Value, present: Value) -> Option<Value> {
        refuse_masses(&self.base.hints(), "transformed");
        let x: Value = self.transform.inverse(y);
        let event: Vec<Dim> = self.event_dims();
        let is_finite: Value = (x.is_finite() | !present).all(&event[..]);
        let of_base: Value = self.base.log_marginal(x, present)?;
        let log_slopes: Value = present.select(self.transform.log_slope(x), 0.0);
        let log_jacobian: Value = log_slopes.broadcast(&event[..]).sum(event);
        Some(is_finite.select(of_base - log_jacobian, f64::NEG_INFINITY))
    }

    fn draw_given(&self, y: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        if self.event_dims().is_empty() {
            return draw;
        }
        let [x, draw] = [y, draw].map(|value| self.transform.inverse(value));
        self.transform.forward(self.base.draw_given(x, present, draw, noise))
    }

    fn is_reparameterized(&self) -> bool {
        self.base.is_reparameterized()
    }

    fn log_tails(&self, y: Value) -> Option<LogTails> {
        Some(self.oriented(tails_of(&self.base, self.transform.inverse(y))?))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.transform.forward(quantile_of(&self.base, self.oriented(tails))?))
    }

    fn hints(&self) -> Hints {
        let Hints { is_summed_out, joint_dims, .. } = self.base.hints();
        Hints { is_summed_out, joint_dims, ..Hints::of(self) }
    }
}
