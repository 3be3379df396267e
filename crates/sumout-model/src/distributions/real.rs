//! Continuous distributions that are simple functions of normal or uniform noise.

use std::f64::consts::{FRAC_2_PI, LN_2, TAU};

use super::cdf::standard;
use super::macros::{family, parameters};
use super::{Distribution, Hints, LocationScale, LogTails, Noise, Parameter};
use crate::Constraint::{self, NonNegative, Positive, Real};
use crate::Value;

family! {
    /// The normal distribution with mean `loc` and standard deviation `scale`, on all numbers.
    ///
    /// ```
    /// use std::f64::consts::TAU;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Normal::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // 3 is one standard deviation above the mean.
    /// let expected = f64::exp(-0.5) / (2.0 * TAU.sqrt());
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(standard::normal_tails((x - self.loc) / self.scale))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.loc + self.scale * standard::normal_quantile(tails))
    }

    fn hints(&self) -> Hints {
        Hints { normal: Some((self.loc, self.scale, false)), ..Hints::of(self) }
    }
}

impl LocationScale for Normal {
    fn standardize(self) -> (Value, Value, Self) {
        (self.loc, self.scale, Self::new(0.0, 1.0))
    }
}

family! {
    /// The distribution above 0 whose logarithm is [`Normal`] with `loc` and `scale`.
    ///
    /// ```
    /// use std::f64::consts::{E, TAU};
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| LogNormal::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", E))?.value()[0];
    /// // The normal density at its mean, divided by x.
    /// approx::assert_relative_eq!(found.exp(), 1.0 / (E * 2.0 * TAU.sqrt()), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Normal::new(self.loc, self.scale).log_tails(x.ln())
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Normal::new(self.loc, self.scale).inverse_log_tails(tails).map(Value::exp)
    }

    fn hints(&self) -> Hints {
        Hints { normal: Some((self.loc, self.scale, true)), ..Hints::of(self) }
    }
}

family! {
    /// The absolute value of a [`Normal`] with mean 0, on 0 and above.
    ///
    /// ```
    /// use std::f64::consts::TAU;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| HalfNormal::new(3.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // Twice the normal density.
    /// let expected = 2.0 * f64::exp(-0.5) / (3.0 * TAU.sqrt());
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(standard::half_normal_tails(x / self.scale))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.scale * standard::half_normal_quantile(tails))
    }
}

family! {
    /// The absolute value of a Cauchy variable centred on 0, on 0 and above. `scale` is its median.
    ///
    /// ```
    /// use std::f64::consts::PI;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| HalfCauchy::new(3.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 6.0))?.value()[0];
    /// // 2 / (π scale (1 + (x / scale)²))
    /// let expected = 2.0 / (PI * 3.0 * (1.0 + 4.0));
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(standard::half_cauchy_tails(x / self.scale))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.scale * standard::half_cauchy_quantile(tails))
    }
}

family! {
    /// The uniform distribution from `low` to `high`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Uniform::new(1.0, 5.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 2.0))?.value()[0];
    /// approx::assert_relative_eq!(found.exp(), 1.0 / (5.0 - 1.0), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let width: Value = self.high - self.low;
        let below: Value = ((x - self.low) / width).ln();
        let above: Value = ((self.high - x) / width).ln();
        Some(LogTails { below, above }.by_smaller())
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        let inside: Value = (self.high - self.low) * tails.smaller().exp();
        Some(tails.is_lower().select(self.low + inside, self.high - inside))
    }
}

family! {
    /// All the probability at `point`. In a guide, it makes a point estimate.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
    ///     m.observe("y", Normal::new(mean, 1.0), 3.0);
    /// }
    ///
    /// fn guide(g: &Trace) {
    ///     g.sample("mean", Delta::new(g.param("mode", (), 0.0)));
    /// }
    ///
    /// let mut fit = Svi::new(model, guide).optimizer(Sgd::new(0.1)).build(&Data::new())?;
    /// fit.run(200)?;
    /// // The posterior's mode is halfway from the prior's to the observation.
    /// approx::assert_relative_eq!(fit.value("mode")?[0], 1.5, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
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
