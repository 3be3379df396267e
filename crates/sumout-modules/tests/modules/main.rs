//! Burn's modules in models and guides, against our own layers and against Burn alone.

mod gradients;
mod memory;
mod mistakes;
mod modes;
mod weights;

use burn::backend::{Autodiff, NdArray};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::BurnModule;

#[global_allocator]
static ALLOCATOR: sumout_testing::allocator::Counting = sumout_testing::allocator::Counting;

type B = Autodiff<NdArray>;

/// Burn's seed and its table of graphs belong to the process, so the tests take turns.
fn turn() -> impl Drop {
    let turn = sumout_testing::allocator::exclusive();
    B::seed(&Default::default(), 0);
    turn
}

fn numbers(count: usize, seed: u64) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-1.5..1.5)).collect()
}

fn elements<K: Backend, const RANK: usize>(tensor: Tensor<K, RANK>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

#[derive(Module, Debug)]
struct Net<B: Backend> {
    first: Linear<B>,
    second: Linear<B>,
}

impl<B: Backend> Net<B> {
    fn new(inputs: usize, outputs: usize) -> Self {
        let linear = |from, to| LinearConfig::new(from, to).init(&Default::default());
        Self { first: linear(inputs, 5), second: linear(5, outputs) }
    }

    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2> {
        self.second.forward(self.first.forward(x).tanh())
    }
}

fn net(inputs: usize, outputs: usize) -> BurnModule<B, Net<B>> {
    BurnModule::new(Net::new(inputs, outputs), Net::forward, Net::forward)
}
