//! From a fit to its posterior.

use sumout_model::{Data, Result};
use sumout_runtime::ranks_of;

use super::state::Fit;
use crate::posterior::Posterior;

impl Fit {
    /// The posterior, on the fit's own data.
    pub fn posterior(&mut self) -> Posterior<'_> {
        let verdict = self.check_new_data();
        let learnt = self.provenance.learnt();
        let posterior =
            Posterior::of_fit(&mut self.runtime, &self.objective, self.state.seed, learnt);
        posterior.with_memo(&self.memo).unless(verdict.err())
    }

    /// The guide on other data, at the current parameters. Only what is asked for needs its inputs.
    ///
    /// Along a dimension that the guide has parameters for, the data must have the fitted elements.
    /// For new ones, use [`Posterior::predict`].
    pub fn posterior_on(&self, data: &Data) -> Result<Posterior<'_>> {
        let posterior = Posterior::of_fit_on(
            &self.runtime,
            &self.objective,
            self.state.seed,
            self.provenance.learnt(),
            data,
        );
        ranks_of(data).agree("making a posterior", posterior)
    }
}
