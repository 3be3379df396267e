//! The automatic guides that take each number by itself.

use sumout_model::Trace;
use sumout_model::guiding::{Guided, Latent, automatic};
use sumout_model::record::Family;

use super::interface::Guide;
use super::normal::Part;
use super::settings::{Settings, guide_settings, start_scale_setting};

/// A point estimate of each continuous site: the maximum of the posterior density, with no
/// Jacobian. Each site gets a parameter of its own name.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(mean, 1.0), 3.0);
/// }
///
/// let mut fit = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.1)).build(&Data::new())?;
/// fit.run(500)?;
/// assert!((fit.value("mean")?[0] - 1.5).abs() < 1e-4);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoDelta {
    settings: Settings,
}

/// Independent normals on the unconstrained scale of each continuous site: mean-field ADVI. A site
/// `x` gets the parameters `x.loc` and `x.scale`.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(mean, 1.0), 3.0);
/// }
///
/// let svi = Svi::new(model, AutoNormal::new()).particles(64);
/// let mut fit = svi.optimizer(Adam::new(0.1).decay_to(0.001, 1000)).build(&Data::new())?;
/// fit.run(1000)?;
/// assert!((fit.value("mean.loc")?[0] - 1.5).abs() < 0.05);
/// assert!((fit.value("mean.scale")?[0] - 0.5f64.sqrt()).abs() < 0.05);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoNormal {
    settings: Settings,
}

impl AutoDelta {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    guide_settings!();
}

impl AutoNormal {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    guide_settings!();
    start_scale_setting!();
}

impl AutoDelta {
    fn guide(&self, trace: &Trace, latent: &Latent) {
        latent.guide(|| {
            let start = self.settings.raw_start(trace, latent);
            let value = latent.located(self.settings.has_start(latent), || latent.point(start));
            Guided { value, log_density: 0.0.into(), normal: None }
        });
    }
}

impl Guide for AutoDelta {
    fn trace(&self, trace: &Trace) {
        automatic(Family::Point, || {
            for latent in self.settings.latents() {
                self.guide(trace, &latent);
            }
        });
    }
}

impl Guide for AutoNormal {
    fn trace(&self, trace: &Trace) {
        automatic(Family::Independent, || {
            for part in Part::all(&self.settings, trace) {
                part.guide(|| None);
            }
        });
    }
}
