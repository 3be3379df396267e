//! Distributions of counts, with their samplers. The densities are in `saddle_point.rs`.

use super::cdf::{incomplete_beta, incomplete_gamma};
use super::macros::{distribution, family, parameters};
use super::probability::Probability;
use super::saddle_point::{
    all_prior_trials, all_trials, gamma_poisson, outcome, poisson, prior_outcome,
};
use super::sampling::{CountNoise, CountShape, ENDLESS, FEW, ln_standard_gamma};
use super::{Beta, Dirichlet, Distribution, LogTails, Noise, Parameter};
use crate::Constraint::{self, Count, NonNegative, Positive, Real};
use crate::{Dim, Value};

fn draw_poisson(rate: Value, noise: &Noise) -> Value {
    let uniforms = CountNoise::new(noise);
    let shape =
        CountShape { mean: rate, variance: rate, mode: rate.floor(), most: f64::INFINITY.into() };
    let of_many = uniforms.draw(shape, |count| poisson(count, rate));
    rate.lt(FEW).select(uniforms.events_by(rate, |wait| wait), of_many)
}

/// The tails of a count at `x`, from those of the `wait` for one more event. At 0, where a hurdle
/// takes them, its own probability is much quicker.
fn count_tails(
    count: &dyn Distribution,
    x: Value,
    wait: impl FnOnce() -> LogTails,
) -> Option<LogTails> {
    let is_zero: bool = x.as_constant() == Some(0.0);
    Some(if is_zero { LogTails::from_below(count.log_density(x)) } else { wait().mirrored() })
}

distribution! {
    /// The Poisson distribution on 0, 1, 2, .. with mean `rate`, which may be 0.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Poisson::new(2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3))?.value()[0];
    /// // rate³ exp(-rate) / 3!
    /// approx::assert_relative_eq!(found.exp(), 8.0 * f64::exp(-2.0) / 6.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Poisson(rate: NonNegative) on Count,
    |x| poisson(x, rate),
    |noise| draw_poisson(rate, noise);

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        count_tails(self, x, || incomplete_gamma(x + 1.0, self.rate, self.rate.ln()))
    }
}

distribution! {
    /// A [`Poisson`] count with this `rate`, replaced by 0 with probability `gate`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     ZeroInflatedPoisson::new(2.0, 0.25).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 0))?.value()[0];
    /// // A 0 comes from the gate, or else from the Poisson.
    /// approx::assert_relative_eq!(found.exp(), 0.25 + 0.75 * f64::exp(-2.0), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    ZeroInflatedPoisson(rate: NonNegative, gate: Constraint::interval(0.0, 1.0)) on Count,
    |x| {
        let is_zero = x.eq(0.0);
        let of_zero = gate.ln().log_add_exp((-gate).ln_1p() - rate);
        let of_others = (-gate).ln_1p() + poisson(x, rate);
        is_zero.select(of_zero, of_others)
    },
    |noise| noise.uniform().lt(gate).select(0.0, draw_poisson(rate, noise));

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Poisson::new(self.rate).zero_inflated(self.gate).log_tails(x)
    }
}

distribution! {
    /// The number of failures before the first success, which has probability `probs`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Geometric::new(0.25).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 2))?.value()[0];
    /// // Two failures, then a success.
    /// approx::assert_relative_eq!(found.exp(), 0.75 * 0.75 * 0.25, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Geometric(probs: Constraint::interval(0.0, 1.0)) on Count,
    |x| x.mul_or_zero((-probs).ln_1p()) + probs.ln(),
    |noise| (noise.uniform().ln() / (-probs).ln_1p()).floor();

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(LogTails::from_above((x + 1.0) * (-self.probs).ln_1p()))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        let trials: Value = tails.above / (-self.probs).ln_1p();
        Some((-(-trials).floor() - 1.0).maximum(0.0))
    }
}

distribution! {
    /// Counts with this `mean`, which may be 0, and the variance `mean + mean² / concentration`.
    /// An infinite `concentration` gives a [`Poisson`].
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     NegativeBinomial::new(6.0, 2.0).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 3))?.value()[0];
    /// // 3 failures before the second success, which has probability 2 / (2 + 6).
    /// let expected = 4.0 * 0.25f64.powi(2) * 0.75f64.powi(3);
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    NegativeBinomial(mean: NonNegative, concentration: Positive) on Count,
    |x| gamma_poisson(x, mean, concentration.minimum(ENDLESS)),
    |noise| {
        let concentration = concentration.minimum(ENDLESS);
        let rate = mean / concentration * ln_standard_gamma(concentration, noise).exp();
        draw_poisson(rate, noise)
    };

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let concentration: Value = self.concentration.minimum(ENDLESS);
        let ln_odds: Value = self.mean.ln() - concentration.ln();
        let odds: Value = self.mean / concentration;
        let outcomes: [Probability; 2] = Probability::both_of_odds(odds, ln_odds);
        count_tails(self, x, || incomplete_beta(x + 1.0, concentration, outcomes))
    }
}

/// The number of successes in `total` trials.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| Binomial::new(4.0, 0.25).log_prob(m.input("x", ())));
/// let found = log_prob.evaluate(&Data::new().with("x", 1))?.value()[0];
/// // One success, in any of four places.
/// approx::assert_relative_eq!(found.exp(), 4.0 * 0.25 * 0.75f64.powi(3), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Binomial {
    total: Value,
    given: Value,
    is_logits: bool,
}

impl Binomial {
    /// From the probability of success, which may be 0 or 1.
    #[track_caller]
    pub fn new(total: impl Into<Value>, probs: impl Into<Value>) -> Self {
        Self { total: total.into(), given: probs.into(), is_logits: false }
    }

    /// From the log odds of success.
    #[track_caller]
    pub fn logits(total: impl Into<Value>, logits: impl Into<Value>) -> Self {
        Self { total: total.into(), given: logits.into(), is_logits: true }
    }

    /// The probabilities of success and of failure.
    fn outcomes(&self) -> [Probability; 2] {
        if self.is_logits {
            let of_logits =
                |logits: Value| Probability { value: logits.sigmoid(), ln: -(-logits).softplus() };
            return [self.given, -self.given].map(of_logits);
        }
        Probability::both(self.given)
    }

    fn draw_with(&self, noise: CountNoise) -> Value {
        let [success, failure] = self.outcomes();
        let total = self.total;
        let mode = ((total + 1.0) * success.value).floor().minimum(total);
        let mean = total * success.value;
        let shape = CountShape { mean, variance: mean * failure.value, mode, most: total };
        let of_many = noise.draw(shape, |count| self.log_density(count));

        // The trials from one of the rarer outcome to the next are geometric.
        let is_success_rarer = success.value.le(failure.value);
        let hazard = is_success_rarer.select(failure.ln, success.ln).abs();
        let trials = |wait: Value| (wait / hazard).floor().minimum(ENDLESS) + 1.0;
        let rare = noise.events_by(total, trials);
        let are_few = (total * success.value.minimum(failure.value)).lt(FEW);
        are_few.select(is_success_rarer.select(rare, total - rare), of_many).detach()
    }
}

impl Distribution for Binomial {
    fn support(&self) -> Constraint {
        Constraint::CountUpTo(self.total)
    }

    fn log_density(&self, x: Value) -> Value {
        let [success, failure] = self.outcomes();
        let total = self.total;
        // A hurdle takes this from 1, so it needs its relative precision where it is tiny.
        if x.as_constant() == Some(0.0) {
            return total.mul_or_zero(failure.ln).broadcast(x.dims_without(&[]));
        }
        let successes = outcome(x, total, success);
        let failures = outcome(total - x, total, failure);
        successes + failures - all_trials(total)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let (name, constraint) = if self.is_logits {
            ("logits", Real)
        } else {
            ("probs", Constraint::interval(0.0, 1.0))
        };
        vec![
            Parameter::new("total", self.total, Count),
            Parameter::new(name, self.given, constraint),
        ]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.draw_with(CountNoise::new(noise)))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        count_tails(self, x, || incomplete_beta(x + 1.0, self.total - x, self.outcomes()))
    }
}

distribution! {
    /// A [`Binomial`] count whose probability is drawn from a [`Beta`].
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     BetaBinomial::new(2.0, 3.0, 1.0).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 2))?.value()[0];
    /// // Pólya's urn: each success adds 1 to alpha.
    /// approx::assert_relative_eq!(found.exp(), (3.0 / 4.0) * (4.0 / 5.0), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    BetaBinomial(total: Count, alpha: Positive, beta: Positive) on Constraint::CountUpTo(total),
    |x| {
        let sum = alpha + beta;
        let successes = prior_outcome(x, total, alpha, sum);
        let failures = prior_outcome(total - x, total, beta, sum);
        successes + failures - all_prior_trials(total, sum)
    },
    |noise| Binomial::new(total, Beta::new(alpha, beta).draw(noise)?).draw(noise)?
}

/// Declares counts along a dimension that sum to a total.
macro_rules! tallies {
    ($(#[$doc:meta])* $name:ident($weights:ident)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            total: Value,
            $weights: Value,
            dim: Dim,
        }

        impl $name {
            /// The counts along `dim` of `total` trials.
            #[track_caller]
            pub fn new(
                total: impl Into<Value>,
                $weights: impl Into<Value>,
                dim: impl Into<Dim>,
            ) -> Self {
                let dim = dim.into();
                Self { total: total.into(), $weights: $weights.into().broadcast(dim), dim }
            }
        }
    };
}

tallies! {
    /// How often each outcome occurs. `probs` are divided by their sum, and may be 0.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     let kinds = m.dim("kinds", 3);
    ///     let probs = m.constant(kinds, [0.2, 0.3, 0.5]);
    ///     Multinomial::new(3.0, probs, kinds).log_prob(m.input("x", kinds))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", [2, 0, 1]))?.value()[0];
    /// // The counts can come in three orders.
    /// approx::assert_relative_eq!(found.exp(), 3.0 * 0.2 * 0.2 * 0.5, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Multinomial(probs)
}

impl Distribution for Multinomial {
    fn support(&self) -> Constraint {
        Constraint::Tallies(self.total, self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { total, probs, dim } = *self;
        let sum = probs.sum(dim);
        let probability = Probability { value: probs / sum, ln: probs.ln() - sum.ln() };
        outcome(x, total, probability).sum(dim) - all_trials(total)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut all = parameters!(self; total: Count, probs: NonNegative);
        all.push(Parameter::new("sum of probs", self.probs.sum(self.dim), Positive));
        all
    }

    /// Each outcome in turn takes a binomial share of the trials that remain.
    fn draw(&self, noise: &Noise) -> Option<Value> {
        let Self { total, probs, dim } = *self;
        let uniforms = CountNoise::new(noise);
        let zeros = Value::from(0.0).broadcast(&noise.dims[..]);
        Some(dim.fold(false, zeros, |counts, at| {
            let own = probs.at_dim(dim, at);
            let later = dim.positions().gt(at).select(probs, 0.0).sum(dim);
            let share = later.gt(0.0).select(own / (own + later), 1.0);
            let is_current = dim.positions().eq(at);
            let binomial = Binomial::new(total - counts.sum(dim), share);
            is_current.select(binomial.draw_with(uniforms.at(dim, at)), counts)
        }))
    }
}

tallies! {
    /// [`Multinomial`] counts whose probabilities are drawn from a [`Dirichlet`].
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     let kinds = m.dim("kinds", 3);
    ///     DirichletMultinomial::new(2.0, 1.0, kinds).log_prob(m.input("x", kinds))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", [1, 0, 1]))?.value()[0];
    /// // With concentration 1, the six ways to share two trials are equally likely.
    /// approx::assert_relative_eq!(found.exp(), 1.0 / 6.0, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    DirichletMultinomial(concentration)
}

impl Distribution for DirichletMultinomial {
    fn support(&self) -> Constraint {
        Constraint::Tallies(self.total, self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { total, concentration, dim } = *self;
        let sum = self.concentration.sum(self.dim);
        prior_outcome(x, total, concentration, sum).sum(dim) - all_prior_trials(total, sum)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; total: Count, concentration: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let probs = Dirichlet::new(self.concentration, self.dim).draw(noise)?;
        Multinomial::new(self.total, probs, self.dim).draw(noise)
    }
}
