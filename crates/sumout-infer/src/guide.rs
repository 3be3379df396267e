//! Guides.

use std::f64::consts::TAU;

use sumout_model::guiding::{self, Latent};
use sumout_model::record::quoted;
use sumout_model::{Constraint, ErrorKind, Trace, Value, new_error};

/// An approximate posterior: a function like a model, [`AutoDelta`], [`AutoNormal`], `()` for a
/// model with no continuous latents, or a tuple of guides for different sites.
pub trait Guide {
    /// Samples the sites that it covers, after the model has run.
    fn trace(&self, trace: &Trace);
}

impl<F: Fn(&Trace)> Guide for F {
    fn trace(&self, trace: &Trace) {
        self(trace);
    }
}

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<$($part: Guide),*> Guide for ($($part,)*) {
            #[allow(unused_variables)]
            fn trace(&self, trace: &Trace) {
                $(self.$at.trace(trace);)*
            }
        }
    )*};
}

tuples! { () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

/// The sites that an automatic guide covers: by default, each continuous one that is not yet guided.
#[derive(Clone, Debug, Default)]
struct Selection {
    hidden: Vec<String>,
    only: Option<Vec<String>>,
}

impl Selection {
    fn latents(&self) -> Vec<Latent> {
        let mut latents = guiding::latents();
        let is_unknown = |name: &&String| latents.iter().all(|latent| latent.name != **name);
        if let Some(name) = self.hidden.iter().chain(self.only.iter().flatten()).find(is_unknown) {
            let known = quoted(latents.iter().map(|latent| latent.name.as_str()));
            let message =
                format!("the guide names this site, but the model's latent sites are {known}");
            guiding::fail(new_error(ErrorKind::UnknownName, message).site(name));
        }
        let is_chosen = |name: &String| {
            !self.hidden.contains(name) && self.only.as_ref().is_none_or(|only| only.contains(name))
        };
        latents.retain(|latent| {
            latent.is_continuous() && !latent.is_guided && is_chosen(&latent.name)
        });
        latents
    }
}

macro_rules! selection_settings {
    () => {
        /// Leaves these sites to a later guide of a tuple.
        pub fn hide<'a>(mut self, sites: impl IntoIterator<Item = &'a str>) -> Self {
            self.selection.hidden.extend(sites.into_iter().map(String::from));
            self
        }

        /// Covers no sites but these.
        pub fn only<'a>(mut self, sites: impl IntoIterator<Item = &'a str>) -> Self {
            self.selection.only = Some(sites.into_iter().map(String::from).collect());
            self
        }
    };
}

/// Uniform from -2 to 2 on the unconstrained scale, which suits any prior and breaks symmetries.
fn random_start(latent: &Latent) -> Value {
    latent.full_noise().uniform() * 4.0 - 2.0
}

/// A point estimate of each continuous site: the maximum of the posterior density, with no Jacobian.
///
/// Each site gets a parameter of its own name, which starts between -2 and 2 on the unconstrained
/// scale.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoDelta {
    selection: Selection,
}

impl AutoDelta {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    selection_settings!();
}

impl Guide for AutoDelta {
    fn trace(&self, _: &Trace) {
        for latent in self.selection.latents() {
            latent.guide(|| (latent.point(random_start(&latent)), 0.0.into()));
        }
    }
}

/// Independent normals on the unconstrained scale of each continuous site: mean-field ADVI.
///
/// A site `x` gets the parameters `x.loc`, which starts between -2 and 2, and `x.scale`.
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoNormal {
    selection: Selection,
    start_scale: f64,
}

impl Default for AutoNormal {
    fn default() -> Self {
        Self { selection: Selection::default(), start_scale: 0.1 }
    }
}

impl AutoNormal {
    /// A guide for every continuous site that has none yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The standard deviation to start from. The default is 0.1.
    pub fn start_scale(self, start_scale: f64) -> Self {
        Self { start_scale, ..self }
    }

    selection_settings!();
}

impl Guide for AutoNormal {
    fn trace(&self, _: &Trace) {
        for latent in self.selection.latents() {
            latent.guide(|| {
                let loc = latent.parameter(
                    &format!("{}.loc", latent.name),
                    random_start(&latent),
                    Constraint::Real,
                );
                let scale = latent.parameter(
                    &format!("{}.scale", latent.name),
                    self.start_scale.ln().into(),
                    Constraint::Positive,
                );
                let noise = latent.noise().normal();
                let mapped = latent.bijection(loc + scale * noise);
                let log_normal = noise.square() * -0.5 - scale.ln() - 0.5 * TAU.ln();
                (mapped.value, mapped.free.select(log_normal, 0.0) - mapped.log_jacobian)
            });
        }
    }
}
