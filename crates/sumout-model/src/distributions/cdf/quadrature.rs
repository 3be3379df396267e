//! Gauss-Legendre quadrature along a dimension, for the tails of log-concave densities.

use std::f64::consts::PI;

use crate::dim::declare;
use crate::{Dim, Value};

/// A tail is integrated until its density has fallen by this much.
pub const NEGLIGIBLE_NATS: f64 = 30.0;
/// With these, a tail of the gamma or the beta distribution is right to 1 in 10¹².
const TAIL_NODES: usize = 32;
/// Below this step, a difference of two log gammas would lose a digit or more.
pub const SMALL_STEP: f64 = 0.125;

/// The nodes of the rule with `count` of them on [0, 1], with their weights.
pub fn legendre_points(count: usize) -> impl Iterator<Item = (f64, f64)> {
    let n: f64 = count as f64;
    (0..count).map(move |at| {
        // Newton's method finds each root of the Legendre polynomial, from its asymptotic place.
        let mut x: f64 = (PI * (at as f64 + 0.75) / (n + 0.5)).cos();
        let mut slope: f64 = 0.0;
        for _ in 0..6 {
            let mut previous: f64 = 0.0;
            let mut current: f64 = 1.0;
            for k in (1..=count).map(|k| k as f64) {
                let next: f64 = ((2.0 * k - 1.0) * x * current - (k - 1.0) * previous) / k;
                previous = current;
                current = next;
            }
            slope = n * (x * current - previous) / (x * x - 1.0);
            x -= current / slope;
        }
        (0.5 * (1.0 - x), 1.0 / ((1.0 - x * x) * slope * slope))
    })
}

/// A rule on [0, 1], whose points lie along a dimension.
pub struct Legendre {
    pub dim: Dim,
    pub nodes: Value,
    pub weights: Value,
}

impl Legendre {
    fn new(count: usize) -> Self {
        let dim: Dim = declare(&format!("({count} nodes)"), count.into());
        let mut nodes: Value = 0.0.into();
        let mut weights: Value = 0.0.into();
        for (at, (node, weight)) in legendre_points(count).enumerate() {
            let is_here: Value = dim.positions().eq(at as f64);
            nodes = is_here.select(node, nodes);
            weights = is_here.select(weight, weights);
        }
        Self { dim, nodes, weights }
    }

    /// The rule that integrates a tail as far as [`reach`].
    pub fn for_tails() -> Self {
        Self::new(TAIL_NODES)
    }
}

/// About the distance at which `fall` is [`NEGLIGIBLE_NATS`]. It is convex, and starts from 0 with
/// this `slope` and `curvature`.
pub fn reach(fall: impl Fn(Value) -> Value, slope: Value, curvature: Value) -> Value {
    const STRETCH: f64 = 1.1;
    let of_parabola: Value = (0.5 * NEGLIGIBLE_NATS).sqrt() * curvature.sqrt();
    let mut distance: Value = NEGLIGIBLE_NATS / (slope + of_parabola);
    // Each round takes the fall for a power of the distance.
    for _ in 0..2 {
        let fallen: Value = fall(distance);
        let power: Value = (fall(STRETCH * distance) / fallen).ln() / STRETCH.ln();
        distance *= ((NEGLIGIBLE_NATS / fallen).ln() / power).exp();
    }
    distance
}

/// ln Γ(1 + `x` + `step`) - ln Γ(1 + `x`), to full relative precision, for a step below
/// [`SMALL_STEP`]. It is the integral of the digamma function.
pub fn small_rise(x: Value, step: Value) -> Value {
    let Legendre { dim, nodes, weights } = Legendre::new(5);
    step * (weights * (1.0 + x + step * nodes).digamma()).sum(dim)
}
