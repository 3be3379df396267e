//! Modes that the search found and no chain started in.

use sumout_model::{Result, WarningKind, new_warning};

use crate::posterior::rounded;
use crate::store::{SeriesMoments, Store};

/// The draws have missed a mode that lies this many standard deviations from their mean. One that
/// held 3% of them would lie closer.
const FAR: f64 = 6.0;
/// Fewer draws have too rough a standard deviation.
const FEWEST_DRAWS: usize = 10;

pub struct Rival {
    /// The name and the elements of each kept latent there.
    pub latents: Vec<(String, Vec<f64>)>,
    /// Its mass over that of the heaviest mode.
    pub relative_mass: f64,
}

impl Rival {
    /// Adds a warning to `store` if its draws have not reached this mode.
    pub fn warn_if_missed(&self, store: &mut Store) -> Result<()> {
        if store.total() < FEWEST_DRAWS {
            return Ok(());
        }
        for (site, elements) in &self.latents {
            let at: usize = store.find_value(site)?;
            let SeriesMoments { moments, count } = store.moments(at)?;
            let is_far = |&element: &usize| {
                let sd: f64 = (moments[element].squares / count).sqrt();
                sd > 0.0 && (elements[element] - moments[element].mean).abs() > FAR * sd
            };
            let Some(element) = (0..elements.len()).find(is_far) else { continue };
            let message: String = format!(
                "the draws miss a mode with `{}` near {}, which has about {:.1e} times the mass of \
                 the heaviest; rule it out by a prior or an order, or sample it with `start_at`",
                store.element_name(at, element),
                rounded(elements[element]),
                self.relative_mass.min(1.0),
            );
            store.warn(new_warning(WarningKind::Modes, site, message));
            break;
        }
        Ok(())
    }
}
