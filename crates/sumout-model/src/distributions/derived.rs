//! Distributions that are made from others, and the flat one.

use super::{Categorical, Distribution, Noise, Parameter};
use crate::{Constraint, Dim, Value};

/// A strictly monotonic function of one number, for [`Distribution::transformed`].
pub trait Transform {
    /// The function.
    fn forward(&self, x: Value) -> Value;
    /// Its inverse.
    fn inverse(&self, y: Value) -> Value;
    /// The logarithm of the absolute value of its slope at `x`.
    fn log_slope(&self, x: Value) -> Value;
}

/// `loc + scale × x`, for any `scale` but 0.
#[derive(Clone, Copy, Debug)]
pub struct Affine(Value, Value);

impl Affine {
    /// The transform with this shift and factor.
    #[track_caller]
    pub fn new(loc: impl Into<Value>, scale: impl Into<Value>) -> Self {
        Self(loc.into(), scale.into())
    }
}

impl Transform for Affine {
    fn forward(&self, x: Value) -> Value {
        self.0 + self.1 * x
    }

    fn inverse(&self, y: Value) -> Value {
        (y - self.0) / self.1
    }

    fn log_slope(&self, _: Value) -> Value {
        self.1.abs().ln()
    }
}

/// eˣ.
#[derive(Clone, Copy, Debug)]
pub struct Exp;

impl Transform for Exp {
    fn forward(&self, x: Value) -> Value {
        x.exp()
    }

    fn inverse(&self, y: Value) -> Value {
        y.ln()
    }

    fn log_slope(&self, x: Value) -> Value {
        x
    }
}

/// 1 / (1 + e⁻ˣ).
#[derive(Clone, Copy, Debug)]
pub struct Sigmoid;

impl Transform for Sigmoid {
    fn forward(&self, x: Value) -> Value {
        x.sigmoid()
    }

    fn inverse(&self, y: Value) -> Value {
        y.logit()
    }

    fn log_slope(&self, x: Value) -> Value {
        -x.softplus() - (-x).softplus()
    }
}

/// See [`Distribution::transformed`].
#[derive(Clone, Debug)]
pub struct Transformed<D, T>(pub(super) D, pub(super) T);

impl<D: Distribution, T: Transform> Distribution for Transformed<D, T> {
    fn support(&self) -> Constraint {
        let [a, b] = self.0.support().bounds().map(|bound| self.1.forward(bound));
        Constraint::Interval(a.minimum(b), a.maximum(b))
    }

    fn log_density(&self, y: Value) -> Value {
        let x = self.1.inverse(y);
        let event = self.event_dims();
        // A bound that stands for infinity has no density.
        x.is_finite().all(&event[..]).select(
            self.0.log_density(x) - self.1.log_slope(x).broadcast(&event[..]).sum(event),
            f64::NEG_INFINITY,
        )
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.0.parameters()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.0.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.0.draw(noise).map(|x| self.1.forward(x))
    }

    fn is_reparameterized(&self) -> bool {
        self.0.is_reparameterized()
    }
}

/// One of several distributions of a family, chosen by a [`Categorical`] that is summed out.
#[derive(Clone, Debug)]
pub struct Mixture<D> {
    choice: Categorical,
    components: D,
}

impl<D: Distribution> Mixture<D> {
    /// The parameters of `components` vary along the dimension of `choice`.
    pub fn new(choice: Categorical, components: D) -> Self {
        Self { choice, components }
    }
}

impl<D: Distribution> Distribution for Mixture<D> {
    fn support(&self) -> Constraint {
        let dim = self.choice.dim;
        match self.components.support() {
            Constraint::Interval(low, high) => {
                Constraint::Interval(low.broadcast(dim).min(dim), high.broadcast(dim).max(dim))
            }
            Constraint::CountUpTo(most) => Constraint::CountUpTo(most.broadcast(dim).max(dim)),
            shared => shared,
        }
    }

    fn log_density(&self, x: Value) -> Value {
        (self.choice.log_probabilities() + self.components.log_prob(x)).log_sum_exp(self.choice.dim)
    }

    fn parameters(&self) -> Vec<Parameter> {
        [self.choice.parameters(), self.components.parameters()].concat()
    }

    fn event_dims(&self) -> Vec<Dim> {
        self.components.event_dims()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let per_value =
            self.event_dims().into_iter().fold(noise.and(()), |noise, dim| noise.without(dim));
        Some(
            self.components
                .draw(&noise.and(self.choice.dim))?
                .broadcast(self.choice.dim)
                .at_dim(self.choice.dim, self.choice.draw(&per_value)?),
        )
    }

    fn is_reparameterized(&self) -> bool {
        false
    }
}

/// An improper prior: a log density of 0 on the whole of a set. It cannot be drawn from.
#[derive(Clone, Copy, Debug)]
pub struct Flat(Constraint);

impl Flat {
    /// The flat prior on `support`.
    pub fn new(support: Constraint) -> Self {
        Self(support)
    }
}

impl Distribution for Flat {
    fn support(&self) -> Constraint {
        self.0
    }

    fn log_density(&self, _: Value) -> Value {
        0.0.into()
    }
}

/// See [`Distribution::sampled`].
#[derive(Clone, Debug)]
pub struct Sampled<D>(pub(super) D);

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
