//! Distributions on whole numbers.

use super::gamma::standard_gamma;
use super::{Distribution, Parameter, family, parameters};
use crate::Constraint::{self, NonNegative, Positive, Real};
use crate::{Dim, Value};

/// The two ways to give probabilities.
#[derive(Clone, Copy, Debug)]
enum Odds {
    Probs(Value),
    Logits(Value),
}

/// 1 with some probability, and otherwise 0. A sampled value also serves as a condition.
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
}

/// One position along a dimension. A sampled value is an index for [`Value::at`].
#[derive(Clone, Copy, Debug)]
pub struct Categorical {
    odds: Odds,
    dim: Dim,
}

impl Categorical {
    /// From weights along `dim`, which are divided by their sum and may be 0.
    #[track_caller]
    pub fn new(probs: impl Into<Value>, dim: impl Into<Dim>) -> Self {
        let dim = dim.into();
        Self { odds: Odds::Probs(probs.into().broadcast(dim)), dim }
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
        let table = match self.odds {
            Odds::Probs(probs) => probs.ln() - probs.sum(self.dim).ln(),
            Odds::Logits(logits) => logits.log_softmax(self.dim),
        };
        table.look_up(self.dim, x.clamped_to(self.dim))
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

family! {
    /// The Poisson distribution on 0, 1, 2, .. with mean `rate`, which may be 0.
    Poisson(rate)
}

impl Distribution for Poisson {
    fn support(&self) -> Constraint {
        Constraint::Count
    }

    fn log_density(&self, x: Value) -> Value {
        standard_gamma(x + 1.0, self.rate, self.rate.ln())
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; rate: NonNegative)
    }
}
