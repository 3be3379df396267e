//! The trait of distributions, and the wrappers that its own methods return.

use std::panic::Location;

use super::{Noise, Transform};
use crate::gaussian::GaussianParts;
use crate::recorded::ExponentialForm;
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
    /// The values that it can take. A site whose support is [`Constraint::Binary`] or
    /// [`Constraint::Category`] is summed out.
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
    /// dimensions.
    fn draw(&self, noise: &Noise) -> Option<Value> {
        let _ = noise;
        None
    }

    /// Whether gradients may pass through its draw, as a continuous site of a guide needs.
    fn is_reparameterized(&self) -> bool {
        self.support().is_continuous()
    }

    /// The name of its type.
    #[doc(hidden)]
    fn family(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// Whether a guide draws a finite site of this distribution, and does not enumerate it.
    #[doc(hidden)]
    fn is_sampled(&self) -> bool {
        false
    }

    /// If it is independent normals or log-normals: their means, their scales, and whether the
    /// latter.
    #[doc(hidden)]
    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        None
    }

    /// Whether a model integrates a site of this distribution out.
    #[doc(hidden)]
    fn is_summed_out(&self) -> bool {
        false
    }

    /// If it is a correlated or a truncated normal, its form for the numbers that are `present`.
    #[doc(hidden)]
    fn as_gaussian(&self, present: Option<Value>) -> Option<GaussianParts> {
        let _ = present;
        None
    }

    /// Its form, if it is of the gamma family.
    #[doc(hidden)]
    fn as_exponential(&self) -> Option<ExponentialForm<Value>> {
        None
    }

    /// Whether [`Distribution::log_marginal`] has an answer for any pattern of missing numbers.
    #[doc(hidden)]
    fn has_marginals(&self) -> bool {
        self.event_dims().is_empty()
    }

    /// The event dimensions along which its numbers depend on one another.
    #[doc(hidden)]
    fn joint_dims(&self) -> Vec<Dim> {
        self.event_dims()
    }

    /// The log density of those numbers of `x` that are `present`, if it is known.
    #[doc(hidden)]
    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let is_all_or_none = !present.varies_along(&self.event_dims());
        is_all_or_none.then(|| present.select(self.log_density(x), 0.0))
    }

    /// Turns a plain `draw` into one given the numbers of `x` that are `present`; NaN if it cannot.
    /// Only the other numbers of the result mean anything.
    #[doc(hidden)]
    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
        let _ = x;
        let event = self.event_dims();
        if event.is_empty() {
            return draw;
        }
        present.broadcast(&event[..]).any(event).select(f64::NAN, draw)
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

    /// The log density at `x`: -∞ outside the support, and NaN if `x` is or a parameter is
    /// invalid.
    #[track_caller]
    fn log_prob(&self, x: Value) -> Value {
        on_behalf_of(None, Location::caller(), || {
            let event = self.event_dims();
            let x = x.broadcast(&event[..]);
            let inside = self.support().contains(x).broadcast(&event[..]).all(&event[..]);
            let outside = x.is_nan().any(event).select(f64::NAN, f64::NEG_INFINITY);
            let mut log_prob = inside.select(self.log_density(x), outside);
            for parameter in self.parameters().iter().filter(|own| own.warning.is_none()) {
                let is_valid = parameter.is_valid();
                let extra_dims = is_valid.dims_without(&log_prob.dims_without(&[]));
                log_prob = is_valid.all(extra_dims).select(log_prob, f64::NAN);
            }
            log_prob
        })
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

impl<D: LocationScale> LocationScale for Independent<D> {
    fn standardize(self) -> (Value, Value, Self) {
        let (loc, scale, base) = self.base.standardize();
        (loc, scale, Self { base, dims: self.dims })
    }
}

/// One of [`Distribution::parameters`].
///
/// ```
/// use sumout::distributions::Parameter;
/// use sumout::{Expression, prelude::*};
///
/// /// The uniform distribution from 0 to a bound.
/// struct UpTo(Value);
///
/// impl Distribution for UpTo {
///     fn support(&self) -> Constraint {
///         Constraint::interval(0.0, self.0)
///     }
///
///     fn log_density(&self, _: Value) -> Value {
///         -self.0.ln()
///     }
///
///     fn parameters(&self) -> Vec<Parameter> {
///         vec![Parameter::new("bound", self.0, Constraint::Positive)]
///     }
/// }
///
/// let log_prob = Expression::new(|m| UpTo(m.input("bound", ())).log_prob(0.5.into()));
/// assert!(log_prob.evaluate(&Data::new().with("bound", -1.0))?.value()[0].is_nan());
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) value: Value,
    pub(crate) constraint: Constraint,
    /// If breaking the constraint is only suspicious, what to say of it.
    pub(crate) warning: Option<&'static str>,
    /// Whether it is the diagonal of a factorisation that the model computes.
    pub(crate) has_pivots: bool,
}

impl Parameter {
    /// `value` must be in `constraint`; here [`Constraint::Real`] allows infinities.
    pub fn new(name: &'static str, value: Value, constraint: Constraint) -> Self {
        Self { name, value, constraint, warning: None, has_pivots: false }
    }

    /// The same, but a value outside the constraint only earns this warning.
    pub(crate) fn or_warn(self, warning: &'static str) -> Self {
        Self { warning: Some(warning), ..self }
    }

    pub(crate) fn is_valid(&self) -> Value {
        self.constraint.admits(self.value)
    }
}

/// Independent copies of a distribution, as one value; made by [`Distribution::over`].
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
    base: D,
    dims: Vec<Dim>,
}

impl<D: Distribution> Distribution for Independent<D> {
    fn support(&self) -> Constraint {
        self.base.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.base.log_density(x).broadcast(&self.dims[..]).sum(&self.dims[..])
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        [self.dims.clone(), self.base.event_dims()].concat()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise)
    }

    fn is_reparameterized(&self) -> bool {
        self.base.is_reparameterized()
    }

    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        self.base.as_normal()
    }

    fn is_summed_out(&self) -> bool {
        self.base.is_summed_out()
    }

    fn as_gaussian(&self, present: Option<Value>) -> Option<GaussianParts> {
        self.base.as_gaussian(present)
    }

    fn as_exponential(&self) -> Option<ExponentialForm<Value>> {
        self.base.as_exponential()
    }

    fn has_marginals(&self) -> bool {
        self.base.has_marginals()
    }

    fn joint_dims(&self) -> Vec<Dim> {
        self.base.joint_dims()
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(self.base.log_marginal(x, present)?.broadcast(&self.dims[..]).sum(&self.dims[..]))
    }

    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
        self.base.draw_given(x, present, draw)
    }
}

/// The distribution of a function of a draw; made by [`Distribution::transformed`].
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
    base: D,
    transform: T,
}

impl<D: Distribution, T: Transform> Distribution for Transformed<D, T> {
    fn support(&self) -> Constraint {
        let [a, b] = self.base.support().bounds().map(|bound| self.transform.forward(bound));
        Constraint::Interval(a.minimum(b), a.maximum(b))
    }

    fn log_density(&self, y: Value) -> Value {
        let x = self.transform.inverse(y);
        let event = self.event_dims();
        // A bound that stands for infinity has no density.
        let is_finite = x.is_finite().all(&event[..]);
        let of_base = self.base.log_density(x);
        let log_jacobian = self.transform.log_slope(x).broadcast(&event[..]).sum(event);
        is_finite.select(of_base - log_jacobian, f64::NEG_INFINITY)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.base.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise).map(|x| self.transform.forward(x))
    }

    fn is_summed_out(&self) -> bool {
        self.base.is_summed_out()
    }

    fn has_marginals(&self) -> bool {
        self.base.has_marginals()
    }

    fn joint_dims(&self) -> Vec<Dim> {
        self.base.joint_dims()
    }

    fn log_marginal(&self, y: Value, present: Value) -> Option<Value> {
        let x = self.transform.inverse(y);
        let event = self.event_dims();
        let is_finite = (x.is_finite() | !present).all(&event[..]);
        let of_base = self.base.log_marginal(x, present)?;
        let log_slopes = present.select(self.transform.log_slope(x), 0.0);
        let log_jacobian = log_slopes.broadcast(&event[..]).sum(event);
        Some(is_finite.select(of_base - log_jacobian, f64::NEG_INFINITY))
    }

    fn draw_given(&self, y: Value, present: Value, draw: Value) -> Value {
        if self.event_dims().is_empty() {
            return draw;
        }
        let [x, draw] = [y, draw].map(|value| self.transform.inverse(value));
        self.transform.forward(self.base.draw_given(x, present, draw))
    }

    fn is_reparameterized(&self) -> bool {
        self.base.is_reparameterized()
    }
}

/// A discrete distribution that a guide draws from; made by [`Distribution::sampled`].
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
pub struct Sampled<D>(D);

impl<D: Distribution> Distribution for Sampled<D> {
    fn support(&self) -> Constraint {
        self.0.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.0.log_density(x)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.0.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.0.draw(noise)
    }

    fn is_reparameterized(&self) -> bool {
        false
    }

    fn is_sampled(&self) -> bool {
        true
    }
}

/// A normal distribution whose site is integrated out; made by [`Distribution::summed_out`].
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
pub struct SummedOut<D>(D);

impl<D: Distribution> Distribution for SummedOut<D> {
    fn support(&self) -> Constraint {
        self.0.support()
    }

    fn log_density(&self, x: Value) -> Value {
        self.0.log_density(x)
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.0.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.0.draw(noise)
    }

    fn is_reparameterized(&self) -> bool {
        self.0.is_reparameterized()
    }

    fn family(&self) -> &'static str {
        self.0.family()
    }

    fn as_normal(&self) -> Option<(Value, Value, bool)> {
        self.0.as_normal()
    }

    fn as_gaussian(&self, present: Option<Value>) -> Option<GaussianParts> {
        self.0.as_gaussian(present)
    }

    fn has_marginals(&self) -> bool {
        self.0.has_marginals()
    }

    fn joint_dims(&self) -> Vec<Dim> {
        self.0.joint_dims()
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        self.0.log_marginal(x, present)
    }

    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
        self.0.draw_given(x, present, draw)
    }

    fn is_summed_out(&self) -> bool {
        true
    }
}

impl<D: LocationScale> LocationScale for SummedOut<D> {
    fn standardize(self) -> (Value, Value, Self) {
        let (loc, scale, standard) = self.0.standardize();
        (loc, scale, Self(standard))
    }
}
