//! The priors that a model has put on its layers, and the weights that they have made sites.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use sumout_ir::DimId;

use crate::recorded::Line;
use crate::wording::quoted;
use crate::{Dim, ErrorKind, Result, Value, new_error};

/// Declares a site of this name, over these dimensions.
pub(crate) type Sampler = Rc<dyn Fn(&str, &[Dim]) -> Value>;

/// One call of [`Trace::prior`](crate::Trace::prior).
pub(crate) struct Prior {
    /// Empty, or the start of the names that it covers, with a dot added.
    pub prefix: String,
    pub line: Line,
    pub sample: Sampler,
}

/// Weights that are a site of the model.
#[derive(Clone)]
pub(crate) struct LatentWeights {
    pub value: Value,
    /// Where the layer would start them.
    pub start: Value,
    pub order: Vec<DimId>,
    pub line: Line,
}

#[derive(Default)]
pub(crate) struct Priors {
    pub all: Vec<Prior>,
    /// The names of the weights that the model has used so far, with a prior or without.
    pub weights: Vec<String>,
    pub latent: FxHashMap<String, LatentWeights>,
}

impl Prior {
    pub fn covers(&self, weights: &str) -> bool {
        weights.starts_with(&self.prefix) || self.name() == weights
    }

    /// Its name, as the user gave it.
    pub fn name(&self) -> &str {
        self.prefix.strip_suffix('.').unwrap_or_default()
    }
}

impl Priors {
    /// The prior with the longest name that covers `weights`.
    pub fn of(&self, weights: &str) -> Option<&Prior> {
        self.all.iter().filter(|prior| prior.covers(weights)).max_by_key(|prior| prior.prefix.len())
    }

    /// Refuses a prior that covers nothing.
    pub fn check_all_are_used(&self) -> Result<()> {
        let is_idle = |prior: &&Prior| !self.weights.iter().any(|name| prior.covers(name));
        let Some(idle) = self.all.iter().find(is_idle) else { return Ok(()) };
        let known: String = quoted(self.weights.iter().map(String::as_str));
        let message: String = format!(
            "this prior covers no layer that the model applies; the weights of those are {known}"
        );
        new_error(ErrorKind::UnknownName, message).site(idle.name()).at(idle.line).fail()
    }
}
