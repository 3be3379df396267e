//! One run of a module with autodiff, which lasts until its gradients are taken.
//!
//! A block's inputs are the module's weights and statistics, and then the user's own.

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use burn_core::tensor::ops::FloatTensorOps;
use burn_core::tensor::{Tensor, TensorData, TensorMetadata};
use sumout_ir::external::{Block, Cause, Dense};

use crate::module::Template;
use crate::tensors::{Shaped, are_close, copy_out, data_of, unload};

/// How far a second run's output may be from the first, relative to the largest of its numbers. A
/// backend may add in another order.
const TOLERANCE: f64 = 1e-3;

pub(crate) struct Tape<B: AutodiffBackend, M> {
    pub module: M,
    /// The user's inputs.
    leaves: Vec<Shaped<B>>,
    pub outputs: Vec<Shaped<B>>,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Tape<B, M> {
    /// Runs the module in training mode, tracking just what the wanted gradients need.
    pub fn record(template: &Template<B, M>, block: &Block) -> Self {
        let weights = &template.weights;
        let is_tracked = |at: usize| block.is_wanted[at] && at < weights.trained_count();
        let module: M =
            weights.put_into(template.copy(), &|at| &block.inputs[at].numbers, &is_tracked);
        let leaf = |at: usize| {
            let Shaped::<B>(input) =
                Shaped::input(&block.inputs[at], block.rows, &template.device, template.dtype);
            Shaped(B::float_set_require_grad(input, block.is_wanted[at]))
        };
        let own = (weights.all.len()..).take(template.train.input_ranks.len());
        let leaves: Vec<Shaped<B>> = own.map(leaf).collect();
        Self { outputs: template.train.run(&module, leaves.clone()), module, leaves }
    }

    /// Its output `at`; see [`Shaped::output`].
    pub fn output(&self, at: usize, dense: &Dense, rows: usize) -> Result<TensorData, Cause> {
        // `NdArray` reads a tensor that the graph shares many times more slowly than it copies one.
        let shared = B::inner(self.outputs[at].0.clone());
        let copy = B::InnerBackend::float_mul_scalar(shared, 1.0.into());
        Shaped::<B::InnerBackend>(copy).output(at, dense, rows)
    }

    /// Whether it has the outputs that `block` was given.
    pub fn agrees_with(&self, block: &Block) -> Result<bool, Cause> {
        for (at, given) in block.outputs.iter().enumerate().take(self.outputs.len()) {
            let found: TensorData = self.output(at, given, block.rows)?;
            if !are_close(found.iter(), &given.numbers, TOLERANCE) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes the gradients of `block`, and frees the graph.
    pub fn pull_back(self, template: &Template<B, M>, block: &mut Block) {
        let product = |(Shaped(output), cotangent): (Shaped<B>, &Dense)| {
            let data: TensorData = data_of(&cotangent.numbers, output.shape(), output.dtype());
            B::float_sum(B::float_mul(output, B::float_from_data(data, &template.device)))
        };
        let products = self.outputs.into_iter().zip(&block.cotangents).map(product);
        let mut gradients: B::Gradients =
            B::backward(products.reduce(B::float_add).expect("a module has an output"));

        let mut is_written: Vec<bool> = vec![false; block.gradients.len()];
        let mut add = |at: usize, gradient: TensorData| {
            let targets: &mut [f64] = &mut block.gradients[at].numbers;
            match std::mem::replace(&mut is_written[at], true) {
                true => unload(&gradient, targets, |sum, part| *sum += part),
                false => copy_out(&gradient, targets),
            }
        };
        template.weights.take_gradients(&self.module, &mut gradients, &mut add);
        for (at, Shaped(leaf)) in (template.weights.all.len()..).zip(&self.leaves) {
            let Some(gradient) =
                B::grad_remove(leaf, &mut gradients).filter(|_| block.is_wanted[at])
            else {
                continue;
            };
            let gradient: TensorData = Shaped::<B::InnerBackend>(gradient).into_data();
            sum_rows(&gradient, &mut block.gradients[at]);
            is_written[at] = true;
        }
        // No output depends on these.
        for at in (0..is_written.len()).filter(|&at| block.is_wanted[at] && !is_written[at]) {
            block.gradients[at].numbers.fill(0.0);
        }
    }
}

/// Sets `target` to `gradient`, or if it is shared, to the sum of that one's rows.
fn sum_rows(gradient: &TensorData, target: &mut Dense) {
    if !target.is_shared {
        return copy_out(gradient, &mut target.numbers);
    }
    target.numbers.fill(0.0);
    for (at, part) in (0..target.numbers.len()).cycle().zip(gradient.iter::<f64>()) {
        target.numbers[at] += part;
    }
}

/// Burn frees a graph that was dropped only when it next takes a gradient, so this takes one.
pub(crate) fn free_dropped_graphs<B: AutodiffBackend>(device: &B::Device) {
    drop(Tensor::<B, 1>::zeros([1], device).require_grad().sum().backward());
}
