//! The trait of distributions.

use std::panic::Location;

use super::cdf::{self, LogTails};
use super::parameter::where_valid;
use super::wrappers::types::{
    Censored, Censoring, Clamped, Independent, Sampled, SummedOut, Transformed, Truncated,
    ZeroInflated,
};
use super::{Hints, Noise, Parameter, Transform};
use crate::tracer::on_behalf_of;
use crate::{Constraint, Dim, IntoDims, Value};

/// A family of distributions at given parameters. Implement it to add your own.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// /// The density `power × x^(power - 1)` from 0 to 1.
/// struct Power(Value);
///
/// impl Distribution for Power {
///     fn support(&self) -> Constraint {
///         Constraint::interval(0.0, 1.0)
///     }
///
///     fn log_density(&self, x: Value) -> Value {
///         self.0.ln() + (self.0 - 1.0) * x.ln()
///     }
/// }
///
/// let log_prob = Expression::new(|m| Power(3.0.into()).log_prob(m.input("x", m.dim("n", 2))));
/// let found = log_prob.evaluate(&Data::new().with("x", [0.5, 2.0]))?;
/// approx::assert_relative_eq!(found.value()[0].exp(), 0.75, max_relative = 1e-5);
/// assert_eq!(found.value()[1], f64::NEG_INFINITY); // outside the support
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait Distribution {
    /// The values that it can take. A latent site is summed out if this is [`Constraint::Binary`],
    /// a [`Constraint::Category`], or whole numbers between constant bounds.
    fn support(&self) -> Constraint;

    /// The log density at `x`, summed over the [event dimensions](Distribution::event_dims). It may
    /// assume that `x` is in the support and that the parameters are valid.
    fn log_density(&self, x: Value) -> Value;

    /// The parameters and what each must be. A fit checks them, and names any that is wrong.
    fn parameters(&self) -> Vec<Parameter> {
        Vec::new()
    }

    /// The dimensions of a single value.
    fn event_dims(&self) -> Vec<Dim> {
        self.support().joined_dims()
    }

    /// A draw, as a function of the parameters and of `noise`, which must have the event
    /// dimensions. By default it chooses among finitely many values, or inverts
    /// [`log_tails`](Distribution::log_tails).
    fn draw(&self, noise: &Noise) -> Option<Value> {
        if !self.event_dims().is_empty() {
            return None;
        }
        let noise: Noise = noise.spare();
        cdf::draw_finite(self.support(), |x| self.log_density(x), &noise).or_else(|| {
            // No random stream is taken unless there is something to invert.
            self.log_tails(f64::NAN.into())?;
            quantile_of(self, LogTails::of_probability(noise.uniform()))
        })
    }

    /// Whether gradients may pass through its draw, as a continuous site of a guide needs.
    fn is_reparameterized(&self) -> bool {
        self.support().is_continuous()
    }

    /// For a single number: the log probabilities of a value up to `x`, and of one above it. It may
    /// assume that `x` is in the support, and not at its top. Censoring and truncation need it.
    ///
    /// By default, the probabilities of finitely many values are added up.
    fn log_tails(&self, x: Value) -> Option<LogTails> {
        cdf::finite_tails(self.support(), |x| self.log_density(x), x)
    }

    /// The inverse of [`log_tails`](Distribution::log_tails), where it has a closed form. It may
    /// assume that both `tails` are finite. Without it, the inverse is found by bisection.
    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        let _ = tails;
        None
    }

    /// For a vector: the log density of those numbers of `x` that are `present`. A site needs it to
    /// have a mask that varies along its event dimensions.
    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let is_all_or_none: bool = !present.varies_along(&self.event_dims());
        is_all_or_none.then(|| present.select(self.log_density(x), 0.0))
    }

    /// For a vector: a draw given the numbers of `x` that are `present`, made from a plain `draw`
    /// or from fresh `noise`. Only the other numbers of the result are read. By default they are
    /// NaN, unless no number is present.
    fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        let _ = (x, noise);
        let event: Vec<Dim> = self.event_dims();
        if event.is_empty() {
            return draw;
        }
        present.broadcast(&event[..]).any(event).select(f64::NAN, draw)
    }

    /// What the engine knows of its own families.
    #[doc(hidden)]
    fn hints(&self) -> Hints {
        Hints::of(self)
    }

    /// The log density at `x`: -∞ outside the support, and NaN if `x` is or a parameter is
    /// invalid.
    #[track_caller]
    fn log_prob(&self, x: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            let event: Vec<Dim> = self.event_dims();
            let x: Value = x.broadcast(&event[..]);
            let inside: Value = self.support().contains(x).broadcast(&event[..]).all(&event[..]);
            let outside: Value = x.is_nan().any(event).select(f64::NAN, f64::NEG_INFINITY);
            let log_prob: Value = inside.select(self.log_density(x), outside);
            where_valid(&self.parameters(), log_prob)
        })
    }

    /// ln P(X ≤ `x`), at any number. It is NaN if `x` is or a parameter is invalid.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_cdf = Expression::new(|m| Poisson::new(2.0).log_cdf(m.input("x", ())));
    /// let found = log_cdf.evaluate(&Data::new().with("x", 1))?.value()[0];
    /// approx::assert_relative_eq!(found.exp(), (1.0 + 2.0) * f64::exp(-2.0), max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    fn log_cdf(&self, x: Value) -> Value {
        checked(self, x, || Some(tails_of(self, x)?.below))
    }

    /// ln P(X > `x`), the complement of [`log_cdf`](Distribution::log_cdf).
    #[track_caller]
    fn log_survival(&self, x: Value) -> Value {
        checked(self, x, || Some(tails_of(self, x)?.above))
    }

    /// The quantile: the least x whose [`log_cdf`](Distribution::log_cdf) is `log_p` or more.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let quantile = Expression::new(|m| Chi2::new(1.0).inverse_log_cdf(m.input("p", ()).ln()));
    /// let found = quantile.evaluate(&Data::new().with("p", 0.95))?.value()[0];
    /// approx::assert_relative_eq!(found.sqrt(), 1.959_964, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    fn inverse_log_cdf(&self, log_p: Value) -> Value {
        checked(self, log_p, || quantile_of(self, LogTails::from_below(log_p)))
    }

    /// The least x whose [`log_survival`](Distribution::log_survival) is `log_p` or less.
    #[track_caller]
    fn inverse_log_survival(&self, log_p: Value) -> Value {
        checked(self, log_p, || quantile_of(self, LogTails::from_above(log_p)))
    }

    /// For a guide: draw this discrete site and use the score function, where enumerating it would
    /// cost too much.
    fn sampled(self) -> Sampled<Self>
    where
        Self: Sized,
    {
        Sampled(self)
    }

    /// For a model: integrate this normal site out exactly, so that no guide or sampler sees it. It
    /// may be a [`Normal`](super::Normal), a [`MultivariateNormal`](super::MultivariateNormal) or a
    /// [`TruncatedNormal`](super::TruncatedNormal), and must enter only the means of other normal
    /// sites, linearly.
    fn summed_out(self) -> SummedOut<Self>
    where
        Self: Sized,
    {
        SummedOut(self)
    }

    /// The distribution of `transform` of each number of a continuous draw. The support becomes an
    /// interval, so that of this distribution should be one too.
    fn transformed<T: Transform>(self, transform: T) -> Transformed<Self, T>
    where
        Self: Sized,
    {
        Transformed { base: self, transform }
    }

    /// Independent copies along `dims`, taken together as one value.
    fn over(self, dims: impl IntoDims) -> Independent<Self>
    where
        Self: Sized,
    {
        Independent { base: self, dims: dims.into_dims() }
    }

    /// The distribution given that the value lies from `low` to `high`, both included. Either may
    /// be infinite.
    #[track_caller]
    fn truncated(self, low: impl Into<Value>, high: impl Into<Value>) -> Truncated<Self>
    where
        Self: Sized,
    {
        Truncated { base: self, low: low.into(), high: high.into() }
    }

    /// For an observation: where `is_censored`, the true value is the observed one or more.
    fn right_censored(self, is_censored: Value) -> Censored<Self>
    where
        Self: Sized,
    {
        Censored { base: self, censoring: Censoring::Right(is_censored) }
    }

    /// For an observation: where `is_censored`, the true value is the observed one or less.
    fn left_censored(self, is_censored: Value) -> Censored<Self>
    where
        Self: Sized,
    {
        Censored { base: self, censoring: Censoring::Left(is_censored) }
    }

    /// For an observation: the true value lies from the observed one to `upper`, both included.
    /// Either may be infinite, and where they are equal the value is exact.
    #[track_caller]
    fn interval_censored(self, upper: impl Into<Value>) -> Censored<Self>
    where
        Self: Sized,
    {
        Censored { base: self, censoring: Censoring::Interval(upper.into()) }
    }

    /// The distribution of a draw that is recorded as `low` if it is less, and as `high` if it is
    /// more: censoring at known limits. Either may be infinite.
    #[track_caller]
    fn clamped(self, low: impl Into<Value>, high: impl Into<Value>) -> Clamped<Self>
    where
        Self: Sized,
    {
        Clamped { base: self, low: low.into(), high: high.into() }
    }

    /// The distribution of a draw that is replaced by 0 with probability `gate`. The `sigmoid` of a
    /// logit is exact as a gate, however large the logit.
    #[track_caller]
    fn zero_inflated(self, gate: impl Into<Value>) -> ZeroInflated<Self>
    where
        Self: Sized,
    {
        ZeroInflated { base: self, gate: gate.into() }
    }

    /// 0 with probability `gate`, and otherwise a draw given that it is above 0.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     Poisson::new(2.0).hurdle(0.25).log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 1))?.value()[0];
    /// let expected = 0.75 * 2.0 * f64::exp(-2.0) / (1.0 - f64::exp(-2.0));
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    fn hurdle(self, gate: impl Into<Value>) -> ZeroInflated<Truncated<Self>>
    where
        Self: Sized,
    {
        let least: f64 = if self.support().is_continuous() { 0.0 } else { 1.0 };
        let base = Truncated { base: self, low: least.into(), high: f64::INFINITY.into() };
        ZeroInflated { base, gate: gate.into() }
    }
}

/// A family with a location and a scale, for
/// [`Scope::sample_non_centered`](crate::Scope::sample_non_centered).
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     m.sample_non_centered("effect", Normal::new(10.0, 2.0));
/// }
///
/// let mut fit = Svi::new(model, AutoDelta::new()).build(&Data::new())?;
/// fit.set("effect.standard", 1.5)?;
/// assert_eq!(fit.posterior().draws("effect")?[0], 10.0 + 2.0 * 1.5);
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait LocationScale: Distribution {
    /// Its location, its scale, and the same distribution with 0 and 1 for them.
    fn standardize(self) -> (Value, Value, Self);
}

/// The tails of `distribution` at any number, if it has a CDF.
pub(super) fn tails_of(distribution: &(impl Distribution + ?Sized), x: Value) -> Option<LogTails> {
    let range: cdf::Range = range_of(distribution)?;
    range.tails(x, |x| {
        distribution.log_tails(x).or_else(|| {
            // A hurdle needs only the tails at the first count, which its probability gives.
            let first = || LogTails::from_below(distribution.log_density(x).minimum(0.0));
            range.starts_at(x).then(first)
        })
    })
}

/// The least number at which `distribution` reaches any `tails`, if it has a CDF.
pub(super) fn quantile_of(
    distribution: &(impl Distribution + ?Sized),
    tails: LogTails,
) -> Option<Value> {
    let range: cdf::Range = range_of(distribution)?;
    range.quantile(tails, |tails| {
        distribution.inverse_log_tails(tails).or_else(|| {
            let log_density = |x: Value| distribution.log_density(x);
            cdf::search(range, tails, |x| tails_of(distribution, x), log_density)
        })
    })
}

fn range_of(distribution: &(impl Distribution + ?Sized)) -> Option<cdf::Range> {
    let is_single: bool = distribution.event_dims().is_empty();
    is_single.then(|| cdf::Range::of(distribution.support(), distribution.hints().has_masses))?
}

/// The `answer` to a user's question about the CDF at `argument`, with the checks of `log_prob`.
#[track_caller]
fn checked(
    distribution: &(impl Distribution + ?Sized),
    argument: Value,
    answer: impl FnOnce() -> Option<Value>,
) -> Value {
    on_behalf_of(None, Location::caller(), || {
        let answer: Value = answer().unwrap_or_else(cdf::refuse_for_lack_of_cdf);
        where_valid(&distribution.parameters(), argument.is_nan().select(f64::NAN, answer))
    })
}
