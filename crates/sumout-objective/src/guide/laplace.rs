//! The Laplace approximation.

use sumout_model::Trace;
use sumout_model::guiding::automatic;
use sumout_model::record::Family;

use super::correlated::trace_full_normal;
use super::interface::Guide;
use super::settings::{Settings, guide_settings};

/// The normal at the posterior's mode that has the curvature there, on the unconstrained scale. It
/// has the parameters of [`AutoMultivariateNormal`](crate::AutoMultivariateNormal).
///
/// It is computed and not trained: `build` and `fit` both find it, and steps leave it as it is. It
/// takes up to 1,000 numbers, and shares a tuple only with [`AutoDelta`](crate::AutoDelta).
///
/// ```
/// use sumout::prelude::*;
///
/// // The logarithm of the rate has its mode at ln 4, where the curvature is 4.
/// let model = |m: &Trace| _ = m.sample("rate", Gamma::new(4.0, 1.0));
/// let mut fit = Svi::new(model, AutoLaplace::new()).fit(&Data::new())?;
/// assert!((fit.value("rate")?[0] - 4.0).abs() < 1e-3);
/// assert!((fit.value("rate.scale")?[0] - 0.5).abs() < 1e-3);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoLaplace {
    settings: Settings,
}

impl AutoLaplace {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    guide_settings!();
}

impl Guide for AutoLaplace {
    fn trace(&self, trace: &Trace) {
        automatic(Family::Laplace, || trace_full_normal(&self.settings, trace));
    }
}
