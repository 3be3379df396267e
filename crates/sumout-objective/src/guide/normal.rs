//! What all normal guides share. On the unconstrained scale, a site is
//! `loc + scale * (noise + shared)`, where `shared` is what correlates it with the others.

use std::f64::consts::TAU;

use sumout_model::guiding::{Guided, Latent};
use sumout_model::{Constraint, Trace, Value};

use super::settings::Settings;

/// A site's own part in a normal guide.
pub struct Part {
    pub latent: Latent,
    loc: Value,
    scale: Value,
    /// 0 for a number that is not free.
    pub noise: Value,
    /// Which numbers the map to the support uses: all but one of a simplex, say.
    pub free: Value,
}

/// How a site is tied to the others, number by number.
pub struct Coupling {
    /// Its own noise, with what it shares with them.
    pub noise: Value,
    /// Its share of the squared distance in the log density.
    pub square: Value,
    /// Its share of half the log determinant, besides its own scale.
    pub log_volume: Value,
}

impl Part {
    /// One for each site that `settings` choose.
    pub fn all(settings: &Settings, trace: &Trace) -> Vec<Self> {
        settings.latents().into_iter().map(|latent| Self::new(settings, trace, latent)).collect()
    }

    fn new(settings: &Settings, trace: &Trace, latent: Latent) -> Self {
        let parameter = |suffix: &str, start: Value, constraint: Constraint| {
            latent.parameter(&format!("{}.{suffix}", latent.name), &[], start, constraint)
        };
        let [loc, scale, noise, free] = latent.on_its_behalf(|| {
            let start = settings.raw_start(trace, &latent);
            let loc = latent
                .located(settings.has_start(&latent), || parameter("loc", start, Constraint::Real));
            let scale = parameter("scale", settings.start_scale.ln().into(), Constraint::Positive);
            let free = latent.bijection(loc).free;
            let noise = free.select(latent.noise().normal(), 0.0);
            [loc, scale, noise, free]
        });
        Self { latent, loc, scale, noise, free }
    }

    /// Samples the site. With no `coupling`, it is independent of the others.
    pub fn guide(&self, coupling: impl FnOnce() -> Option<Coupling>) {
        self.latent.guide(|| {
            let coupling = coupling();
            let normal = coupling.is_none().then_some((self.loc, self.scale));
            let independent =
                Coupling { noise: self.noise, square: self.noise.square(), log_volume: 0.0.into() };
            let Coupling { noise, square, log_volume } = coupling.unwrap_or(independent);
            let mapped = self.latent.bijection(self.loc + self.scale * noise);
            let by_number = square * -0.5 - self.scale.ln() - 0.5 * TAU.ln();
            let log_normal = self.free.select(by_number, 0.0) - log_volume;
            Guided { value: mapped.value, log_density: log_normal - mapped.log_jacobian, normal }
        });
    }
}
