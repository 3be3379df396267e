//! Distributions on whole numbers.

use super::bisection::{draw_by_halving, is_worth_halving};
use super::macros::parameters;
use super::{Distribution, Noise, Parameter};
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

/// A position along `categories`: how many of the increasing `cutpoints` lie below `predictor` plus
/// standard logistic noise.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let grades = m.dim("grades", 3);
///     let cuts = m.dim("cuts", 2);
///     let cutpoints = m.constant(cuts, [-1.0, 2.0]);
///     OrderedLogistic::new(0.5, cutpoints, cuts, grades).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 1))?.value()[0];
/// // The middle grade lies between the two cutpoints.
/// let sigmoid = |x: f64| 1.0 / (1.0 + f64::exp(-x));
/// let expected = sigmoid(2.0 - 0.5) - sigmoid(-1.0 - 0.5);
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct OrderedLogistic {
    predictor: Value,
    cutpoints: Value,
    cuts: Dim,
    categories: Dim,
}

impl OrderedLogistic {
    /// `cutpoints` lie along `cuts`, which has one position fewer than `categories`.
    #[track_caller]
    pub fn new(
        predictor: impl Into<Value>,
        cutpoints: Value,
        cuts: impl Into<Dim>,
        categories: impl Into<Dim>,
    ) -> Self {
        let cuts = cuts.into();
        let categories = categories.into();
        let size = categories.size();
        let fits = size.eq(cuts.size() + 1.0);
        categories.require("size", size, fits, "one more than the number of cutpoints");
        Self { predictor: predictor.into(), cutpoints, cuts, categories }
    }
}

impl Distribution for OrderedLogistic {
    fn support(&self) -> Constraint {
        Constraint::Category(self.categories)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { predictor, cutpoints, cuts, categories } = *self;
        let has_cut_below = categories.positions().gt(0.0);
        let below =
            has_cut_below.select(cutpoints.slice(cuts, -1.0, categories), f64::NEG_INFINITY);
        let has_cut_above = categories.positions().lt(cuts.size());
        let above = has_cut_above.select(cutpoints.slice(cuts, 0.0, categories), f64::INFINITY);
        // The difference of two sigmoids as a product, which neither underflows nor cancels.
        let at = |table: Value| table.look_up(categories, x.clamped_to(categories));
        // A cutpoint that is not there costs nothing, even if the predictor is infinite too.
        let cost = |cut: Value, excess: Value| cut.is_finite().select(excess.softplus(), 0.0);
        at((-(below - above).exp_m1()).ln())
            - cost(at(above), predictor - at(above))
            - cost(at(below), at(below) - predictor)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; predictor: Real, cutpoints: Constraint::Ordered(self.cuts))
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let latent = self.predictor + noise.uniform().logit();
        let cuts_below = self.cutpoints.lt(latent).sum(self.cuts);
        Some(cuts_below.clamped_to(self.categories))
    }
}
