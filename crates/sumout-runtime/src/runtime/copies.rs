//! Copies of inputs, by which a call that fails is undone without breaking the budget.

use sumout_ir::InputId;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::amount;
use sumout_plan::{Medium, Stash};

use super::state::Runtime;
use crate::budget::{Budget, load_failed};

impl Runtime {
    /// Where a copy of `bytes` may wait, the best place first.
    fn media_for(&self, bytes: usize) -> &'static [Medium] {
        if bytes <= Stash::SMALL_BYTES {
            return &[Medium::Memory, Medium::File];
        }
        // A GPU's budget bounds the device, and leaves the host's memory alone.
        let is_on_host = self.machine.target().hardware().is_none();
        let budget = self.resources.budget.filter(|_| is_on_host);
        let spare = match budget {
            Some(budget) => budget.saturating_sub(self.plan().peak_bytes()),
            None => Budget::new(None).limit(bytes),
        };
        if bytes > spare {
            &[Medium::File]
        } else if budget.is_some() {
            // A query may want all of the budget while the copy waits.
            &[Medium::File, Medium::Memory]
        } else {
            &[Medium::Memory, Medium::File]
        }
    }

    /// A copy of `inputs`, for [`Runtime::unstash`].
    pub fn stash(&self, inputs: &[InputId]) -> Result<Stash> {
        let bytes = self.machine.stash_bytes(self.graph(), inputs);
        let Ok(stash) = self.machine.stash(self.graph(), inputs, self.media_for(bytes)) else {
            let message = format!(
                "this needs a copy of {} of the fit, for which there is no room in memory or in a \
                 temporary file in {}; allow more memory, or set `TMPDIR` to a folder with room",
                amount(bytes),
                std::env::temp_dir().display()
            );
            return new_error(ErrorKind::TooLarge, message).fail();
        };
        self.check_device()?;
        Ok(stash)
    }

    /// Sets the inputs that `stash` holds. It may come from another runtime of the same record.
    pub fn unstash(&mut self, stash: &Stash) -> Result<()> {
        self.machine.unstash(&self.record.graph, stash).map_err(load_failed)
    }

    /// Runs `change`, and puts `inputs` back as they were if it fails.
    pub fn all_or_nothing(
        &mut self,
        inputs: &[InputId],
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.stash(inputs)?;
        let outcome = change(self);
        if outcome.is_err() {
            self.unstash(&before)?;
        }
        outcome
    }
}
