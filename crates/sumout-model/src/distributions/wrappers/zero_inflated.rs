//! A distribution with extra zeros. A hurdle is one whose base is truncated to have none.

use super::ZeroInflated;
use super::refusals::{refuse_masses, refuse_vectors};
use crate::distributions::cdf::Range;
use crate::distributions::distribution::{quantile_of, tails_of};
use crate::distributions::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::{Constraint, Value};

impl<D: Distribution> ZeroInflated<D> {
    /// The log probability that the value comes from the base.
    fn ln_open(&self) -> Value {
        (-self.gate).ln_1p()
    }
}

impl<D: Distribution> Distribution for ZeroInflated<D> {
    fn support(&self) -> Constraint {
        refuse_vectors(&self.base.event_dims(), "zero-inflated");
        match self.base.support() {
            Constraint::Positive => Constraint::NonNegative,
            Constraint::Custom(_) => Constraint::Real,
            Constraint::Interval(low, high) => {
                Constraint::Interval(low.minimum(0.0), high.maximum(0.0))
            }
            Constraint::Integers(low, high) => {
                Constraint::Integers(low.minimum(0.0), high.maximum(0.0))
            }
            with_zero => with_zero,
        }
    }

    fn log_density(&self, x: Value) -> Value {
        refuse_masses(&self.base.hints(), "zero-inflated");
        let support: Constraint = self.base.support();
        let mut of_base: Value = self.ln_open() + self.base.log_density(x);
        if let Constraint::Interval(..) | Constraint::Integers(..) | Constraint::Custom(_) = support
        {
            of_base = support.contains(x).select(of_base, f64::NEG_INFINITY);
        }
        // A continuous base is never exactly 0.
        let of_gate: Value = self.gate.ln();
        let of_zero: Value =
            if support.is_continuous() { of_gate } else { of_gate.log_add_exp(of_base) };
        x.eq(0.0).select(of_zero, of_base)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut all: Vec<Parameter> = self.base.parameters();
        all.push(Parameter::new("gate", self.gate, Constraint::interval(0.0, 1.0)));
        all
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let of_base: Value = self.base.draw(noise)?;
        Some(noise.uniform().lt(self.gate).select(0.0, of_base))
    }

    fn is_reparameterized(&self) -> bool {
        false
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        // The tail that holds 0 is taken to be the lower one.
        let base: LogTails = tails_of(&self.base, x)?.mirrored_if(x.lt(0.0));
        let below: Value = self.gate.ln().log_add_exp(self.ln_open() + base.below);
        let above: Value = self.ln_open() + base.above;
        Some(LogTails { below, above }.by_smaller().mirrored_if(x.lt(0.0)))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        let above: Value = tails.above - self.ln_open();
        let upper: Value = quantile_of(&self.base, LogTails::from_above(above.minimum(0.0)))?;
        let from_zero: Value = above.lt(0.0).select(upper.maximum(0.0), 0.0);
        let lowest: Option<f64> = Range::of(self.base.support(), false)?.low.as_constant();
        if lowest.is_some_and(|lowest| lowest >= 0.0) {
            return Some(from_zero);
        }
        let below: Value = tails.below - self.ln_open();
        let lower: Value = quantile_of(&self.base, LogTails::from_below(below.minimum(0.0)))?;
        Some((below.le(0.0) & lower.lt(0.0)).select(lower, from_zero))
    }

    fn hints(&self) -> Hints {
        Hints { has_masses: self.base.support().is_continuous(), ..Hints::of(self) }
    }
}
