//! The flow's parameters, and the network that gives each number its shift and its log scale.
//!
//! Its units read a running sum over the earlier numbers, so all of them serve every number.

use sumout_model::guiding::Latent;
use sumout_model::{Constraint, Dim, Trace, Value};

use super::bend::Bend;
use crate::guide::block::Block;

/// The bound on the logarithm of the factor by which earlier numbers scale a later one.
const MOST_LOG_SCALE: f64 = 16.0;
/// The bound on the logarithm of a tail's slope.
const MOST_LOG_TAIL: f64 = 3.0;
/// How much faster than the log scale the shift learns, since a curve needs the larger numbers.
const SHIFT_GAIN: f64 = 8.0;

/// The network, part of the way through the sites.
pub struct Network<'a> {
    trace: &'a Trace,
    units: Dim,
    /// What the sites so far add to each unit.
    sum: Value,
    /// How many sites that is.
    sites: usize,
}

/// What the earlier numbers do to each number of a site.
pub struct Affine {
    pub shift: Value,
    pub log_scale: Value,
}

/// A smooth function like `x` near 0, and never beyond `bound`.
fn bounded(x: Value, bound: f64) -> Value {
    bound * (x / bound).tanh()
}

fn parameter(latent: &Latent, suffix: &str, more: &[Dim], start: Value) -> Value {
    latent.parameter(&format!("{}.flow.{suffix}", latent.name), more, start, Constraint::Real)
}

/// Declares the bend of each number of `latent`.
pub fn bend(latent: &Latent) -> Bend {
    let own = |suffix: &str| parameter(latent, suffix, &[], 0.0.into());
    let tail = |side: &str| bounded(own(side), MOST_LOG_TAIL).exp() - 1.0;
    Bend {
        offset: own("offset"),
        log_stretch: own("stretch"),
        left: tail("left"),
        right: tail("right"),
    }
}

impl<'a> Network<'a> {
    pub fn new(trace: &'a Trace, width: usize) -> Self {
        let units: Dim = trace.dim(&format!("({width} flow units)"), width);
        Self { trace, units, sum: 0.0.into(), sites: 0 }
    }

    /// What each of the `bent` numbers of `latent` adds to each unit.
    fn shares(&self, latent: &Latent, bent: Value) -> Value {
        let start: Value = latent.full_noise().and(self.units).normal();
        let weights: Value = parameter(latent, "in", &[self.units], start);
        // A mean over the site, so that many local numbers cannot drown a global one.
        let dims: Vec<Dim> = latent.full_dims();
        weights * bent / Value::from(1.0).broadcast(&dims[..]).sum(&dims[..])
    }

    /// Makes later sites depend on the `bent` numbers of `latent`.
    pub fn take(&mut self, latent: &Latent, bent: Value) {
        self.sum += self.shares(latent, bent).sum(latent.full_dims());
        self.sites += 1;
    }

    /// What the sites so far, and the earlier of its own `bent` numbers, do to `latent`.
    pub fn affine(&self, latent: &Latent, bent: Value) -> Affine {
        let dims: Vec<Dim> = latent.full_dims();
        let mut input: Value = self.sum;
        let mut sites: usize = self.sites;
        if !dims.is_empty() {
            input += Block::summing_earlier(&dims).times(self.shares(latent, bent));
            sites += 1;
        }
        if sites == 0 {
            return Affine { shift: 0.0.into(), log_scale: 0.0.into() };
        }
        let features: Value = self.features(latent, input / (sites as f64).sqrt());
        let output = |suffix: &str| {
            let weights: Value = parameter(latent, suffix, &[self.units], 0.0.into());
            // A mean, since a step of Adam may move all the weights one way.
            weights.dot(features, self.units) / self.units.size()
        };
        Affine {
            shift: SHIFT_GAIN * output("shift"),
            // A smooth bound would bend the straight line that a funnel needs.
            log_scale: output("spread").clamp(-MOST_LOG_SCALE, MOST_LOG_SCALE),
        }
    }

    /// What the units make of their `input`. Half are linear, which suits a funnel's log scale, and
    /// half are hyperbolas, which make curves.
    fn features(&self, latent: &Latent, input: Value) -> Value {
        let name: String = format!("{}.flow.bias", latent.name);
        let bias: Value =
            self.trace.param(&name, self.units, self.trace.noise(self.units).normal());
        let hyperbola = |x: Value| 2.0 * (1.0 + x.square()).sqrt();
        let is_linear: Value = (2.0 * self.units.positions() + 1.0).lt(self.units.size());
        is_linear.select(input, hyperbola(input + bias) - hyperbola(bias))
    }
}
