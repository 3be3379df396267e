//! Mixtures, as one site.

use super::distribution::tails_of;
use super::unlike::{Families, Unlike};
use super::{Categorical, Distribution, Hints, LogTails, Noise, Parameter};
use crate::{Constraint, Dim, Value};

/// One of several distributions, chosen by a [`Categorical`] that is summed out.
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

impl Mixture<Unlike> {
    /// A mixture of unlike families: a tuple of them, one for each position of `choice`. They must
    /// be all continuous or all discrete.
    ///
    /// ```
    /// use std::f64::consts::{PI, TAU};
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| {
    ///     let kinds = m.dim("kinds", 2);
    ///     let choice = Categorical::new(m.constant(kinds, [0.9, 0.1]), kinds);
    ///     let with_outliers = Mixture::of(choice, (Normal::new(0.0, 1.0), Cauchy::new(0.0, 5.0)));
    ///     with_outliers.log_prob(m.input("x", ()))
    /// });
    /// let found = log_prob.evaluate(&Data::new().with("x", 0.0))?.value()[0];
    /// let expected = 0.9 / TAU.sqrt() + 0.1 / (5.0 * PI);
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    #[track_caller]
    pub fn of(choice: Categorical, families: impl Families) -> Self {
        Self { choice, components: Unlike::new(choice.dim, families) }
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
            Constraint::Integers(low, high) => {
                Constraint::Integers(low.broadcast(dim).min(dim), high.broadcast(dim).max(dim))
            }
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

    fn is_reparameterized(&self) -> bool {
        false
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(self.log_joint(x, present)?.log_sum_exp(self.choice.dim))
    }

    /// Chooses a component given the numbers that are present, and lets it draw the others.
    fn draw_given(&self, x: Value, present: Value, draw: Value, noise: &Noise) -> Value {
        let event = self.event_dims();
        if event.is_empty() {
            return draw;
        }
        let dim = self.choice.dim;
        let conditional = || {
            let posterior = Categorical::logits(self.log_joint(x, present)?, dim);
            let choice = posterior.draw(&Noise::over(&draw.dims_without(&event)).spare())?;
            let noise = noise.and(dim);
            let plain = self.components.draw(&noise)?.broadcast(&noise.dims[..]);
            Some(self.components.draw_given(x, present, plain, &noise).at_dim(dim, choice))
        };
        let conditional = conditional().unwrap_or(f64::NAN.into());
        present.broadcast(&event[..]).any(&event[..]).select(conditional, draw)
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let LogTails { below, above } = tails_of(&self.components, x)?;
        let mixed =
            |tail: Value| (self.choice.log_probabilities() + tail).log_sum_exp(self.choice.dim);
        Some(LogTails { below: mixed(below), above: mixed(above) }.by_smaller())
    }

    fn hints(&self) -> Hints {
        let Hints { is_summed_out, has_masses, .. } = self.components.hints();
        Hints { is_summed_out, has_masses, ..Hints::of(self) }
    }
}
