//! What all automatic guides let the user choose: their sites and their start.

use sumout_model::guiding::{self, Latent};
use sumout_model::record::{Line, quoted};
use sumout_model::{ErrorKind, Start, Trace, Value, new_error};

#[derive(Clone, Debug)]
pub struct Settings {
    pub hidden: Vec<String>,
    pub only: Option<Vec<String>>,
    pub start: Start,
    pub given: Vec<(String, Vec<f64>)>,
    pub start_scale: f64,
    /// Where the user last named a site.
    pub line: Option<Line>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hidden: Vec::new(),
            only: None,
            start: Start::Random,
            given: Vec::new(),
            start_scale: 0.1,
            line: None,
        }
    }
}

impl Settings {
    /// The continuous sites that are chosen and not yet guided.
    pub fn latents(&self) -> Vec<Latent> {
        let mut latents = guiding::latents();
        let started = self.given.iter().map(|(name, _)| name);
        let mut named = self.hidden.iter().chain(self.only.iter().flatten()).chain(started);
        if let Some(name) = named.find(|name| latents.iter().all(|latent| latent.name != **name)) {
            let known = quoted(latents.iter().map(|latent| latent.name.as_str()));
            let message =
                format!("the guide names this site, but the model's latent sites are {known}");
            let line = self.line.expect("naming a site notes the line");
            guiding::fail(new_error(ErrorKind::UnknownName, message).site(name).at(line));
        }
        let is_chosen = |name: &String| {
            !self.hidden.contains(name) && self.only.as_ref().is_none_or(|only| only.contains(name))
        };
        latents.retain(|latent| {
            latent.is_continuous() && !latent.is_guided && is_chosen(&latent.name)
        });
        latents.iter().for_each(Latent::warn_if_angle);
        latents
    }

    /// Whether the user has given a site its start.
    pub fn has_start(&self, latent: &Latent) -> bool {
        self.given.iter().any(|(name, _)| *name == latent.name)
    }

    /// Where a site starts, on the unconstrained scale.
    pub fn raw_start(&self, trace: &Trace, latent: &Latent) -> Value {
        if let Some((_, given)) = self.given.iter().rfind(|(name, _)| *name == latent.name) {
            let start = if let [all] = given[..] {
                all.into()
            } else {
                trace.constant(latent.full_dims(), given)
            };
            latent.check_start(start);
            return latent.unconstrain(start);
        }
        latent.start(self.start)
    }
}

/// The builder methods that all automatic guides have.
macro_rules! guide_settings {
    () => {
        /// Leaves these sites to a later guide of a tuple.
        #[track_caller]
        pub fn hide<'a>(mut self, sites: impl IntoIterator<Item = &'a str>) -> Self {
            self.settings.line = Some(std::panic::Location::caller());
            self.settings.hidden.extend(sites.into_iter().map(String::from));
            self
        }

        /// Covers no sites but these.
        #[track_caller]
        pub fn only<'a>(mut self, sites: impl IntoIterator<Item = &'a str>) -> Self {
            self.settings.line = Some(std::panic::Location::caller());
            self.settings.only = Some(sites.into_iter().map(String::from).collect());
            self
        }

        /// How its sites start. The default is [`Start::Random`](crate::Start::Random).
        pub fn start(mut self, start: $crate::Start) -> Self {
            self.settings.start = start;
            self
        }

        /// Starts one site at all its elements, or at one number.
        #[track_caller]
        pub fn start_at<'a>(
            mut self,
            site: &str,
            elements: impl Into<sumout_model::Column<'a>>,
        ) -> Self {
            self.settings.line = Some(std::panic::Location::caller());
            self.settings.given.push((site.into(), elements.into().to_vec()));
            self
        }
    };
}

/// The builder method that the normal guides add.
macro_rules! start_scale_setting {
    () => {
        /// The standard deviation to start from. The default is 0.1.
        pub fn start_scale(mut self, start_scale: f64) -> Self {
            self.settings.start_scale = start_scale;
            self
        }
    };
}

pub(super) use {guide_settings, start_scale_setting};
