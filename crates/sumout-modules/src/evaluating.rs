//! A module as a query or a sampler calls it: without autodiff, which is Burn's evaluation mode.

use std::sync::Arc;

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use sumout_ir::external::{Block, Cause, Function};

use crate::module::Template;
use crate::probe::Probe;
use crate::tape::Tape;

pub(crate) struct Evaluating<B: AutodiffBackend, M: AutodiffModule<B>> {
    template: Arc<Template<B, M>>,
    scratch_bytes: usize,
    probe: Probe,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Evaluating<B, M> {
    pub fn new(template: Arc<Template<B, M>>, scratch_bytes: usize) -> Self {
        Self { template, scratch_bytes, probe: Probe::default() }
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Function for Evaluating<B, M> {
    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        let (weights, inputs) = block.inputs.split_at(self.template.weights.all.len());
        self.template.evaluate(weights, inputs, block.rows, &mut block.outputs)?;
        self.probe.check(&self.template, block)
    }

    /// Burn has gradients only in training mode, so that must be the same function.
    fn backward(&self, block: &mut Block) -> Result<(), Cause> {
        let weights = &self.template.weights;
        let has_statistics: bool = weights.trained_count() < weights.all.len();
        let tape: Tape<B, M> = Tape::record(&self.template, block);
        if has_statistics || !tape.agrees_with(block)? {
            let message: &str = "this needs the module's gradient in evaluation mode, which Burn \
                cannot take of dropout or batch normalisation; fit it by steps, or give a module \
                without those";
            return Err(Cause::Mistake(message.into()));
        }
        tape.pull_back(&self.template, block);
        Ok(())
    }

    fn scratch_bytes(&self, _: &[usize], _: &[usize]) -> usize {
        self.scratch_bytes
    }
}
