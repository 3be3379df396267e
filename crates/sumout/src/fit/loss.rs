//! The loss and its gradients, without an update.

use sumout_ir::random::Key;
use sumout_ir::{DimId, row_major};
use sumout_model::{Error, Result};
use sumout_objective::StepOutputs;
use sumout_runtime::Loaded;

use super::state::Fit;
use crate::array::Array;
use crate::diagnose;
use crate::evaluation::Evaluation;
use crate::store::filled;

/// The gradient of a parameter that is updated row by row, which exists for a minibatch only.
struct Shares {
    output: usize,
    /// The parameter's dimensions, with the minibatch in place of all the rows.
    batch_order: Vec<DimId>,
    /// The row of each element of the minibatch.
    rows: Vec<f64>,
}

impl Shares {
    /// Adds each share to its row of `whole`, the gradient over `order`.
    fn add_to(&self, whole: &mut [f64], order: &[DimId], program: &Loaded) {
        let full = order.iter().find(|dim| !self.batch_order.contains(dim));
        let full = *full.expect("the minibatch stands for one dimension");
        let sizes = program.sizes();
        let inner = row_major(order, sizes, full);
        program.visit(self.output, &self.batch_order, |at, share| {
            let outer = at / inner / self.rows.len();
            let row = self.rows[at / inner % self.rows.len()] as usize;
            whole[(outer * sizes[full] + row) * inner + at % inner] += share;
        });
    }
}

impl Fit {
    /// Computes the gradients and returns the loss, which may be +∞.
    pub(super) fn differentiate(&mut self, key: Key) -> Result<f64> {
        let phase = StepOutputs::GRADIENT_PHASE;
        let program = self.runtime.run_checked(phase, key, StepOutputs::MISSPECULATIONS)?;
        let loss = program.scalar(StepOutputs::LOSS);
        let breaches = program.scalar(StepOutputs::BREACHES);
        self.runtime.check_device()?;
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
        let program = self.runtime.run_checked(phase, key, StepOutputs::MISSPECULATIONS)?;
        let is_valid = program.scalar(StepOutputs::BREACHES) == 0.0;
        Ok(if is_valid { program.scalar(StepOutputs::LOSS) } else { f64::NAN })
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
        let mut gradients = Vec::new();
        for (at, &parameter) in self.parameters.iter().enumerate() {
            let declared = graph.input(parameter);
            let order = &declared.order;
            let output = StepOutputs::gradient(at);
            let trained = self.settings.update.trained().iter().find(|own| own.position == at);
            let mut elements = filled(0.0, sizes.count(order))?;
            match trained.and_then(|trained| trained.rows) {
                None => program.visit(output, order, |at, element| elements[at] = element),
                Some(lazy) => {
                    let batch_order = lazy.batch_order(order);
                    let rows = program.read(lazy.indices(graph))?;
                    Shares { output, batch_order, rows }.add_to(&mut elements, order, &program);
                }
            }
            let gradient = Array::new(graph, order, sizes, elements).labelled(&labels);
            gradients.push((declared.name.to_string(), gradient));
        }
        Ok(Evaluation::new(Array::over(Vec::new(), vec![loss]), gradients))
    }
}
