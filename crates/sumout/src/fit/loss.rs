//! The loss and its gradients, without an update.

use sumout_ir::random::Key;
use sumout_model::{Error, Result};
use sumout_objective::StepOutputs;

use super::shares::Shares;
use super::state::Fit;
use crate::array::Array;
use crate::diagnose;
use crate::evaluation::Evaluation;
use crate::store::filled;

impl Fit {
    /// Computes the gradients and returns the loss, which may be +∞.
    pub(super) fn differentiate(&mut self, key: Key) -> Result<f64> {
        let phase = StepOutputs::GRADIENT_PHASE;
        let program = self.runtime.run_checked(phase, key, StepOutputs::MISSPECULATIONS, 0)?;
        let loss = program.scalar(StepOutputs::LOSS);
        let breaches = program.scalar(StepOutputs::BREACHES);
        self.runtime.check_calls()?;
        if loss.is_nan() || breaches != 0.0 {
            return Err(self.explain_loss(key));
        }
        Ok(loss)
    }

    /// The loss with the draws and rows of step number `attempt`, or NaN if something is invalid.
    pub(super) fn loss_at_attempt(&mut self, attempt: u64) -> Result<f64> {
        self.runtime.draw_rows(self.state.seed, attempt);
        let key = Key::new(self.state.seed, attempt);
        let phase = StepOutputs::GRADIENT_PHASE;
        let program = self.runtime.run_checked(phase, key, StepOutputs::MISSPECULATIONS, 0)?;
        let is_valid = program.scalar(StepOutputs::BREACHES) == 0.0;
        let loss: f64 = program.scalar(StepOutputs::LOSS);
        let was_refused: bool = self.runtime.was_refused()?;
        Ok(if is_valid && !was_refused { loss } else { f64::NAN })
    }

    pub(super) fn explain_loss(&mut self, key: Key) -> Error {
        diagnose::explain_loss(&mut self.runtime, &self.objective, key)
    }

    /// The loss that the next step would return, without the update. It is +∞ for impossible data.
    pub fn loss(&mut self) -> Result<f64> {
        let key = self.prepare_next_step();
        self.differentiate(key)
    }

    /// Like [`Fit::loss`], with its gradient in each parameter on the unconstrained scale.
    pub fn loss_and_gradients(&mut self) -> Result<Evaluation> {
        let loss = self.loss()?;
        let labels = self.runtime.labels().clone();
        let program = self.runtime.load()?;
        let graph = program.graph();
        let sizes = program.sizes();
        let mut all_shares = Shares::all(graph, &self.settings).into_iter().peekable();
        let mut gradients = Vec::new();
        for (at, &parameter) in self.parameters.iter().enumerate() {
            let declared = graph.input(parameter);
            let order = &declared.order;
            let output = StepOutputs::gradient(at);
            let mut elements = filled(0.0, sizes.count(order))?;
            match all_shares.next_if(|shares| shares.parameter == at) {
                None => program.visit(output, order, |at, element| elements[at] = element),
                Some(mut shares) => shares.spread_over(&mut elements, order, &program),
            }
            let gradient = Array::new(graph, order, sizes, elements).labelled(&labels);
            gradients.push((declared.name.to_string(), gradient));
        }
        self.runtime.check_device()?;
        Ok(Evaluation::new(Array::over(Vec::new(), vec![loss]), gradients))
    }
}
