//! The values of a distribution between two bounds, and their probability.

use super::refusals::{refuse_masses, refuse_vectors};
use crate::distributions::cdf::{
    LogTails, Range, legendre_points, refuse_for_lack_of_cdf, rounding,
};
use crate::distributions::distribution::tails_of;
use crate::distributions::{Distribution, Parameter};
use crate::{Constraint, Value};

/// Three points integrate a density whose logarithm stays this close to that at the middle.
const FLAT_NATS: f64 = 0.1;

/// The values of `base` from `low` to `high`, both included.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    base: &'a dyn Distribution,
    is_continuous: bool,
    pub low: Value,
    pub high: Value,
}

impl<'a> Window<'a> {
    pub fn new(base: &'a dyn Distribution, low: Value, high: Value) -> Self {
        if base.support().is_continuous() {
            return Self { base, is_continuous: true, low, high };
        }
        Self { base, is_continuous: false, low: -(-low).floor(), high: high.floor() }
    }

    /// Refuses a base that cannot be `changed` so.
    pub fn checked(self, changed: &str) -> Self {
        refuse_vectors(&self.base.event_dims(), changed);
        refuse_masses(&self.base.hints(), changed);
        self
    }

    /// Its least and its largest value.
    pub fn ends(self) -> [Value; 2] {
        match Range::of(self.base.support(), false) {
            Some(range) => [self.low.maximum(range.low), self.high.minimum(range.high)],
            None => [self.low, self.high],
        }
    }

    /// Its values as a support. A category stays one, so that it still serves as an index.
    pub fn support(self) -> Constraint {
        let [low, high] = self.ends();
        match self.base.support() {
            whole @ (Constraint::Binary | Constraint::Category(_)) => whole,
            _ if self.is_continuous => Constraint::Interval(low, high),
            _ => Constraint::Integers(low, high),
        }
    }

    /// `log_density`, but -∞ at any `x` of [`Window::support`] that is not one of its values.
    pub fn confined(self, x: Value, log_density: Value) -> Value {
        let inside: Value = match self.base.support() {
            Constraint::Binary | Constraint::Category(_) => x.ge(self.low) & x.le(self.high),
            open @ (Constraint::Positive | Constraint::Custom(_)) => open.contains(x),
            _ => true.into(),
        };
        inside.select(log_density, f64::NEG_INFINITY)
    }

    /// The parameters of the base, and that it holds some value.
    pub fn parameters(self) -> Vec<Parameter> {
        let [low, high] = self.ends();
        let width: Constraint =
            if self.is_continuous { Constraint::Positive } else { Constraint::NonNegative };
        let mut all: Vec<Parameter> = self.base.parameters();
        all.push(Parameter::new("high - low", high - low, width));
        all
    }

    /// The tails of the base either side of its lower end.
    pub fn tails_at_low(self) -> Option<LogTails> {
        tails_of(self.base, if self.is_continuous { self.low } else { self.low - 1.0 })
    }

    /// The same at its upper end.
    pub fn tails_at_high(self) -> Option<LogTails> {
        tails_of(self.base, self.high)
    }

    /// Its log probability. A base without a CDF is a mistake.
    pub fn log_mass(self) -> Value {
        self.log_mass_if_known().unwrap_or_else(refuse_for_lack_of_cdf)
    }

    fn log_mass_if_known(self) -> Option<Value> {
        if self.high.as_constant() == Some(f64::INFINITY) {
            return Some(self.tails_at_low()?.above);
        }
        if self.low.as_constant() == Some(f64::NEG_INFINITY) {
            return Some(self.tails_at_high()?.below);
        }
        // It is one tail less another, on the side where those are smaller.
        let at_low: LogTails = self.tails_at_low()?;
        let at_high: LogTails = self.tails_at_high()?;
        let is_on_left: Value = at_high.below.lt(at_low.above);
        let with: Value = is_on_left.select(at_high.below, at_low.above);
        let without: Value = is_on_left.select(at_low.below, at_high.above);
        let share: Value = without.eq(f64::NEG_INFINITY).select(without, without - with);
        let difference: Value = with + share.minimum(0.0).ln_1m_exp();
        if !self.is_continuous {
            return Some(difference);
        }
        let cancels: Value = (-share).lt(rounding().powf(1.0 / 3.0) * (1.0 - with));
        let is_narrow: Value = cancels & self.low.lt(self.high);
        Some(is_narrow.unlikely().select(self.integral_or(difference), difference))
    }

    /// Its log probability by quadrature, where the density is flat enough, and else `otherwise`.
    fn integral_or(self, otherwise: Value) -> Value {
        let [low, high] = self.ends();
        let width: Value = high - low;
        let middle: Value = self.base.log_density(low + 0.5 * width);
        let mut mean: Value = 0.0.into();
        let mut is_flat: Value = true.into();
        for (share, weight) in legendre_points(3) {
            let rise: Value = self.base.log_density(low + share * width) - middle;
            mean += weight * rise.exp();
            is_flat = is_flat & rise.abs().lt(FLAT_NATS);
        }
        is_flat.select(middle + (mean * width).ln(), otherwise)
    }
}
