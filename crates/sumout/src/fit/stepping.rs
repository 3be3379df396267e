//! Taking steps, one at a time or queued on a GPU.

use std::ops::ControlFlow;

use sumout_ir::random::Key;
use sumout_model::{Data, ErrorKind, Result, new_error};
use sumout_objective::{Guard, StepOutputs};

use super::outputs::Outputs;
use super::progress::Progress;
use super::state::Fit;
use crate::diagnose;

const STOPPED: &str = "a watcher has stopped the run";

/// What a watcher did with a step.
struct Shown {
    flow: ControlFlow<()>,
    /// Whether it waited for the device.
    has_waited: bool,
}

impl Fit {
    /// Takes one step, and returns the loss before its update.
    ///
    /// If the loss or a gradient is not finite, the error names the site at fault, and the
    /// parameters and the optimiser stay as they were.
    pub fn step(&mut self) -> Result<f64> {
        if self.settings.guard.is_some() { self.run(1) } else { self.together(Self::checked_step) }
    }

    /// Takes `steps` steps, and returns the last loss. On a GPU, it waits for the device only at
    /// the end.
    pub fn run(&mut self, steps: u64) -> Result<f64> {
        self.run_with(steps, |_| ControlFlow::Continue(()))
    }

    /// Like [`Fit::run`], calling `watch` after each step. It stops the run by returning `Break`,
    /// and on one rank stops it for all.
    pub fn run_with(
        &mut self,
        steps: u64,
        mut watch: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<f64> {
        if steps == 0 {
            return self.loss();
        }
        if self.totals.is_some() {
            return self.run_together(steps, watch);
        }
        let end = self.state.steps.saturating_add(steps);
        let mut flow = ControlFlow::Continue(());
        while self.state.steps < end && flow.is_continue() {
            if let Some(guard) = self.settings.guard {
                flow = self.queue(guard, end - self.state.steps, &mut watch)?;
            } else {
                self.checked_step()?;
                flow = self.show(&mut watch)?.flow;
            }
        }
        let loss: f64 = self.runtime.load()?.scalar(StepOutputs::LOSS);
        self.runtime.check_device()?;
        Ok(loss)
    }

    /// A rank that stops tells the others as it would of an error, and they drop the step that they
    /// have begun. So a step needs no vote.
    fn run_together(
        &mut self,
        steps: u64,
        mut watch: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<f64> {
        let mut loss: f64 = f64::NAN;
        let mut attempts: u64 = self.state.attempts;
        let outcome: Result<()> = (0..steps).try_for_each(|_| {
            loss = self.checked_step()?;
            attempts = self.state.attempts;
            match self.show(&mut watch)?.flow {
                ControlFlow::Continue(()) => Ok(()),
                ControlFlow::Break(()) => new_error(ErrorKind::InvalidValue, STOPPED).fail(),
            }
        });
        match self.runtime.ranks().agree("ending a run", outcome) {
            Err(error) if error.to_string().ends_with(STOPPED) => self.state.attempts = attempts,
            outcome => outcome?,
        }
        Ok(loss)
    }

    /// Takes one step on each of `batches`, which may stream from a source larger than memory.
    /// Returns the last loss.
    pub fn run_on<'a>(&mut self, batches: impl IntoIterator<Item = Data<'a>>) -> Result<f64> {
        let mut last = None;
        for batch in batches {
            self.set_data(&batch)?;
            last = Some(self.step()?);
        }
        last.map_or_else(|| self.loss(), Ok)
    }

    /// Looks at the loss and the gradients before it updates.
    fn checked_step(&mut self) -> Result<f64> {
        if let Some(guard) = self.settings.guard {
            self.runtime.write(guard.place, &|_| 0.0);
        }
        let key = self.prepare_next_step()?;
        self.state.attempts += 1;
        let loss = self.differentiate(key)?;
        self.runtime.count_steps(1);
        if !loss.is_finite() {
            return Err(self.explain_loss(key));
        }
        self.check_gradients(key)?;
        self.prepare_update()?;
        self.runtime.load()?.run(StepOutputs::UPDATE_PHASE, key);
        if self.totals.is_some() {
            self.advance_baselines()?;
        }
        self.state.steps += 1;
        if self.resolution.is_due(self.state.steps) {
            self.check_resolution();
        }
        Ok(loss)
    }

    fn check_gradients(&mut self, key: Key) -> Result<()> {
        let outputs = Outputs::new(&mut self.runtime, &self.totals)?;
        if outputs.scalar(StepOutputs::TOTAL_NORM).is_finite() {
            return Ok(());
        }
        // Without its sign, NaN sorts above every number.
        let norm = |&parameter: &usize| outputs.scalar(StepOutputs::norm(parameter)).abs();
        let worst = (0..self.parameters.len()).max_by(|a, b| norm(a).total_cmp(&norm(b)));
        let worst = worst.expect("a norm has a parameter");
        Err(diagnose::explain_gradient(&mut self.runtime, &self.objective, worst, key))
    }

    /// Writes the learning rates and bias corrections of the next update.
    fn prepare_update(&mut self) -> Result<()> {
        self.settings.update.prepare(self.state.steps, self.state.rate_change, |input, value| {
            self.resolution.note_setting(input, value);
            self.runtime.write(input, &|_| value);
        })
    }

    fn show(&mut self, watch: &mut impl FnMut(&Progress) -> ControlFlow<()>) -> Result<Shown> {
        let outputs = Outputs::new(&mut self.runtime, &self.totals)?;
        let progress = Progress::new(outputs, &self.parameters, self.state.steps);
        let flow = watch(&progress);
        Ok(Shown { flow, has_waited: progress.was_read() })
    }

    /// Sends off at most `steps` steps, until `watch` has had to wait anyway, and then learns how
    /// they went.
    fn queue(
        &mut self,
        guard: Guard,
        steps: u64,
        watch: &mut impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        // A shortcut comes back at its own step, however the steps are queued.
        let steps: u64 = steps.min(self.runtime.retry_shortcuts());
        let mut sent = 0;
        let mut last = Shown { flow: ControlFlow::Continue(()), has_waited: false };
        let mut is_stuck = false;
        while sent < steps.min(Guard::LONGEST_QUEUE) && last.flow.is_continue() && !last.has_waited
        {
            let key: Result<Key> = self.prepare_next_step();
            self.runtime.load()?;
            let Ok(key) = self.prepare_update().and(key) else {
                is_stuck = true;
                break;
            };
            let mut program = self.runtime.load()?;
            program.write(guard.place, &|_| sent as f64);
            program.run(StepOutputs::GRADIENT_PHASE, key);
            program.run(StepOutputs::UPDATE_PHASE, key);
            sent += 1;
            self.state.steps += 1;
            self.state.attempts += 1;
            last = self.show(watch)?;
        }

        let taken = self.runtime.read(guard.taken)[0] as u64;
        let lost = sent.saturating_sub(taken);
        self.state.steps -= lost;
        self.state.attempts -= lost;
        self.runtime.count_steps(sent - lost);
        // Taken again with the same draws, the step gives its error, or drops a shortcut.
        if lost > 0 || is_stuck {
            self.checked_step()?;
        }
        Ok(last.flow)
    }
}
