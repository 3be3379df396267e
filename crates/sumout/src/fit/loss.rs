//! The loss and its gradients, without an update.

use sumout_ir::random::Key;
use sumout_model::{Error, Result};
use sumout_objective::StepOutputs;

use super::outputs::Outputs;
use super::shares::Shares;
use super::state::Fit;
use super::streaming::located;
use crate::array::Array;
use crate::diagnose;
use crate::evaluation::Evaluation;
use crate::store::filled;

impl Fit {
    /// The outputs of the last run.
    pub(super) fn outputs(&mut self) -> Result<Outputs<'_>> {
        Outputs::new(&mut self.runtime, &self.totals)
    }

    /// Computes the gradients, and returns the loss or else NaN. An external function's refusal is
    /// an error unless it `is_forgiven`.
    fn try_loss(&mut self, key: Key, is_forgiven: bool) -> Result<f64> {
        let phase = StepOutputs::GRADIENT_PHASE;
        self.runtime.run_checked(phase, key, StepOutputs::MISSPECULATIONS, 0)?;
        let was_refused: bool = is_forgiven && self.runtime.was_refused()?;
        self.runtime.check_calls().map_err(|error| located(&self.streaming, error))?;
        if let Some(totals) = &mut self.totals {
            totals.exchange(&mut self.runtime, &self.state, !was_refused)?;
        }
        let outputs: Outputs = self.outputs()?;
        let is_valid: bool = outputs.scalar(StepOutputs::BREACHES) == 0.0 && !was_refused;
        Ok(if is_valid { outputs.scalar(StepOutputs::LOSS) } else { f64::NAN })
    }

    /// Computes the gradients and returns the loss, which may be +∞.
    pub(super) fn differentiate(&mut self, key: Key) -> Result<f64> {
        let loss: f64 = self.try_loss(key, false)?;
        if loss.is_nan() { Err(self.explain_loss(key)) } else { Ok(loss) }
    }

    /// The loss with the draws and rows of step number `attempt`, or NaN if something is invalid. A
    /// stream gives the batch that is so many steps `ahead`, since it is slow to go far.
    pub(super) fn loss_at_attempt(&mut self, attempt: u64, ahead: u64) -> Result<f64> {
        if let Some(streaming) = &mut self.streaming {
            streaming.supply(&mut self.runtime, self.state.attempts + ahead)?;
        }
        self.runtime.draw_rows(self.state.seed, attempt);
        self.try_loss(Key::new(self.state.seed, attempt), true)
    }

    pub(super) fn explain_loss(&mut self, key: Key) -> Error {
        located(&self.streaming, diagnose::explain_loss(&mut self.runtime, &self.objective, key))
    }

    /// The loss that the next step would return, without the update. It is +∞ for impossible data.
    pub fn loss(&mut self) -> Result<f64> {
        self.together(|fit| {
            let key: Key = fit.prepare_next_step()?;
            fit.differentiate(key)
        })
    }

    /// Like [`Fit::loss`], with its gradient in each parameter on the unconstrained scale.
    pub fn loss_and_gradients(&mut self) -> Result<Evaluation> {
        let loss = self.loss()?;
        let labels = self.runtime.labels().clone();
        let outputs = Outputs::new(&mut self.runtime, &self.totals)?;
        let graph = outputs.program.graph();
        let sizes = outputs.program.sizes();
        let mut all_shares = Shares::all(graph, &self.settings).into_iter().peekable();
        let mut gradients = Vec::new();
        for (at, &parameter) in self.parameters.iter().enumerate() {
            let declared = graph.input(parameter);
            let order = &declared.order;
            let mut elements = filled(0.0, sizes.count(order))?;
            match all_shares.next_if(|shares| shares.parameter == at) {
                None => outputs.visit_gradient(at, order, |at, element| elements[at] = element),
                Some(mut shares) => shares.spread_over(&mut elements, order, &outputs),
            }
            let gradient = Array::new(graph, order, sizes, elements).labelled(&labels);
            gradients.push((declared.name.to_string(), gradient));
        }
        self.runtime.check_device()?;
        Ok(Evaluation::new(Array::over(Vec::new(), vec![loss]), gradients))
    }
}
