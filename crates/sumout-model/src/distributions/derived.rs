//! Mixtures, and the flat prior.

use super::{Categorical, Distribution, Noise, Parameter};
use crate::{Constraint, Dim, Value};

/// One of several distributions of a family, chosen by a [`Categorical`] that is summed out.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let kinds = m.dim("kinds", 2);
///     let choice = Categorical::new(m.constant(kinds, [0.25, 0.75]), kinds);
///     let rates = m.constant(kinds, [1.0, 2.0]);
///     Mixture::new(choice, Exponential::new(rates)).log_prob(m.input("x", ()))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", 1.0))?.value()[0];
/// let expected = 0.25 * f64::exp(-1.0) + 0.75 * 2.0 * f64::exp(-2.0);
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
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

    /// For each component, its log probability together with the numbers that are `present`.
    fn log_joint(&self, x: Value, present: Value) -> Option<Value> {
        let event = self.event_dims();
        let inside = self.components.support().contains(x) | !present;
        let inside = inside.broadcast(&event[..]).all(event);
        let of_components = self.components.log_marginal(x, present)?;
        Some(self.choice.log_probabilities() + inside.select(of_components, f64::NEG_INFINITY))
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
        // One choice serves for all the numbers of a value.
        let mut per_value = noise.and(());
        for dim in self.event_dims() {
            per_value = per_value.without(dim);
        }
        let dim = self.choice.dim;
        let candidates = self.components.draw(&noise.and(dim))?.broadcast(dim);
        let choice = self.choice.draw(&per_value)?;
        Some(candidates.at_dim(dim, choice))
    }

    fn is_summed_out(&self) -> bool {
        self.components.is_summed_out()
    }

    fn is_reparameterized(&self) -> bool {
        false
    }

    fn has_marginals(&self) -> bool {
        self.components.has_marginals()
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(self.log_joint(x, present)?.log_sum_exp(self.choice.dim))
    }

    /// Chooses a component given the numbers that are present, and lets it draw the others.
    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
        let event = self.event_dims();
        if event.is_empty() {
            return draw;
        }
        let dim = self.choice.dim;
        let conditional = || {
            let posterior = Categorical::logits(self.log_joint(x, present)?, dim);
            let choice = posterior.draw(&Noise::over(&draw.dims_without(&event)).spare())?;
            let noise = Noise::over(&draw.dims_without(&[])).spare().and(dim);
            let plain = self.components.draw(&noise)?.broadcast(&noise.dims[..]);
            Some(self.components.draw_given(x, present, plain).at_dim(dim, choice))
        };
        let conditional = conditional().unwrap_or(f64::NAN.into());
        present.broadcast(&event[..]).any(&event[..]).select(conditional, draw)
    }
}

/// An improper prior: a log density of 0 on the whole of a set. It cannot be drawn from.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Flat::new(Constraint::Real));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", [1.0, 2.0, 6.0]);
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Sgd::new(0.1)).build(&data)?;
/// fit.run(200)?;
/// // Under a flat prior, the mode is the mean of the data.
/// approx::assert_relative_eq!(fit.value("mean")?[0], 3.0, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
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
