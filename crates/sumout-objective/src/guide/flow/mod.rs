//! The automatic guide that is a normalising flow. Each number of the standard noise ε becomes
//!
//! ```text
//! bent  = bend(ε)
//! noise = exp(log_scale(earlier bent)) × (shift(earlier bent) + bent)
//! ```
//!
//! and is then the noise of a normal with a full covariance. Every stage is triangular in the same
//! order, so the density of a number given the earlier ones is known.

mod bend;
mod network;

use sumout_model::guiding::{self, automatic};
use sumout_model::record::Family;
use sumout_model::{ErrorKind, Trace, Value, new_error};

use self::bend::Bend;
use self::network::{Affine, Network, bend};
use super::correlated::triangular_coupling;
use super::interface::Guide;
use super::normal::{Coupling, Part};
use super::settings::{Settings, guide_settings, start_scale_setting};

/// A normalising flow, for posteriors that are skewed, curved or shaped like a funnel.
///
/// It is [`AutoMultivariateNormal`](crate::AutoMultivariateNormal), with the same parameters, on
/// noise that has passed through an inverse autoregressive flow. Each number
/// gets tails of its own, and a shift and a spread that depend on the numbers before it in the
/// model. The flow's parameters for a site `x` are under `x.flow`, and it starts as the identity. A
/// site under a minibatch, a mask or a scale stays an independent normal.
///
/// ```
/// use sumout::prelude::*;
///
/// fn funnel(m: &Trace) {
///     let v = m.sample("v", Normal::new(0.0, 3.0));
///     m.plate("rows", 9).sample("x", Normal::new(0.0, (0.5 * v).exp()));
/// }
///
/// let adam = Adam::new(0.03).betas(0.9, 0.99).decay_to(0.001, 4000);
/// let svi = Svi::new(funnel, AutoFlow::new()).particles(32).optimizer(adam);
/// let mut fit = svi.build(&Data::new())?;
/// fit.run(4000)?;
/// let summary = fit.posterior().with_draws(2000).summary()?;
/// assert!((summary.rows[0].sd - 3.0).abs() < 0.5); // a normal guide would give 0.47
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoFlow {
    settings: Settings,
    width: usize,
}

impl Default for AutoFlow {
    fn default() -> Self {
        Self { settings: Settings::default(), width: 16 }
    }
}

impl AutoFlow {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many hidden units compute each number's shift and spread. The default is 16.
    pub fn width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    guide_settings!();
    start_scale_setting!();

    fn sample(&self, trace: &Trace) {
        let mut parts: Vec<Part> = Part::all(&self.settings, trace);
        let mut network: Network = Network::new(trace, self.width);
        let last: Option<usize> = parts.iter().rposition(|part| part.latent.is_whole);
        for at in 0..parts.len() {
            let part: &Part = &parts[at];
            if !part.latent.is_whole {
                part.guide(|| None);
                continue;
            }
            let square: Value = part.noise.square();
            let Flowed { noise, log_volume } =
                part.latent.on_its_behalf(|| flow(&mut network, part, Some(at) == last));
            parts[at].noise = noise;
            parts[at].guide(|| {
                Some(Coupling {
                    square,
                    log_volume,
                    ..triangular_coupling(&parts[at], &parts[..at])
                })
            });
        }
    }
}

/// A site's noise after the flow.
struct Flowed {
    noise: Value,
    /// The logarithm of each number's slope in its own standard noise.
    log_volume: Value,
}

/// Passes the noise of `part` through the flow. Later sites depend on it unless it `is_last`.
fn flow(network: &mut Network, part: &Part, is_last: bool) -> Flowed {
    let Part { ref latent, noise, free, .. } = *part;
    let bend: Bend = bend(latent);
    let bent: Value = free.select(bend.at(noise), 0.0);
    let Affine { shift, log_scale } = network.affine(latent, bent);
    if !is_last {
        network.take(latent, bent);
    }
    Flowed {
        noise: free.select(log_scale.exp() * (shift + bent), 0.0),
        log_volume: free.select(bend.log_slope(noise) + log_scale, 0.0),
    }
}

impl Guide for AutoFlow {
    fn trace(&self, trace: &Trace) {
        if self.width == 0 {
            let message: &str = "a flow of width 0 is asked for; give it at least 1 hidden unit";
            return guiding::fail(new_error(ErrorKind::InvalidSetting, message));
        }
        automatic(Family::Flow, || self.sample(trace));
    }
}
