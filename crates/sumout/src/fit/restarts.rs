//! Choosing the best of several starts.

use sumout_ir::InputId;
use sumout_ir::random::Key;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::Stash;

use super::state::Fit;

struct Candidate {
    loss: f64,
    parameters: Stash,
}

impl Fit {
    /// Starts afresh `starts` times, and keeps the parameters with the lowest loss, which it
    /// returns.
    ///
    /// After each start, `adjust` gets the fit and that start's seed. It may [`set`](Fit::set)
    /// parameters or take some steps. A start whose loss is not finite is passed over. The
    /// optimiser begins anew at the end.
    ///
    /// If it fails, the fit is as it was, apart from any data that `adjust` has given it.
    pub fn best_of(
        &mut self,
        starts: u64,
        adjust: impl FnMut(&mut Fit, u64) -> Result<()>,
    ) -> Result<f64> {
        let state = self.state;
        self.provenance.note_learning();
        let inputs: Vec<InputId> = [self.parameters.clone(), self.settings.memory()].concat();
        let before = self.together(|fit| fit.runtime.stash(&inputs))?;
        let outcome = self.together(|fit| fit.choose_start(starts, adjust));
        if outcome.is_err() {
            self.runtime.unstash(&before)?;
            self.state = state;
            self.set_kl_weight(state.kl_weight)?;
        }
        outcome
    }

    /// [`Fit::best_of`] for a fit that is dropped if this fails.
    pub(crate) fn choose_start(
        &mut self,
        starts: u64,
        mut adjust: impl FnMut(&mut Fit, u64) -> Result<()>,
    ) -> Result<f64> {
        let seed = self.state.seed;
        let mut best: Option<Candidate> = None;
        let message = "the best of 0 starts is asked for; ask for at least 1";
        let mut last_failure = new_error(ErrorKind::InvalidSetting, message).into();
        for start in 0..starts {
            let outcome = self.together(|fit| fit.try_start(seed, start, &mut adjust));
            self.state.seed = seed;
            match outcome {
                Ok(loss) if best.as_ref().is_none_or(|best| loss < best.loss) => {
                    // The old copy goes first, so that there are never two.
                    drop(best.take());
                    let parameters = self.runtime.stash(&self.parameters)?;
                    best = Some(Candidate { loss, parameters });
                }
                Ok(_) => {}
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFinite | ErrorKind::External) =>
                {
                    last_failure = error
                }
                Err(error) => return Err(error),
            }
        }
        let best = best.ok_or(last_failure)?;
        self.restart(seed)?;
        self.runtime.unstash(&best.parameters)?;
        Ok(best.loss)
    }

    /// The finite loss of start number `start`.
    fn try_start(
        &mut self,
        seed: u64,
        start: u64,
        adjust: &mut impl FnMut(&mut Fit, u64) -> Result<()>,
    ) -> Result<f64> {
        let [low, high] = Key::new(seed, u64::MAX - 1).bits(start);
        let own_seed = u64::from(high) << 32 | u64::from(low);
        self.restart(own_seed)?;
        adjust(self, own_seed)?;

        // The same draws for all, so that luck does not pick the winner.
        self.state.seed = seed;
        self.state.attempts = 0;
        let loss = self.loss()?;
        if loss.is_finite() { Ok(loss) } else { Err(self.explain_loss(self.key())) }
    }

    fn restart(&mut self, seed: u64) -> Result<()> {
        self.state.seed = seed;
        self.state.steps = 0;
        self.state.attempts = 0;
        self.state.rate_change = None;
        self.runtime.start(seed, &self.settings.memory())
    }
}
