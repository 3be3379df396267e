//! Whether a fit can be trusted. Each file looks for one way in which it cannot.

mod advice;
mod convergence;
mod report;
mod response;
mod rivals;
mod tails;
mod weights;

use sumout_model::{Result, Warning, WarningKind};

pub use self::report::Check;
use super::state::Fit;
use crate::diagnose::doubt_calls;

impl Fit {
    /// Says whether the fit is close to the posterior, and if not, where and what to try. It leaves
    /// the fit as it is.
    ///
    /// It asks whether the fit has converged, whether other starts find a mode that matters, how
    /// far importance weights move each mean and spread, and whether MCMC finds a tail that they
    /// miss. Among thousands of latents those weights say nothing. The fit is then not called
    /// reliable, and the spreads of its smallest sites are tested another way.
    pub fn check(&mut self) -> Result<Check> {
        self.runtime.check_has_all_rows("`check`")?;
        self.check_new_data()?;
        let mut check = Check::default();
        let is_coarse = |warning: &&Warning| warning.kind() == WarningKind::Precision;
        check.warnings.extend(self.warnings().iter().filter(is_coarse).cloned());
        let whole = self.whole_loss()?;
        self.judge_convergence(&mut check)?;
        let searched = self.judge_modes(&whole, &mut check)?;
        if !whole.is_random() && self.posterior().site_without_ratio().is_none() {
            check.notes.push("The guide is a point, so it has no spread to check.".into());
        } else if !self.judge_weights(&whole, &mut check)? {
            self.judge_spreads(&whole, &mut check)?;
        } else if let Some((centres, shape)) = searched.filter(|_| check.may_miss_tails()) {
            self.judge_tails(&whole, &centres, &shape, &mut check)?;
        }
        if !check.is_reliable() {
            check.notes.extend(doubt_calls(self.runtime.graph(), &self.objective.terms));
        }
        check.notes.extend(self.suggest_summing_out());
        Ok(check)
    }
}
