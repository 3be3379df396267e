//! The types that the methods of `Distribution` return. They are declared apart from their
//! densities, which need that trait.

use crate::{Dim, Value};

/// Independent copies of a distribution, as one value; made by
/// [`over`](crate::distributions::Distribution::over).
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let pixels = m.dim("pixels", 3);
///     Bernoulli::new(0.25).over(pixels).log_prob(m.input("x", pixels))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [1, 0, 0]))?.value()[0];
/// // One probability for all the pixels together.
/// approx::assert_relative_eq!(found.exp(), 0.25 * 0.75 * 0.75, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Independent<D> {
    pub(crate) base: D,
    pub(crate) dims: Vec<Dim>,
}

/// The distribution of a function of a draw; made by
/// [`transformed`](crate::distributions::Distribution::transformed).
///
/// ```
/// use std::f64::consts::{E, TAU};
/// use sumout::distributions::Exp;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Normal::new(0.0, 1.0).transformed(Exp).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", E))?.value()[0];
/// // The log-normal density.
/// let expected = f64::exp(-0.5) / (E * TAU.sqrt());
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Transformed<D, T> {
    pub(crate) base: D,
    pub(crate) transform: T,
}

/// A discrete distribution that a guide draws from; made by
/// [`sampled`](crate::distributions::Distribution::sampled).
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     m.sample("coin", Bernoulli::new(0.8));
/// }
///
/// fn guide(g: &Trace) {
///     g.sample("coin", Bernoulli::new(0.5).sampled());
/// }
///
/// // The loss is ln q - ln p at one draw of the coin, not its average over both sides.
/// let loss = Svi::new(model, guide).build(&Data::new())?.loss()?;
/// let is_at = |p: f64| approx::relative_eq!(loss, f64::ln(0.5 / p), max_relative = 1e-5);
/// assert!(is_at(0.8) || is_at(0.2));
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sampled<D>(pub(crate) D);

/// A normal distribution whose site is integrated out; made by
/// [`summed_out`](crate::distributions::Distribution::summed_out).
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 3.0).summed_out());
///     m.observe("y", Normal::new(mean, 4.0), 5.0);
/// }
///
/// // Nothing is left to fit, and y is normal with a scale of 5.
/// let mut fit = Svi::new(model, ()).build(&Data::new())?;
/// let expected = 0.5 + f64::ln(5.0 * std::f64::consts::TAU.sqrt());
/// approx::assert_relative_eq!(fit.loss()?, expected, max_relative = 1e-5);
/// approx::assert_relative_eq!(fit.posterior().mean("mean")?[0], 1.8, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SummedOut<D>(pub(crate) D);

/// A distribution given that its value lies within bounds; made by
/// [`truncated`](crate::distributions::Distribution::truncated).
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Exponential::new(1.0).truncated(1.0, 3.0).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 2.0))?.value()[0];
/// // The density, divided by the probability of the bounds.
/// let expected = f64::exp(-2.0) / (f64::exp(-1.0) - f64::exp(-3.0));
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Truncated<D> {
    pub(crate) base: D,
    pub(crate) low: Value,
    pub(crate) high: Value,
}

/// The likelihood of observations that may only bound the true value; made by
/// [`right_censored`](crate::distributions::Distribution::right_censored) and its like. Its draws
/// are of the true value.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let bulbs = m.plate("bulbs", ..);
///     let rate = m.param_in("rate", (), 1.0, Constraint::Positive);
///     let life = Exponential::new(rate).right_censored(m.flags("still lit", bulbs));
///     bulbs.observe("years", life, m.input("years", bulbs));
/// }
///
/// let data = Data::new().with("years", [1.0, 2.0, 5.0]).with("still lit", [false, false, true]);
/// let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.1)).build(&data)?;
/// fit.run(200)?;
/// // Two failures in eight years of use.
/// approx::assert_relative_eq!(fit.value("rate")?[0], 2.0 / 8.0, max_relative = 1e-4);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Censored<D> {
    pub(crate) base: D,
    pub(crate) censoring: Censoring,
}

/// What an observation says of the true value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Censoring {
    /// Where this holds, that it is no larger.
    Left(Value),
    /// Where this holds, that it is no smaller.
    Right(Value),
    /// That it is no smaller, and at most this.
    Interval(Value),
}

/// The distribution of a draw that is moved to the nearer of two limits if it lies beyond them;
/// made by [`clamped`](crate::distributions::Distribution::clamped).
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     Normal::new(0.0, 1.0).clamped(0.0, f64::INFINITY).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 0.0))?.value()[0];
/// // All the negative half is recorded as 0.
/// approx::assert_relative_eq!(found.exp(), 0.5, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Clamped<D> {
    pub(crate) base: D,
    pub(crate) low: Value,
    pub(crate) high: Value,
}

/// A distribution with extra zeros; made by
/// [`zero_inflated`](crate::distributions::Distribution::zero_inflated) and
/// [`hurdle`](crate::distributions::Distribution::hurdle).
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     NegativeBinomial::new(6.0, 2.0).zero_inflated(0.2).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 0))?.value()[0];
/// // A 0 comes from the gate, or else from the count.
/// approx::assert_relative_eq!(found.exp(), 0.2 + 0.8 * 0.25 * 0.25, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ZeroInflated<D> {
    pub(crate) base: D,
    pub(crate) gate: Value,
}
