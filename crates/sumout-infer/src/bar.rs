//! Progress bars.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indicatif::{ProgressFinish, ProgressState, ProgressStyle};
use sumout_model::Result;
use sumout_plan::text::amount;

use crate::{Fit, History, Progress};

const PAUSE: Duration = Duration::from_millis(100);

/// A bar on standard error with the loss, the rate, the time left and the fit's memory. It is silent if that
/// is no terminal, and needs the feature `progress`. For a single run, [`Fit::run_with_bar`] is shorter.
#[derive(Debug)]
pub struct ProgressBar {
    bar: indicatif::ProgressBar,
    memory: String,
    next_due: Instant,
}

impl ProgressBar {
    fn over(done: u64, total: u64, bytes: usize) -> Self {
        let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = write!(out, "{:.*}", usize::from(state.per_sec() < 100.0), state.per_sec());
        };
        let style =
            ProgressStyle::with_template("{wide_bar} {pos}/{len}, {rate}/s, {eta} left, {msg}")
                .expect("the template is valid");
        let bar = indicatif::ProgressBar::new(total)
            .with_style(style.with_key("rate", rate))
            .with_finish(ProgressFinish::AndClear);
        bar.set_position(done);
        bar.reset_eta();
        Self { bar, memory: amount(bytes), next_due: Instant::now() }
    }

    /// A bar that is full when `fit` has taken `last_step` steps in all.
    pub fn new(fit: &Fit, last_step: u64) -> Self {
        Self::over(fit.steps(), last_step, fit.memory().reserved_bytes)
    }

    fn update(&mut self, done: u64, news: impl FnOnce() -> String) -> ControlFlow<()> {
        if !self.bar.is_hidden()
            && (Instant::now() >= self.next_due || Some(done) == self.bar.length())
        {
            self.bar.set_position(done);
            self.bar.set_message(format!("{}, {}", news(), self.memory));
            self.next_due = Instant::now() + PAUSE;
        }
        ControlFlow::Continue(())
    }

    /// Shows a step, and never stops the run: `fit.run_with(steps, |step| bar.show(step))`.
    pub fn show(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.update(progress.step(), || format!("loss {:.3}", progress.loss()))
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

#[cfg(feature = "nuts")]
impl<M: Fn(&sumout_model::Trace)> crate::Nuts<'_, M> {
    /// Like [`run`](Self::run), with one bar for all chains. It needs the feature `progress`.
    pub fn run_with_bar(&self, data: &sumout_model::Data) -> Result<crate::Draws> {
        let (chains, each) = self.extent();
        let mut bar =
            ProgressBar::over(0, chains as u64 * each as u64, self.forecast(data)?.peak_bytes);
        let mut done = 0;
        let mut divergences = vec![0; chains];
        self.run_with(data, |progress| {
            done = done + 1;
            divergences[progress.chain] = progress.divergences;
            let phase = if progress.is_tuning { "tuning" } else { "sampling" };
            bar.update(done, || {
                format!("{phase}, {} divergences", divergences.iter().sum::<usize>())
            })
        })
    }
}
