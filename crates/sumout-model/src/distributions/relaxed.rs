//! Continuous stand-ins for choices, whose draws have gradients (Maddison, Mnih and Teh, 2017). As
//! the temperature falls, their draws approach those of the choice.

use super::{Bernoulli, Categorical, Distribution, LogTails, Logistic, Noise, Parameter};
use crate::Constraint::{self, Positive};
use crate::{Dim, Value};

/// A number from 0 to 1: the sigmoid of log odds plus logistic noise, over a `temperature`.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_cdf = Expression::new(|m| RelaxedBernoulli::new(0.3, 0.8).log_cdf(m.input("x", ())));
/// let found = log_cdf.evaluate(&Data::new().with("x", 0.5))?.value()[0];
/// // At any temperature, it rounds to a Bernoulli draw.
/// approx::assert_relative_eq!(found.exp(), 1.0 - 0.8, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RelaxedBernoulli {
    temperature: Value,
    choice: Bernoulli,
}

impl RelaxedBernoulli {
    /// From the probability of 1, strictly between 0 and 1.
    #[track_caller]
    pub fn new(temperature: impl Into<Value>, probs: impl Into<Value>) -> Self {
        Self { temperature: temperature.into(), choice: Bernoulli::new(probs) }
    }

    /// From the log odds of 1.
    #[track_caller]
    pub fn logits(temperature: impl Into<Value>, logits: impl Into<Value>) -> Self {
        Self { temperature: temperature.into(), choice: Bernoulli::logits(logits) }
    }

    /// The number that this standard logistic `noise` gives.
    fn at_noise(&self, noise: Value) -> Value {
        ((self.choice.log_odds() + noise) / self.temperature).sigmoid()
    }
}

impl Distribution for RelaxedBernoulli {
    fn support(&self) -> Constraint {
        Constraint::interval(0.0, 1.0)
    }

    /// It reads only the logarithms of x and 1 - x, which are exact even where a draw rounds.
    fn log_density(&self, x: Value) -> Value {
        let temperature: Value = self.temperature;
        let logits: Value = self.choice.log_odds();
        let ln_x: Value = x.ln();
        let ln_rest: Value = (-x).ln_1p();
        let ln_total: Value = (logits + temperature * ln_rest).log_add_exp(temperature * ln_x);
        temperature.ln() + logits + (temperature - 1.0).mul_or_zero(ln_x + ln_rest) - 2.0 * ln_total
    }

    fn parameters(&self) -> Vec<Parameter> {
        with_temperature(self.choice.parameters(), self.temperature)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.at_noise(noise.uniform().logit()))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Logistic::new(self.choice.log_odds(), 1.0).log_tails(self.temperature * x.logit())
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.at_noise(tails.below - tails.above))
    }
}

/// Probabilities along a dimension: the softmax of logits plus Gumbel noise, over a `temperature`.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let kinds = m.dim("kinds", 3);
///     RelaxedCategorical::logits(1.0, 0.0, kinds).log_prob(m.input("x", kinds))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [0.25, 0.25, 0.5]))?.value()[0];
/// // 2! × Π x⁻² / (Σ x⁻¹)³
/// approx::assert_relative_eq!(found.exp(), 2.0 * 1024.0 / 1000.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RelaxedCategorical {
    temperature: Value,
    choice: Categorical,
}

impl RelaxedCategorical {
    /// From weights above 0 along `dim`, which are divided by their sum.
    #[track_caller]
    pub fn new(
        temperature: impl Into<Value>,
        probs: impl Into<Value>,
        dim: impl Into<Dim>,
    ) -> Self {
        Self { temperature: temperature.into(), choice: Categorical::new(probs, dim) }
    }

    /// From the logarithms of weights along `dim`.
    #[track_caller]
    pub fn logits(
        temperature: impl Into<Value>,
        logits: impl Into<Value>,
        dim: impl Into<Dim>,
    ) -> Self {
        Self { temperature: temperature.into(), choice: Categorical::logits(logits, dim) }
    }
}

impl Distribution for RelaxedCategorical {
    fn support(&self) -> Constraint {
        Constraint::Simplex(self.choice.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let dim: Dim = self.choice.dim;
        let scores: Value = self.choice.log_probabilities() - self.temperature * x.ln();
        let constant: Value = dim.size().ln_gamma() + (dim.size() - 1.0) * self.temperature.ln();
        constant + (scores.log_softmax(dim) - x.ln()).sum(dim)
    }

    fn parameters(&self) -> Vec<Parameter> {
        with_temperature(self.choice.parameters(), self.temperature)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let gumbel: Value = -(-noise.uniform().ln()).ln();
        Some(
            ((self.choice.log_probabilities() + gumbel) / self.temperature)
                .softmax(self.choice.dim),
        )
    }
}

fn with_temperature(mut parameters: Vec<Parameter>, temperature: Value) -> Vec<Parameter> {
    parameters.push(Parameter::new("temperature", temperature, Positive));
    parameters
}
