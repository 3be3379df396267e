//! The von Mises distribution. Its integrals over the angle are sums over a dimension of nodes.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::macros::{distribution, family, parameters};
use super::sampling::{first_accepted, repeats};
use super::{Distribution, Noise, Parameter};
use crate::Constraint::{self, NonNegative, Real};
use crate::Value;
use crate::angle::wrapped;

/// 1 - cos(`angle`), accurate near 0.
fn versine(angle: Value) -> Value {
    2.0 * (0.5 * angle).sin().square()
}

/// The midpoint rule, which converges geometrically on a periodic or vanishing integrand.
fn integral(from: Value, to: Value, integrand: impl Fn(Value) -> Value) -> Value {
    const NODES: usize = 48;
    let nodes = repeats(NODES);
    let spacing = (to - from) / NODES as f64;
    integrand(from + spacing * (nodes.positions() + 0.5)).sum(nodes) * spacing
}

/// The angle beyond which the density is less than e⁻⁴⁰ of its peak, or π.
fn reach(concentration: Value) -> Value {
    (14.0 / concentration.detach().sqrt()).minimum(PI)
}

fn draw_around_zero(concentration: Value, noise: &Noise) -> Value {
    let rounds = repeats(24);
    let kappa = concentration.detach();
    let noises = noise.and(rounds);
    // The versine is at least 2 (angle / π)², which makes a normal an envelope.
    let z = noises.normal();
    let is_peaked = kappa.gt(0.5);
    let candidates = is_peaked.select(FRAC_PI_2 * z / kappa.sqrt(), TAU * (noises.uniform() - 0.5));
    let ln_share = is_peaked.select(0.5 * z.square(), 0.0) - kappa * versine(candidates);
    let accepted = candidates.abs().lt(PI) & noises.uniform().ln().lt(ln_share);
    let angle = first_accepted(rounds, candidates, accepted, 0.0.into());

    // The implicit gradient integrates the score over the side on which it has one sign.
    let size = angle.abs();
    let end = reach(kappa);
    let weight = |t: Value| (kappa * (versine(size) - versine(t))).exp();
    let mean =
        integral(0.0.into(), end, |t| versine(t) * weight(t)) / integral(0.0.into(), end, weight);
    let limit = versine(size).lt(mean).select(0.0, end);
    let slope = integral(size, limit, |t| (mean - versine(t)) * weight(t));
    angle.with_slope(concentration, angle.lt(0.0).select(-slope, slope))
}

distribution! {
    /// The von Mises distribution of an angle around `loc`. A `concentration` of 0 is uniform.
    /// Draws lie from -π to π; an observation may be any number of radians.
    ///
    /// ```
    /// use std::f64::consts::TAU;
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| VonMises::new(1.0, 2.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 1.5))?.value()[0];
    /// // exp(2 cos(x - loc)) / (2π I₀(2)), where I₀ is the modified Bessel function.
    /// let expected = f64::exp(2.0 * f64::cos(0.5)) / (TAU * 2.279_585);
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    VonMises(loc: Real, concentration: NonNegative) on Constraint::Angle,
    |x| {
        let unnormalised = -concentration * versine(x - loc);
        let weight = |t: Value| (-concentration * versine(t)).exp();
        let half_mass = integral(0.0.into(), reach(concentration), weight);
        unnormalised - (2.0 * half_mass).ln()
    },
    |noise| wrapped(loc + draw_around_zero(concentration, noise))
}
