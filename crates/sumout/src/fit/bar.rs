//! A fit's progress bar.

use std::ops::ControlFlow;

use sumout_model::Result;

use super::history::History;
use super::progress::Progress;
use super::state::Fit;
use crate::bar::Bar;

/// A bar on standard error with the loss, the rate, the time left and the fit's memory. It is
/// silent if that is no terminal, and needs the feature `progress`. For a single run,
/// [`Fit::run_with_bar`] is shorter.
///
/// ```
/// use sumout::ProgressBar;
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.sample("x", Normal::new(0.0, 1.0));
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let mut bar = ProgressBar::new(&fit, 300);
/// for weight in [0.1, 0.5, 1.0] {
///     fit.set_kl_weight(weight)?;
///     fit.run_with(100, |step| bar.show(step))?;
/// }
/// assert_eq!(fit.steps(), 300);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Debug)]
pub struct ProgressBar(Bar);

impl ProgressBar {
    /// A bar that is full when `fit` has taken `last_step` steps in all.
    pub fn new(fit: &Fit, last_step: u64) -> Self {
        Self(Bar::new(fit.steps(), last_step, fit.memory().reserved_bytes))
    }

    /// Shows a step, and never stops the run: `fit.run_with(steps, |step| bar.show(step))`.
    pub fn show(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.0.update(progress.step(), || format!("loss {:.3}", progress.loss()));
        ControlFlow::Continue(())
    }
}

impl Fit {
    /// Like [`Fit::run`], with a [`ProgressBar`]. It needs the feature `progress`.
    pub fn run_with_bar(&mut self, steps: u64) -> Result<History> {
        let mut bar = ProgressBar::new(self, self.steps().saturating_add(steps));
        let mut history = History::new();
        self.run_with(steps, |progress| {
            bar.show(progress)?;
            history.record(progress)
        })?;
        Ok(history)
    }
}
