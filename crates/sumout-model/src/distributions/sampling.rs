//! Samplers that have no closed form. A graph cannot loop until it succeeds, so rejection runs a
//! fixed number of rounds side by side: enough that all fail less than once in ten million draws.

use super::Noise;
use crate::dim::declare;
use crate::tracer::attempt;
use crate::{Dim, Size, Value};

/// What stands for infinity where that would give NaN. No density tells the two apart, and f32
/// still holds it.
pub const ENDLESS: f64 = 1e30;

/// A dimension of `count` rounds or nodes.
pub fn repeats(count: usize) -> Dim {
    declare(&format!("({count} repeats)"), count.into())
}

/// A dimension that no value has yet, for a sum or a scan that may come to lie inside its like.
pub fn unused_dim(purpose: &str, size: Size) -> Dim {
    let name: Option<String> = attempt(|tracer| {
        let mut names = (1..).map(|number: usize| format!("({purpose} {number})"));
        Ok(names.find(|name| !tracer.dim_names.contains_key(name)).expect("names never run out"))
    });
    declare(&name.unwrap_or_default(), size)
}

/// The first candidate that is accepted, with no gradient.
pub fn first_accepted(rounds: Dim, candidates: Value, accepted: Value, otherwise: Value) -> Value {
    let any_is_accepted = accepted.any(rounds);
    let first = candidates.at_dim(rounds, accepted.argmax(rounds));
    any_is_accepted.select(first, otherwise).detach()
}

/// The logarithm of a draw from Gamma(`shape`, 1), with its implicit gradient.
///
/// Marsaglia and Tsang (2000) draw for the shape plus 1, which a uniform power then lowers.
pub fn ln_standard_gamma(shape: Value, noise: &Noise) -> Value {
    let rounds = repeats(6);
    let d = shape + 2.0 / 3.0;
    let noises = noise.and(rounds);
    let z = noises.normal();
    let ln_v = 3.0 * (z / (9.0 * d).sqrt()).ln_1p();
    let accepted = noises.uniform().ln().lt(0.5 * z.square() - d * ln_v.exp_excess());
    let ln_raised = d.ln() + first_accepted(rounds, ln_v, accepted, 0.0.into());
    let ln_x = (ln_raised + noise.uniform().ln() / shape).detach();
    ln_x.with_slope(shape, ln_gamma_slope(shape.detach(), ln_x.exp(), ln_x))
}

/// How ln x moves with the shape when x keeps its quantile in Gamma(`shape`, 1).
pub fn ln_gamma_slope(shape: Value, x: Value, ln_x: Value) -> Value {
    let offset = x.ln_ratio(ln_x, shape) - shape.digamma_rest();

    // Up to 1: the derivative of the alternating series of the incomplete gamma function.
    let mut power = Value::from(1.0);
    let mut series = (ln_x - (shape + 1.0).ln() - (shape + 1.0).digamma_rest()) / shape;
    for n in (1..12).map(f64::from) {
        power *= x * (-1.0 / n);
        series += power * (offset - 1.0 / (shape + n)) / (shape + n);
    }

    // Beyond: the integral of the score over the tail in which it has one sign, with t = x eˢ. The
    // trapezoidal rule converges fast after the substitution s = exp(τ - exp(-τ)).
    const SPACING: f64 = 0.15;
    let nodes = repeats(48);
    let tau = nodes.positions() * SPACING - 3.0;
    let distance = (tau - (-tau).exp()).exp();
    let direction = offset.gt(0.0).select(1.0, -1.0);
    let s = distance * (direction / ((x - shape).abs() + x.sqrt()));
    let density = ((shape - x) * s - x * s.exp_excess()).exp();
    let integral = (density * (offset + s) * s * ((1.0 + (-tau).exp()) * SPACING)).sum(nodes);
    x.le(1.0).select(-x.exp() * series, integral)
}

/// A count with a smaller mean than this is drawn by its waiting times, and any other by rejection.
/// Either way, [`COUNT_ROUNDS`] are then enough.
pub const FEW: f64 = 5.0;
const COUNT_ROUNDS: usize = 22;

/// The uniforms of one draw of a count.
#[derive(Clone, Copy)]
pub struct CountNoise {
    rounds: Dim,
    u: Value,
    v: Value,
}

/// What the sampler must know of a Poisson or binomial distribution, besides its density.
pub struct CountShape {
    pub mean: Value,
    pub variance: Value,
    pub mode: Value,
    /// The largest count.
    pub most: Value,
}

impl CountNoise {
    pub fn new(noise: &Noise) -> Self {
        let rounds = repeats(COUNT_ROUNDS);
        Self { rounds, u: noise.and(rounds).uniform(), v: noise.and(rounds).uniform() }
    }

    pub fn at(self, dim: Dim, index: Value) -> Self {
        Self { u: self.u.at_dim(dim, index), v: self.v.at_dim(dim, index), ..self }
    }

    /// How many events come by the time `end`, if `wait` turns a standard exponential draw into the
    /// time from one to the next.
    pub fn events_by(self, end: Value, wait: impl Fn(Value) -> Value) -> Value {
        let Self { rounds, u, .. } = self;
        let events = rounds.hidden_alias("events");
        let is_earlier = rounds.positions().le(events.positions());
        let times = wait(-u.ln()).dot(is_earlier, rounds);
        times.le(end).sum(events).detach()
    }

    /// A count, by the ratio of uniforms (Stadlober, 1990).
    pub fn draw(self, shape: CountShape, log_density: impl Fn(Value) -> Value) -> Value {
        let Self { rounds, u, v } = self;
        let CountShape { mean, variance, mode, most } = shape;
        let e = std::f64::consts::E;
        let width = (8.0 / e).sqrt() * (variance + 0.5).sqrt() + (3.0 - (12.0 / e).sqrt());
        let count = (mean + 0.5 + width * (v - 0.5) / u).floor();
        let accepted = count.ge(0.0)
            & count.le(most)
            & (2.0 * u.ln()).le(log_density(count) - log_density(mode));
        first_accepted(rounds, count, accepted, mode)
    }
}
