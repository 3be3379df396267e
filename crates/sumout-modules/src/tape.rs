//! One run of a module with autodiff, which lasts until its gradients are taken.
//!
//! A block's inputs are the module's weights and statistics, and then the user's own.

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use burn_core::tensor::{Tensor, TensorData};
use sumout_ir::external::{Block, Cause, Dense};

use crate::module::Template;
use crate::tensors::{Shaped, copy_out, flat, unload};

/// How far a second run's output may be from the first, relative to the largest of its numbers. A
/// backend may add in another order.
const TOLERANCE: f64 = 1e-3;

pub(crate) struct Tape<B: AutodiffBackend, M> {
    pub module: M,
    /// The user's inputs.
    leaves: Vec<Tensor<B, 1>>,
    pub outputs: Vec<Shaped<B>>,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> Tape<B, M> {
    /// Runs the module in training mode, tracking just what the wanted gradients need.
    pub fn record(template: &Template<B, M>, block: &Block) -> Self {
        let weights = &template.weights;
        let is_tracked = |at: usize| block.is_wanted[at] && at < weights.trained_count();
        let module: M =
            weights.put_into(template.copy(), &|at| &block.inputs[at].numbers, &is_tracked);
        let mut leaves: Vec<Tensor<B, 1>> = Vec::new();
        let mut inputs: Vec<Shaped<B>> = Vec::new();
        for at in (weights.all.len()..).take(template.train.input_ranks.len()) {
            let dense: &Dense = &block.inputs[at];
            let leaf: Tensor<B, 1> =
                flat(dense, &template.device, template.dtype).set_require_grad(block.is_wanted[at]);
            inputs.push(Shaped::input(leaf.clone(), dense, block.rows));
            leaves.push(leaf);
        }
        Self { outputs: template.train.run(&module, inputs), module, leaves }
    }

    /// Whether it has the outputs that `block` was given.
    pub fn agrees_with(&self, block: &Block) -> Result<bool, Cause> {
        for (at, (output, given)) in self.outputs.iter().zip(&block.outputs).enumerate() {
            let found: TensorData = output.output(at, given, block.rows)?;
            let finite = given.numbers.iter().filter(|number| number.is_finite());
            let allowed: f64 =
                TOLERANCE * finite.fold(0.0, |most: f64, number| most.max(number.abs()));
            if found.iter::<f64>().zip(&given.numbers).any(|(a, b)| (a - b).abs() > allowed) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes the gradients of `block`, and frees the graph.
    pub fn pull_back(self, template: &Template<B, M>, block: &mut Block) {
        let product = |(output, cotangent): (Shaped<B>, &Dense)| {
            let cotangent: Tensor<B, 1> = flat(cotangent, &template.device, output.numbers.dtype());
            (output.numbers * cotangent).sum()
        };
        let products = self.outputs.into_iter().zip(&block.cotangents).map(product);
        let total: Tensor<B, 1> = products.fold(anchor::<B>(&template.device), Tensor::add);
        let mut gradients: B::Gradients = total.backward();

        let mut is_written: Vec<bool> = vec![false; block.gradients.len()];
        let mut add = |at: usize, gradient: TensorData| {
            let targets: &mut [f64] = &mut block.gradients[at].numbers;
            match std::mem::replace(&mut is_written[at], true) {
                true => unload(&gradient, targets, |sum, part| *sum += part),
                false => copy_out(&gradient, targets),
            }
        };
        template.weights.take_gradients(&self.module, &mut gradients, &mut add);
        for (at, leaf) in (template.weights.all.len()..).zip(&self.leaves) {
            if let Some(gradient) = leaf.grad_remove(&mut gradients) {
                add(at, gradient.into_data());
            }
        }
        // No output depends on these.
        for at in (0..is_written.len()).filter(|&at| block.is_wanted[at] && !is_written[at]) {
            block.gradients[at].numbers.fill(0.0);
        }
    }
}

/// A tracked 0. Burn panics at the gradient of a total that has nothing tracked in it.
fn anchor<B: AutodiffBackend>(device: &B::Device) -> Tensor<B, 1> {
    Tensor::zeros([1], device).require_grad()
}

/// Burn frees a graph that was dropped only when it next takes a gradient, so this takes one.
pub(crate) fn free_dropped_graphs<B: AutodiffBackend>(device: &B::Device) {
    drop(anchor::<B>(device).sum().backward());
}
