//! The gamma family. With a concentration of a million, the textbook terms are each 10⁷ and their
//! sum is about 1, so densities are written in ratios that are near 1 where it matters
//! (Loader, "Fast and accurate computation of binomial probabilities", 2000).

use super::cdf::{incomplete_beta, incomplete_gamma};
use super::macros::{family, parameters};
use super::probability::Probability;
use super::sampling::{ln_gamma_slope, ln_standard_gamma};
use super::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::Constraint::{self, NonNegative, Positive};
use crate::recorded::ExponentialForm;
use crate::{Dim, Value};

/// Up to this concentration the textbook terms lose less than two digits, and are quicker.
const MODEST: f64 = 8.0;

fn is_modest(concentration: Value) -> bool {
    concentration.as_constant().is_some_and(|concentration| concentration <= MODEST)
}

/// The log density of Gamma(`shape`, 1) at `y`. Its logarithm comes separately, since the caller
/// may know it where `y` underflows.
pub(super) fn standard_gamma(shape: Value, y: Value, ln_y: Value) -> Value {
    if is_modest(shape) {
        return (shape - 1.0).mul_or_zero(ln_y) - y - shape.ln_gamma();
    }
    let excess = (y - shape) / shape;
    // The slope of ln(1 + u) - u is given outright: as a difference of two slopes it would cancel.
    let bend = (excess.ln_1p() - excess).detach().with_slope(excess, -excess / (1.0 + excess));
    let far = (shape - 1.0).mul_or_zero(ln_y - shape.ln()) - (y - shape);
    excess.abs().lt(0.5).select((shape - 1.0) * bend - excess, far)
        - (shape.ln() + shape.ln_gamma_rest())
}

/// One component's share of a Dirichlet's log density; see [`dirichlet_rest`].
fn dirichlet_term(concentration: Value, total: Value, x: Value, ln_x: Value) -> Value {
    standard_gamma(concentration, total * x, total.ln() + ln_x) + total.ln()
}

/// With the shares of all components, which must sum to 1, this makes the log density.
fn dirichlet_rest(total: Value) -> Value {
    total.ln_gamma_rest()
}

family! {
    /// The gamma distribution on 0 and above, with mean `concentration / rate`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Gamma::new(3.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 1.5))?.value()[0];
    /// // rate³ x² exp(-rate x) / Γ(3)
    /// let expected = 8.0 * 2.25 * f64::exp(-3.0) / 2.0;
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Gamma(concentration, rate)
}

impl Gamma {
    /// `x`, with the gradients that it would have as a draw: those that keep its quantile.
    #[track_caller]
    pub fn as_draw(&self, x: Value) -> Value {
        let fixed = x.detach();
        let y = (self.rate * x).detach();
        let slope = fixed * ln_gamma_slope(self.concentration.detach(), y, y.ln());
        fixed.with_slope(self.concentration, slope).with_slope(self.rate, -fixed / self.rate)
    }

    fn exponential_form(&self) -> ExponentialForm<Value> {
        let Self { concentration: shape, rate } = *self;
        ExponentialForm {
            family: "gamma",
            weights: [shape - 1.0, -rate],
            constant: shape * rate.ln() - shape.ln_gamma(),
            means: [shape.digamma() - rate.ln(), shape / rate],
        }
    }
}

impl Distribution for Gamma {
    fn support(&self) -> Constraint {
        NonNegative
    }

    fn log_density(&self, x: Value) -> Value {
        standard_gamma(self.concentration, self.rate * x, self.rate.ln() + x.ln()) + self.rate.ln()
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; concentration: Positive, rate: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some((ln_standard_gamma(self.concentration, noise) - self.rate.ln()).exp())
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(incomplete_gamma(self.concentration, self.rate * x, self.rate.ln() + x.ln()))
    }

    fn hints(&self) -> Hints {
        Hints::exponential(*self, Self::exponential_form)
    }
}

family! {
    /// The beta distribution from 0 to 1, with mean `alpha / (alpha + beta)`.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| Beta::new(3.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 0.25))?.value()[0];
    /// // 12 x² (1 - x)
    /// approx::assert_relative_eq!(found.exp(), 12.0 * 0.25 * 0.25 * 0.75, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    Beta(alpha, beta)
}

impl Beta {
    fn exponential_form(&self) -> ExponentialForm<Value> {
        let shapes = [self.alpha, self.beta];
        let total = self.alpha + self.beta;
        let constant = total.ln_gamma() - self.alpha.ln_gamma() - self.beta.ln_gamma();
        ExponentialForm {
            family: "beta",
            weights: shapes.map(|shape| shape - 1.0),
            constant,
            means: shapes.map(|shape| shape.digamma() - total.digamma()),
        }
    }
}

impl Distribution for Beta {
    fn support(&self) -> Constraint {
        Constraint::interval(0.0, 1.0)
    }

    fn log_density(&self, x: Value) -> Value {
        let total = self.alpha + self.beta;
        dirichlet_term(self.alpha, total, x, x.ln())
            + dirichlet_term(self.beta, total, 1.0 - x, (-x).ln_1p())
            + dirichlet_rest(total)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; alpha: Positive, beta: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some((ln_standard_gamma(self.alpha, noise) - ln_standard_gamma(self.beta, noise)).sigmoid())
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(incomplete_beta(self.alpha, self.beta, Probability::both(x)))
    }

    fn hints(&self) -> Hints {
        Hints::exponential(*self, Self::exponential_form)
    }
}

/// The Dirichlet distribution on probabilities that sum to 1 along a dimension.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let kinds = m.dim("kinds", 3);
///     Dirichlet::new(2.0, kinds).log_prob(m.input("x", kinds))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [0.2, 0.3, 0.5]))?.value()[0];
/// // Γ(6) / Γ(2)³ times the product of the probabilities.
/// approx::assert_relative_eq!(found.exp(), 120.0 * 0.2 * 0.3 * 0.5, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dirichlet {
    concentration: Value,
    dim: Dim,
}

impl Dirichlet {
    /// The distribution along `dim`. `concentration` is one number, or varies along `dim`.
    #[track_caller]
    pub fn new(concentration: impl Into<Value>, dim: impl Into<Dim>) -> Self {
        let dim = dim.into();
        Self { concentration: concentration.into().broadcast(dim), dim }
    }

    fn exponential_form(&self) -> ExponentialForm<Value> {
        let Self { concentration: shapes, dim } = *self;
        let total = self.concentration.sum(self.dim);
        let constant = total.ln_gamma() / dim.size() - shapes.ln_gamma();
        let mean = shapes.digamma() - total.digamma();
        ExponentialForm {
            family: "dirichlet",
            weights: [shapes - 1.0, 0.0.into()],
            constant,
            means: [mean, 0.0.into()],
        }
    }
}

impl Distribution for Dirichlet {
    fn support(&self) -> Constraint {
        Constraint::Simplex(self.dim)
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { concentration, dim } = *self;
        let total = concentration.sum(dim);
        if is_modest(concentration) {
            return (concentration - 1.0).mul_or_zero(x.ln()).sum(dim)
                + (total.ln_gamma() - concentration.ln_gamma().sum(dim));
        }
        // The terms assume that x sums to 1, so their gradient lacks a part. This adds 0 to the
        // value, and that part to the gradient.
        let slope = total.detach().mul_or_zero(x.sum(dim).tangent());
        dirichlet_term(concentration, total, x, x.ln()).sum(dim) + dirichlet_rest(total) + slope
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; concentration: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(ln_standard_gamma(self.concentration, noise).softmax(self.dim))
    }

    fn hints(&self) -> Hints {
        Hints::exponential(*self, Self::exponential_form)
    }
}
