//! Taking steps, one at a time or queued on a GPU.

use std::cell::Cell;
use std::ops::ControlFlow;

use sumout_ir::random::Key;
use sumout_model::Result;
use sumout_plan::PlanId;

use crate::guard::{Guard, LONGEST_QUEUE};
use crate::optimizer::check_not_negative;
use crate::program::{
    BREACHES_OUTPUT, GRADIENT_PHASE, LOSS_OUTPUT, MISSPECULATIONS_OUTPUT, NORM_OUTPUT,
    UPDATE_PHASE, norm_output,
};
use crate::session::Session;
use crate::{Fit, diagnose};

/// What [`Fit::run_with`] shows after each step. On a GPU, only asking for a loss or a norm waits for
/// the device, so a watcher that asks for neither may be told of steps after one that failed.
#[derive(Debug)]
pub struct Progress<'a> {
    fit: &'a Fit,
    plan: PlanId,
    was_read: Cell<bool>,
}

impl Progress<'_> {
    fn read(&self, output: usize) -> f64 {
        self.was_read.set(true);
        self.fit.session.machine.scalar(self.plan, output)
    }

    /// How many steps the fit has taken, this one included.
    pub fn step(&self) -> u64 {
        self.fit.steps
    }

    /// The loss before this step's update.
    pub fn loss(&self) -> f64 {
        self.read(LOSS_OUTPUT)
    }

    /// Each parameter's name, and the Euclidean norm of its gradient on the unconstrained scale.
    pub fn gradient_norms(&self) -> impl Iterator<Item = (&str, f64)> {
        let norm = |parameter: usize| self.read(norm_output(parameter)).sqrt();
        self.fit.parameters().enumerate().map(move |(parameter, name)| (name, norm(parameter)))
    }
}

impl Fit {
    pub(crate) fn key(&self) -> Key {
        Key::new(self.seed, self.attempts)
    }

    /// Draws the next step's minibatches, and returns its key.
    pub(crate) fn ready(&mut self) -> Key {
        self.session.draw_rows(self.seed, self.attempts);
        self.key()
    }

    /// Computes the loss, which may be +∞, and the gradients.
    pub(crate) fn differentiate(&mut self, key: Key) -> Result<(PlanId, f64)> {
        let plan = self.session.loaded()?;
        let machine = &mut self.session.machine;
        machine.run(plan, GRADIENT_PHASE, key);
        let [misspeculations, loss, breaches] =
            [MISSPECULATIONS_OUTPUT, LOSS_OUTPUT, BREACHES_OUTPUT]
                .map(|output| machine.scalar(plan, output));
        self.session.check_device()?;
        if misspeculations != 0.0 {
            self.session.fall_back();
            return self.differentiate(key);
        }
        if loss.is_nan() || breaches != 0.0 {
            return Err(diagnose::explain_loss(&mut self.session, &self.objective, key));
        }
        Ok((plan, loss))
    }

    /// Takes one step, and returns the loss before its update.
    ///
    /// If the loss or a gradient is not finite, the error names the site at fault, and the
    /// parameters and the optimiser stay as they were.
    pub fn step(&mut self) -> Result<f64> {
        if self.update.guard.is_some() { self.run(1) } else { self.checked_step() }
    }

    /// Looks at the loss and the gradients before it updates.
    fn checked_step(&mut self) -> Result<f64> {
        self.update.guard.iter().for_each(|guard| {
            self.session.machine.write(&self.session.record.graph, guard.place, &|_| 0.0)
        });
        let key = self.ready();
        self.attempts += 1;
        let (plan, loss) = self.differentiate(key)?;
        if !loss.is_finite() {
            return Err(diagnose::explain_loss(&mut self.session, &self.objective, key));
        }
        let Session { machine, record, .. } = &mut self.session;
        if !machine.scalar(plan, NORM_OUTPUT).is_finite() {
            let norm = |parameter: &usize| machine.scalar(plan, norm_output(*parameter)).abs();
            let worst = (0..record.parameters.len())
                .max_by(|a, b| norm(a).total_cmp(&norm(b)))
                .expect("a norm has a parameter");
            return Err(diagnose::explain_gradient(&mut self.session, &self.objective, worst, key));
        }
        self.update.prepare(machine, &record.graph, self.steps)?;
        machine.run(plan, UPDATE_PHASE, key);
        self.steps += 1;
        Ok(loss)
    }

    /// Shows the last step to `watch`. Returns its answer, and whether it read a value.
    fn show(
        &mut self,
        watch: &mut impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<(ControlFlow<()>, bool)> {
        let plan = self.session.loaded()?;
        let progress = Progress { fit: self, plan, was_read: Cell::new(false) };
        Ok((watch(&progress), progress.was_read.get()))
    }

    /// Sends off at most `steps` steps, until `watch` has had to wait anyway, and then learns how they went.
    fn queue(
        &mut self,
        guard: Guard,
        steps: u64,
        watch: &mut impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut sent = 0;
        let mut flow = ControlFlow::Continue(());
        let mut has_waited = false;
        let mut is_stuck = false;
        while sent < steps.min(LONGEST_QUEUE) && flow.is_continue() && !has_waited {
            let key = self.ready();
            let plan = self.session.loaded()?;
            let Session { machine, record, .. } = &mut self.session;
            is_stuck = self.update.prepare(machine, &record.graph, self.steps).is_err();
            if is_stuck {
                break;
            }
            machine.write(&record.graph, guard.place, &|_| sent as f64);
            [GRADIENT_PHASE, UPDATE_PHASE]
                .into_iter()
                .for_each(|phase| machine.run(plan, phase, key));
            sent = sent + 1;
            self.steps = self.steps + 1;
            self.attempts = self.attempts + 1;
            (flow, has_waited) = self.show(watch)?;
        }
        let lost = sent.saturating_sub(
            self.session.machine.input(&self.session.record.graph, guard.taken)[0] as u64,
        );
        self.steps = self.steps - lost;
        self.attempts = self.attempts - lost;
        // Taken again with the same draws, the step gives its error, or gives up a shortcut.
        if lost > 0 || is_stuck {
            self.checked_step()?;
        }
        Ok(flow)
    }

    /// Takes `steps` steps, and returns the last loss. On a GPU, it waits for the device only at the end.
    pub fn run(&mut self, steps: u64) -> Result<f64> {
        self.run_with(steps, |_| ControlFlow::Continue(()))
    }

    /// Like [`Fit::run`], calling `watch` after each step. It stops the run by returning `Break`.
    pub fn run_with(
        &mut self,
        steps: u64,
        mut watch: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<f64> {
        if steps == 0 {
            return self.loss();
        }
        let end = self.steps.saturating_add(steps);
        let mut flow = ControlFlow::Continue(());
        while self.steps < end && flow.is_continue() {
            flow = match self.update.guard {
                Some(guard) => self.queue(guard, end - self.steps, &mut watch)?,
                None => self.checked_step().and_then(|_| self.show(&mut watch))?.0,
            };
        }
        let plan = self.session.loaded()?;
        Ok(self.session.machine.scalar(plan, LOSS_OUTPUT))
    }

    /// Takes steps until the mean loss of `window` of them is no more than `tolerance` below that of the
    /// window before, in nats. Returns whether that happened within `most_steps`.
    pub fn run_to_convergence(
        &mut self,
        window: u64,
        tolerance: f64,
        most_steps: u64,
    ) -> Result<bool> {
        check_not_negative("tolerance", tolerance)?;
        let window = window.max(1);
        let mut before = f64::INFINITY;
        let mut mean = 0.0;
        for step in 1..=most_steps {
            mean += self.step()? / window as f64;
            if step % window == 0 {
                if before - mean <= tolerance {
                    return Ok(true);
                }
                before = mean;
                mean = 0.0;
            }
        }
        Ok(false)
    }
}
