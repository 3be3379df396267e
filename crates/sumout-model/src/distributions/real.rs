//! Continuous distributions that are simple functions of normal or uniform noise.

use std::f64::consts::{FRAC_2_PI, LN_2, TAU};

use super::{Distribution, LocationScale, Noise, Parameter, family, parameters};
use crate::Constraint::{self, NonNegative, Positive, Real};
use crate::Value;

family! {
    /// The normal distribution with mean `loc` and standard deviation `scale`, on all numbers.
    Normal(loc, scale)
}

impl Distribution for Normal {
    fn support(&self) -> Constraint {
        Real
    }

    fn log_density(&self, x: Value) -> Value {
        ((x - self.loc) / self.scale).square() * -0.5 + (-0.5 * TAU.ln() - self.scale.ln())
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; loc: Real, scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.loc + self.scale * noise.normal())
    }

    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        Some((self.loc, self.scale, false))
    }
}

impl LocationScale for Normal {
    fn standardize(self) -> (Value, Value, Self) {
        (self.loc, self.scale, Self::new(0.0, 1.0))
    }
}

family! {
    /// The distribution above 0 whose logarithm is [`Normal`] with `loc` and `scale`.
    LogNormal(loc, scale)
}

impl Distribution for LogNormal {
    fn support(&self) -> Constraint {
        Positive
    }

    fn log_density(&self, x: Value) -> Value {
        Normal::new(self.loc, self.scale).log_density(x.ln()) - x.ln()
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; loc: Real, scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Normal::new(self.loc, self.scale).draw(noise).map(Value::exp)
    }

    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        Some((self.loc, self.scale, true))
    }
}

family! {
    /// The absolute value of a [`Normal`] with mean 0, on 0 and above.
    HalfNormal(scale)
}

impl Distribution for HalfNormal {
    fn support(&self) -> Constraint {
        NonNegative
    }

    fn log_density(&self, x: Value) -> Value {
        Normal::new(0.0, self.scale).log_density(x) + LN_2
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.scale * noise.normal().abs())
    }
}

family! {
    /// The absolute value of a Cauchy variable centred on 0, on 0 and above. `scale` is its median.
    HalfCauchy(scale)
}

impl Distribution for HalfCauchy {
    fn support(&self) -> Constraint {
        NonNegative
    }

    fn log_density(&self, x: Value) -> Value {
        // ln(1 + z²), where z² itself may overflow.
        (FRAC_2_PI.ln() - self.scale.ln()) - (2.0 * (x.ln() - self.scale.ln())).softplus()
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; scale: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.scale * (noise.normal() / noise.normal()).abs())
    }
}

family! {
    /// The uniform distribution from `low` to `high`.
    Uniform(low, high)
}

impl Distribution for Uniform {
    fn support(&self) -> Constraint {
        Constraint::Interval(self.low, self.high)
    }

    fn log_density(&self, _: Value) -> Value {
        -(self.high - self.low).ln()
    }

    fn parameters(&self) -> Vec<Parameter> {
        vec![Parameter::new("high - low", self.high - self.low, Positive)]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.low + (self.high - self.low) * noise.uniform())
    }
}

family! {
    /// All the probability at `point`. In a guide, it makes a point estimate.
    Delta(point)
}

impl Distribution for Delta {
    fn support(&self) -> Constraint {
        Real
    }

    fn log_density(&self, x: Value) -> Value {
        x.eq(self.point).select(0.0, f64::NEG_INFINITY)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; point: Real)
    }

    fn draw(&self, _: &Noise) -> Option<Value> {
        Some(self.point)
    }
}
