//! Distributions on whole numbers.

use super::bisection::{draw_by_halving, is_worth_halving};
use super::macros::{distribution, family, parameters};
use super::{Distribution, LogTails, Noise, Parameter};
use crate::Constraint::{self, NonNegative, Positive, Real};
use crate::{Dim, Value};

/// The two ways to give probabilities.
#[derive(Clone, Copy, Debug)]
enum Odds {
    Probs(Value),
    Logits(Value),
}

/// 1 with some probability, and otherwise 0. A sampled value also serves as a condition.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Bernoulli::logits(f64::ln(3.0)).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", true))?.value()[0];
/// // Odds of 3 to 1.
/// approx::assert_relative_eq!(found.exp(), 0.75, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Bernoulli(Odds);

impl Bernoulli {
    /// From the probability of 1, which may be 0 or 1.
    #[track_caller]
    pub fn new(probs: impl Into<Value>) -> Self {
        Self(Odds::Probs(probs.into()))
    }

    /// From the log odds of 1, which may be infinite.
    #[track_caller]
    pub fn logits(logits: impl Into<Value>) -> Self {
        Self(Odds::Logits(logits.into()))
    }

    pub(super) fn log_odds(&self) -> Value {
        match self.0 {
            Odds::Probs(probs) => probs.logit(),
            Odds::Logits(logits) => logits,
        }
    }
}

impl Distribution for Bernoulli {
    fn support(&self) -> Constraint {
        Constraint::Binary
    }

    fn log_density(&self, x: Value) -> Value {
        let (ln_one, ln_zero) = match self.0 {
            Odds::Probs(probs) => (probs.ln(), (-probs).ln_1p()),
            Odds::Logits(logits) => (-(-logits).softplus(), -logits.softplus()),
        };
        x.mul_or_zero(ln_one) + (1.0 - x).mul_or_zero(ln_zero)
    }

    fn parameters(&self) -> Vec<Parameter> {
        vec![match self.0 {
            Odds::Probs(probs) => Parameter::new("probs", probs, Constraint::interval(0.0, 1.0)),
            Odds::Logits(logits) => Parameter::new("logits", logits, Real),
        }]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(match self.0 {
            Odds::Probs(probs) => noise.uniform().lt(probs),
            Odds::Logits(logits) => noise.uniform().logit().lt(logits),
        })
    }
}

/// One position along a dimension. A sampled value is an index for [`Value::at`].
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let kinds = m.dim("kinds", 3);
///     let weights = m.constant(kinds, [1.0, 2.0, 5.0]);
///     Categorical::new(weights, kinds).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 2))?.value()[0];
/// // Positions count from 0, and the weights need not sum to 1.
/// approx::assert_relative_eq!(found.exp(), 5.0 / 8.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Categorical {
    odds: Odds,
    pub(super) dim: Dim,
}

impl Categorical {
    /// From weights along `dim`, which are divided by their sum and may be 0.
    #[track_caller]
    pub fn new(probs: impl Into<Value>, dim: impl Into<Dim>) -> Self {
        let dim = dim.into();
        Self { odds: Odds::Probs(probs.into().broadcast(dim)), dim }
    }

    pub(super) fn log_probabilities(&self) -> Value {
        match self.odds {
            Odds::Probs(probs) => probs.ln() - probs.sum(self.dim).ln(),
            Odds::Logits(logits) => logits.log_softmax(self.dim),
        }
    }

    /// From the logarithms of weights along `dim`, which may be -∞.
    #[track_caller]
    pub fn logits(logits: impl Into<Value>, dim: impl Into<Dim>) -> Self {
        let dim = dim.into();
        Self { odds: Odds::Logits(logits.into().broadcast(dim)), dim }
    }
}

impl Distribution for Categorical {
    fn support(&self) -> Constraint {
        Constraint::Category(self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        self.log_probabilities().look_up(self.dim, x.clamped_to(self.dim))
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let log_probabilities = self.log_probabilities();
        if is_worth_halving(log_probabilities, self.dim, noise) {
            return Some(draw_by_halving(log_probabilities.exp(), self.dim, noise));
        }
        // The largest of the log probabilities plus Gumbel noise.
        let exponential = -noise.and(self.dim).uniform().ln();
        Some((log_probabilities - exponential.ln()).rounded_argmax(self.dim))
    }

    fn parameters(&self) -> Vec<Parameter> {
        match self.odds {
            Odds::Probs(probs) => vec![
                Parameter::new("probs", probs, NonNegative),
                Parameter::new("sum of probs", probs.sum(self.dim), Positive),
            ],
            Odds::Logits(logits) => vec![Parameter::new("logits", logits, Real)],
        }
    }
}

fn whole_numbers() -> Constraint {
    Constraint::integers(f64::NEG_INFINITY, f64::INFINITY)
}

distribution! {
    /// Each whole number from `low` to `high`, both included, with the same probability.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let die = m.sample("die", DiscreteUniform::new(1.0, 6.0));
    ///     m.observe("heads", Binomial::new(die, 0.5), 6.0);
    /// }
    ///
    /// // It is summed out, and only six coins can show six heads.
    /// let mut fit = Svi::new(model, ()).build(&Data::new())?;
    /// assert_eq!(fit.posterior().most_likely("die")?[0], 6);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    DiscreteUniform(low: whole_numbers(), high: whole_numbers()) on Constraint::Integers(low, high),
    |_x| -(high - low + 1.0).ln(),
    |noise| (low + ((high - low + 1.0) * noise.uniform()).floor()).minimum(high);

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let count: Value = self.high - self.low + 1.0;
        let below: Value = ((x - self.low + 1.0) / count).ln();
        let above: Value = ((self.high - x) / count).ln();
        Some(LogTails { below, above }.by_smaller())
    }
}
