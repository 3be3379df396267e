//! Distributions of counts. Each is written as a ratio of Poisson and gamma densities, whose own
//! form keeps its precision at counts and concentrations of a million.

use super::gamma::{dirichlet_rest, dirichlet_term, standard_gamma};
use super::sampling::{CountNoise, ln_standard_gamma};
use super::{Beta, Dirichlet, Distribution, Noise, Parameter, distribution, family, parameters};
use crate::Constraint::{self, Count, NonNegative, Positive, Real};
use crate::{Dim, Value};

fn poisson(count: Value, rate: Value, ln_rate: Value) -> Value {
    standard_gamma(count + 1.0, rate, ln_rate)
}

fn draw_poisson(rate: Value, noise: &Noise) -> Value {
    CountNoise::new(noise).draw([rate, rate, rate.floor(), f64::INFINITY.into()], |count| {
        poisson(count, rate, rate.ln())
    })
}

/// One outcome's share of a multinomial log probability; the shares less [`all_trials`] make the whole.
fn outcome(count: Value, total: Value, probability: Value, ln_probability: Value) -> Value {
    poisson(count, total * probability, total.ln() + ln_probability)
}

fn all_trials(total: Value) -> Value {
    poisson(total, total, total.ln())
}

/// Like [`outcome`], under a Dirichlet prior; see [`all_prior_trials`]. Likelihood × prior / posterior
/// is the same at any probability, and is most accurate at the posterior mean.
fn prior_outcome(count: Value, total: Value, concentration: Value, sum: Value) -> Value {
    let mean = ((concentration + count) / (sum + total)).detach();
    let density =
        |concentration: Value, sum: Value| dirichlet_term(concentration, sum, mean, mean.ln());
    outcome(count, total, mean, mean.ln())
        + (density(concentration, sum) - density(concentration + count, sum + total))
}

fn all_prior_trials(total: Value, sum: Value) -> Value {
    all_trials(total) + (dirichlet_rest(sum + total) - dirichlet_rest(sum))
}

distribution! {
    /// The Poisson distribution on 0, 1, 2, .. with mean `rate`, which may be 0.
    Poisson(rate: NonNegative) on Count,
    |x| poisson(x, rate, rate.ln()),
    |noise| draw_poisson(rate, noise)
}

distribution! {
    /// A [`Poisson`] count with this `rate`, replaced by 0 with probability `gate`.
    ZeroInflatedPoisson(rate: NonNegative, gate: Constraint::interval(0.0, 1.0)) on Count,
    |x| x.eq(0.0).select(gate.ln().log_add_exp((-gate).ln_1p() - rate), (-gate).ln_1p() + poisson(x, rate, rate.ln())),
    |noise| noise.uniform().lt(gate).select(0.0, draw_poisson(rate, noise))
}

distribution! {
    /// The number of failures before the first success, which has probability `probs`.
    Geometric(probs: Constraint::interval(0.0, 1.0)) on Count,
    |x| x.mul_or_zero((-probs).ln_1p()) + probs.ln(),
    |noise| (noise.uniform().ln() / (-probs).ln_1p()).floor()
}

distribution! {
    /// Counts with this `mean` and the variance `mean + mean² / concentration`.
    NegativeBinomial(mean: Positive, concentration: Positive) on Count,
    |x| {
        // Likelihood × prior / posterior of a Poisson rate, taken at the rate's posterior mean.
        let moving = mean;
        let mean = mean.detach();
        let prior_rate = concentration / mean;
        let rate = ((concentration + x) / (prior_rate + 1.0)).detach();
        let density = |shape: Value, by: Value| standard_gamma(shape, by * rate, by.ln() + rate.ln());
        let ratio = density(concentration, prior_rate) - density(concentration + x, prior_rate + 1.0);
        let log_prob = poisson(x, rate, rate.ln()) + ratio - (mean / concentration).ln_1p();
        log_prob.with_slope(moving, (x - mean) / mean / (1.0 + mean / concentration))
    },
    |noise| draw_poisson(mean / concentration * ln_standard_gamma(concentration, noise).exp(), noise)
}

/// The number of successes in `total` trials.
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

    /// The probabilities of success and of failure, each with its logarithm.
    fn outcomes(&self) -> [(Value, Value); 2] {
        match (self.given, self.is_logits) {
            (logits, true) => {
                [logits, -logits].map(|logits| (logits.sigmoid(), -(-logits).softplus()))
            }
            (probs, false) => [(probs, probs.ln()), (1.0 - probs, (-probs).ln_1p())],
        }
    }

    fn draw_with(&self, noise: CountNoise) -> Value {
        let [(success, _), (failure, _)] = self.outcomes();
        let total = self.total;
        let mode = ((total + 1.0) * success).floor().minimum(total);
        noise.draw([total * success, total * success * failure, mode, total], |count| {
            self.log_density(count)
        })
    }
}

impl Distribution for Binomial {
    fn support(&self) -> Constraint {
        Constraint::CountUpTo(self.total)
    }

    fn log_density(&self, x: Value) -> Value {
        let [success, failure] = self.outcomes();
        let total = self.total;
        outcome(x, total, success.0, success.1) + outcome(total - x, total, failure.0, failure.1)
            - all_trials(total)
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
}

distribution! {
    /// A [`Binomial`] count whose probability is drawn from a [`Beta`].
    BetaBinomial(total: Count, alpha: Positive, beta: Positive) on Constraint::CountUpTo(total),
    |x| prior_outcome(x, total, alpha, alpha + beta) + prior_outcome(total - x, total, beta, alpha + beta) - all_prior_trials(total, alpha + beta),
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
            pub fn new(total: impl Into<Value>, $weights: impl Into<Value>, dim: impl Into<Dim>) -> Self {
                let dim = dim.into();
                Self { total: total.into(), $weights: $weights.into().broadcast(dim), dim }
            }
        }
    };
}

tallies! {
    /// How often each outcome occurs. `probs` are divided by their sum, and may be 0.
    Multinomial(probs)
}

impl Distribution for Multinomial {
    fn support(&self) -> Constraint {
        Constraint::Tallies(self.total, self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { total, probs, dim } = *self;
        outcome(x, total, probs / probs.sum(dim), probs.ln() - probs.sum(dim).ln()).sum(dim)
            - all_trials(total)
    }

    fn parameters(&self) -> Vec<Parameter> {
        [
            parameters!(self; total: Count, probs: NonNegative),
            vec![Parameter::new("sum of probs", self.probs.sum(self.dim), Positive)],
        ]
        .concat()
    }

    /// Each outcome in turn takes a binomial share of the trials that remain.
    fn draw(&self, noise: &Noise) -> Option<Value> {
        let Self { total, probs, dim } = *self;
        let uniforms = CountNoise::new(noise);
        Some(dim.fold(false, Value::from(0.0).broadcast(&noise.dims[..]), |counts, at| {
            let own = probs.at_dim(dim, at);
            let later = dim.positions().gt(at).select(probs, 0.0).sum(dim);
            let share = later.gt(0.0).select(own / (own + later), 1.0);
            dim.positions().eq(at).select(
                Binomial::new(total - counts.sum(dim), share).draw_with(uniforms.at(dim, at)),
                counts,
            )
        }))
    }
}

tallies! {
    /// [`Multinomial`] counts whose probabilities are drawn from a [`Dirichlet`].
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
        Multinomial::new(
            self.total,
            Dirichlet::new(self.concentration, self.dim).draw(noise)?,
            self.dim,
        )
        .draw(noise)
    }
}
