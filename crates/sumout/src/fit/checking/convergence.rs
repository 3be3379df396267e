//! Whether the parameters have reached their optimum.

use sumout_model::{Result, Warning, WarningKind};

use super::report::Check;
use crate::fit::converging::{MOST_ERROR, Remaining, SUBJECT};
use crate::fit::state::Fit;

impl Fit {
    pub(super) fn judge_convergence(&mut self, check: &mut Check) -> Result<()> {
        let left: Option<Remaining> = self.remaining_error()?;
        let is_unsettled = |warning: &&Warning| warning.kind() == WarningKind::Convergence;
        // Where steps have followed, a full measurement overrules what `fit` said.
        let is_overruled: bool =
            self.state.steps > 0 && left.as_ref().is_some_and(|own| own.is_complete);
        if !is_overruled {
            check.warnings.extend(self.warnings().iter().filter(is_unsettled).cloned());
        }
        let Some(Remaining { error, parameter, is_complete, .. }) = left else {
            if !self.settings.update.trained().is_empty() {
                let message = "its convergence cannot be measured, with weight decay or within this \
                               budget; use a prior in place of the decay, or allow more memory";
                check.warn(WarningKind::Convergence, SUBJECT, message);
            }
            return Ok(());
        };
        let name: &str = &self.runtime.graph().input(self.parameters[parameter]).name;
        let fix: &str = if self.state.is_automatic {
            "go on with `run`, or use NUTS"
        } else {
            "use `Svi::fit`, which needs no rate, or take more steps with a rate that decays"
        };
        if error.is_infinite() {
            let message = format!("the loss is not finite at some of the guide's draws; {fix}");
            check.warn(WarningKind::Convergence, SUBJECT, message);
        } else if error > MOST_ERROR || error.is_nan() {
            let far: String = if error < 1e3 { format!("{error:.1}") } else { "over 1,000".into() };
            let message = format!(
                "it has not converged, and is {far} standard deviations from its optimum; {fix}"
            );
            check.warn(WarningKind::Convergence, name, message);
        } else if is_complete {
            check.notes.push(format!(
                "Every parameter is within {:.2} standard deviations of its optimum.",
                error.max(0.01)
            ));
        } else {
            check.notes.push(format!(
                "The gradients put each parameter, on average over its elements, within {:.2} \
                 standard deviations of its optimum.",
                error.max(0.01)
            ));
        }
        Ok(())
    }
}
