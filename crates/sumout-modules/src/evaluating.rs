//! A module as a query or a sampler calls it: without autodiff, which is Burn's evaluation mode.

use std::sync::Arc;

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use sumout_ir::external::{Block, Cause, Dense, Function};

use crate::module::Template;
use crate::tape::Tape;
use crate::tensors::{Shaped, copy_out};

pub(crate) struct Evaluating<B: AutodiffBackend, M: AutodiffModule<B>> {
    pub template: Arc<Template<B, M>>,
    pub scratch_bytes: usize,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Function for Evaluating<B, M> {
    fn forward(&self, block: &mut Block) -> Result<(), Cause> {
        let Template { weights, device, dtype, evaluate, .. } = &*self.template;
        let Block { inputs, outputs, rows, .. } = block;
        let module =
            weights.put_into(self.template.valid_copy(), &|at| &inputs[at].numbers, &|_| false);
        let shaped = |dense: &Dense| Shaped::input(dense, *rows, device, *dtype);
        let found = evaluate.run(&module, inputs[weights.all.len()..].iter().map(shaped).collect());
        for (at, (output, dense)) in found.iter().zip(outputs).enumerate() {
            copy_out(&output.output(at, dense, *rows)?, &mut dense.numbers);
        }
        Ok(())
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
