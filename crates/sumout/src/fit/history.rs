//! A record of a run that does not grow with it.

use std::ops::ControlFlow;

use super::progress::Progress;

const MOST_STEPS: usize = 1024;

/// The loss and each parameter's gradient norm at evenly spaced steps. It holds at most 1,024 of
/// them: when it is full, it drops every other one and records half as often.
///
/// ```
/// use sumout::History;
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| m.factor("bowl", -m.param("x", (), 4.0).square());
/// let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.25)).build(&Data::new())?;
/// let mut history = History::new();
/// fit.run_with(3, |step| history.record(step))?;
/// assert_eq!(history.losses(), [16.0, 4.0, 1.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    steps: Vec<u64>,
    losses: Vec<f64>,
    norms: Vec<(String, Vec<f64>)>,
    offered: u64,
    halvings: u32,
}

fn halve<T>(values: &mut Vec<T>) {
    let mut is_kept = false;
    values.retain(|_| {
        is_kept = !is_kept;
        is_kept
    });
}

impl History {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes note of a step of one fit, and never stops it:
    /// `fit.run_with(steps, |step| history.record(step))`.
    pub fn record(&mut self, progress: &Progress) -> ControlFlow<()> {
        let is_due = self.offered.is_multiple_of(1 << self.halvings);
        self.offered += 1;
        if !is_due {
            return ControlFlow::Continue(());
        }
        if self.steps.is_empty() {
            self.norms =
                progress.gradient_norms().map(|(name, _)| (name.into(), Vec::new())).collect();
        } else if self.steps.len() == MOST_STEPS {
            self.halvings += 1;
            halve(&mut self.steps);
            halve(&mut self.losses);
            for (_, norms) in &mut self.norms {
                halve(norms);
            }
        }
        self.steps.push(progress.step());
        self.losses.push(progress.loss());
        for ((_, norms), (_, norm)) in self.norms.iter_mut().zip(progress.gradient_norms()) {
            norms.push(norm);
        }
        ControlFlow::Continue(())
    }

    /// The steps that it holds.
    pub fn steps(&self) -> &[u64] {
        &self.steps
    }

    /// The loss at each.
    pub fn losses(&self) -> &[f64] {
        &self.losses
    }

    /// Each parameter's name, with the norm of its gradient at each.
    pub fn gradient_norms(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.norms.iter().map(|(name, norms)| (name.as_str(), norms.as_slice()))
    }
}
