//! From a fit to its posterior.

use sumout_model::{Data, Result};

use super::state::Fit;
use crate::posterior::{Learnt, Posterior};

impl Fit {
    /// The posterior, on the fit's own data.
    pub fn posterior(&mut self) -> Posterior<'_> {
        Posterior::of_fit(&mut self.runtime, &self.objective, self.state.seed, Learnt::TheseData)
    }

    /// The posterior on other data, at the current parameters. Only what is asked for needs its
    /// inputs.
    pub fn posterior_on(&self, data: &Data) -> Result<Posterior<'_>> {
        Posterior::of_fit_on(
            &self.runtime,
            &self.objective,
            self.state.seed,
            Learnt::TheseData,
            data,
        )
    }
}
