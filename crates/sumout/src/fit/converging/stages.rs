//! Takes a new fit through the stages that suit it.

use sumout_ir::{Precision, rounding};
use sumout_model::record::Family;
use sumout_model::{Result, WarningKind, new_warning};
use sumout_objective::{Meaning, Pace, WholeLoss};

use super::landscape::unless_too_large;
use super::outcome::Outcome;
use super::watch::Watcher;
use crate::fit::state::Fit;
use crate::fit::streaming::Streaming;

/// What a warning about the whole fit is about.
pub(in crate::fit) const SUBJECT: &str = "(the fit)";
/// How many starts a guide gets that has no centre to search with.
const STARTS_WITHOUT_SEARCH: usize = 3;
/// The rate of any later steps, at which they stay within a few hundredths of a standard deviation.
const RESTING_RATE: f64 = 1e-3;
/// f32 must resolve this share of each guide's scale.
const RESOLVED_SHARE: f64 = 0.01;

impl Fit {
    /// Whether its loss is the negative ELBO, and no other bound.
    pub(in crate::fit) fn is_elbo(&self) -> bool {
        self.objective.weighed_draws.is_none()
    }

    /// Whether its loss is the ELBO, and a smooth function of the parameters at fixed noise.
    pub(in crate::fit) fn has_smooth_loss(&self) -> bool {
        self.is_elbo() && self.settings.baselines.is_empty()
    }

    pub(in crate::fit) fn has_flow(&self) -> bool {
        self.runtime.record().has_guide(Family::Flow)
    }

    /// Runs a fit that has just been built to convergence, or warns that it could not. `starts` is
    /// how many the user has asked for.
    pub(crate) fn converge(&mut self, starts: Option<usize>, watcher: &mut Watcher) -> Result<()> {
        self.state.is_automatic = true;
        watcher.ranks = self.runtime.ranks().clone();
        self.provenance.note_learning();
        let mut outcome: Outcome = self.go_through_stages(starts, watcher)?;
        if watcher.is_stopped() {
            outcome = Outcome::Stopped;
        }
        // The weights are now an average, and the statistics those of the last steps.
        self.renew_statistics()?;
        self.set_pace(Pace::Settled);
        if self.settings.update.is_rescaled() && outcome == Outcome::Converged {
            self.set_learning_rate(RESTING_RATE)?;
        }
        if let Some(doubt) = outcome.doubt() {
            self.runtime.warn(new_warning(WarningKind::Convergence, SUBJECT, doubt));
        }
        self.check_resolution();
        Ok(())
    }

    fn go_through_stages(
        &mut self,
        starts: Option<usize>,
        watcher: &mut Watcher,
    ) -> Result<Outcome> {
        if self.settings.frozen.iter().all(|&is_frozen| is_frozen) {
            return Ok(Outcome::Converged);
        }
        let whole: WholeLoss = self.whole_loss()?;
        if self.is_laplace() {
            self.streaming
                .as_ref()
                .map_or(Ok(()), |_| self.runtime.check_has_all_rows("`AutoLaplace`"))?;
            let centres = self.centres(&whole)?;
            self.check_laplace(centres.as_ref())?;
            let Some(centres) = centres else { return Ok(Outcome::Converged) };
            return match self.search(&centres, starts, watcher)? {
                Some(outcome) => Ok(outcome),
                None if watcher.is_stopped() => Ok(Outcome::Stopped),
                None => Err(self.explain_loss(self.key())),
            };
        }
        // Only steps keep running statistics, and dropout has no centre to search from.
        if self.settings.update.has_chosen_optimizer() || self.runtime.graph().has_modes() {
            return self.take_epochs(&whole, false, watcher);
        }

        if self.streaming.is_some() {
            let is_near: bool = self.search_one_batch(&whole, starts, watcher)?;
            return self.take_epochs(&whole, is_near, watcher);
        }

        let mut is_near: bool = false;
        if let Some(centres) = unless_too_large(self.centres(&whole))? {
            let searched = self.search(&centres, starts, watcher);
            is_near = searched.is_ok();
            if let Some(outcome) = unless_too_large(searched)? {
                self.set_units_of_weights();
                return Ok(outcome);
            }
        }
        let starts: usize = if is_near { 1 } else { starts.unwrap_or(STARTS_WITHOUT_SEARCH) };
        if let Some(outcome) = unless_too_large(self.solve(&whole, starts, watcher))? {
            self.set_units_of_weights();
            return Ok(outcome);
        }
        if watcher.is_stopped() {
            return Ok(Outcome::Stopped);
        }
        self.take_epochs(&whole, is_near, watcher)
    }

    /// Takes a fit on a stream to the best mode of its first batch, which stands for all the rows.
    /// Returns whether it could.
    fn search_one_batch(
        &mut self,
        whole: &WholeLoss,
        starts: Option<usize>,
        watcher: &mut Watcher,
    ) -> Result<bool> {
        if self.streaming.as_ref().is_some_and(Streaming::gives_numbers) {
            return Ok(false);
        }
        let Some(centres) = unless_too_large(self.centres(whole))? else { return Ok(false) };
        Ok(unless_too_large(self.search(&centres, starts, watcher).map(Some))?.is_some())
    }

    /// Whether f64 may give another answer.
    pub(crate) fn is_too_coarse(&self) -> bool {
        if self.runtime.precision() == Precision::F64 {
            return false;
        }
        let mut is_coarse: bool =
            self.warnings().iter().any(|warning| warning.kind() == WarningKind::Precision);
        for own in self.settings.update.trained() {
            let Meaning::Location(log_scale) = own.meaning else { continue };
            // The averages are gone by now, and leave room for this.
            let Ok(log_scales) = self.runtime.try_read(log_scale) else { continue };
            let mut log_scales = log_scales.into_iter();
            self.runtime.visit(own.parameter, |location| {
                let scale: f64 = log_scales.next().map_or(1.0, f64::exp);
                is_coarse |= location.abs() * rounding(Precision::F32) > RESOLVED_SHARE * scale;
            });
        }
        self.runtime.ranks().any("choosing a precision", is_coarse)
    }

    /// Gives back to the budget the `bytes` that were set aside while it converged.
    pub(crate) fn raise_budget(&mut self, bytes: usize) {
        self.runtime.raise_budget(bytes);
    }
}
