//! What a watcher sees of a fit that converges by itself.

use std::ops::ControlFlow;

use sumout_model::Ranks;

/// What [`Svi::fit_with`](crate::Svi::fit_with) shows as it works.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use sumout::{WarningKind, prelude::*};
///
/// let model = |m: &Trace| _ = m.sample("x", Gamma::new(3.0, 1.0));
/// let fit = Svi::new(model, AutoNormal::new()).fit_with(&Data::new(), |progress| {
///     println!("{}: loss {:.3}", progress.stage, progress.loss);
///     if progress.gradients < 10 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
/// })?;
/// assert_eq!(fit.warnings()[0].kind(), WarningKind::Convergence);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FitProgress {
    /// What it is doing, in a word for people to read.
    pub stage: &'static str,
    /// How many gradients it has computed, in all stages.
    pub gradients: u64,
    /// The latest loss. Each stage has a loss of its own, and a search also tries poor places.
    pub loss: f64,
}

type Watch<'a> = &'a mut dyn FnMut(&FitProgress) -> ControlFlow<()>;

/// Counts the work, and asks the user's function whether to go on.
pub(crate) struct Watcher<'a> {
    watch: Option<Watch<'a>>,
    pub(super) stage: &'static str,
    gradients: u64,
    is_stopped: bool,
    /// One of them stops the work for all.
    pub(super) ranks: Ranks,
}

impl<'a> Watcher<'a> {
    pub fn new(watch: Watch<'a>) -> Self {
        Self { watch: Some(watch), ..Self::absent() }
    }

    /// One that never stops the work.
    pub fn absent() -> Self {
        Self { watch: None, stage: "", gradients: 0, is_stopped: false, ranks: Ranks::default() }
    }

    /// Shows that so many more `gradients` have ended at `loss`.
    pub(super) fn show(&mut self, gradients: u64, loss: f64) {
        self.gradients += gradients;
        let progress = FitProgress { stage: self.stage, gradients: self.gradients, loss };
        if let Some(watch) = self.watch.as_mut().filter(|_| !self.is_stopped) {
            self.is_stopped = self.ranks.any("watching a fit", watch(&progress).is_break());
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
