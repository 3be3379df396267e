//! What a Burn module costs in a model, as a ratio to the same module trained in Burn alone. Both
//! minimise the same squared error by Adam on the same backend, in rounds that take turns.
//!
//! ```sh
//! cargo bench --features burn --bench modules
//! ```

use std::time::{Duration, Instant};

use burn::backend::{Autodiff, NdArray};
use burn::module::AutodiffModule;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{BiLstm, BiLstmConfig, Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::{Backend, Module, Tensor};
use burn::tensor::activation::relu;
use sumout::BurnModule;
use sumout::prelude::*;

type B = Autodiff<NdArray>;

const RATE: f64 = 1e-3;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(400);

#[derive(Module, Debug)]
struct Dense<B: Backend> {
    layers: Vec<Linear<B>>,
}

impl<B: Backend> Dense<B> {
    fn new(widths: &[usize]) -> Self {
        let layer = |pair: &[usize]| LinearConfig::new(pair[0], pair[1]).init(&Default::default());
        Self { layers: widths.windows(2).map(layer).collect() }
    }

    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2> {
        let first: Tensor<B, 2> = self.layers[0].forward(x);
        self.layers[1..].iter().fold(first, |hidden, layer| layer.forward(relu(hidden)))
    }
}

/// Takes pictures of 16 × 16.
#[derive(Module, Debug)]
struct Convolutional<B: Backend> {
    first: Conv2d<B>,
    second: Conv2d<B>,
    head: Linear<B>,
}

impl<B: Backend> Convolutional<B> {
    fn new() -> Self {
        let halving = |channels| {
            Conv2dConfig::new(channels, [4, 4]).with_stride([2, 2]).init(&Default::default())
        };
        let head: Linear<B> = LinearConfig::new(16 * 2 * 2, 10).init(&Default::default());
        Self { first: halving([1, 8]), second: halving([8, 16]), head }
    }

    fn forward(&self, x: Tensor<B, 2>) -> Tensor<B, 2> {
        let hidden: Tensor<B, 4> = relu(self.first.forward(x.reshape([-1, 1, 16, 16])));
        self.head.forward(relu(self.second.forward(hidden)).flatten(1, 3))
    }
}

/// Takes 20 steps of 8 channels.
fn read<B: Backend>(lstm: &BiLstm<B>, x: Tensor<B, 2>) -> Tensor<B, 2> {
    lstm.forward(x.reshape([-1, 20, 8]), None).0.flatten(1, 2)
}

fn seconds_a_step(mut step: impl FnMut() -> f64) -> f64 {
    let started: Instant = Instant::now();
    let mut steps: u32 = 0;
    while started.elapsed() < ROUND {
        std::hint::black_box(step());
        steps += 1;
    }
    started.elapsed().as_secs_f64() / f64::from(steps)
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

fn compare<M: AutodiffModule<B> + 'static>(
    name: &str,
    [rows, inputs, outputs]: [usize; 3],
    mut module: M,
    train: fn(&M, Tensor<B, 2>) -> Tensor<B, 2>,
    evaluate: fn(&M::InnerModule, Tensor<NdArray, 2>) -> Tensor<NdArray, 2>,
) -> sumout::Result<()> {
    let wave = |len: usize| -> Vec<f32> { (0..len).map(|at| (at as f32).sin()).collect() };
    let weights: usize = module.num_params();
    let network = BurnModule::new(M::from_inner(module.valid()), train, evaluate);
    let model = |m: &Trace| {
        let rows = m.plate("rows", rows);
        let inputs = m.dim("inputs", inputs);
        let outputs = m.dim("outputs", outputs);
        let mean = network.call("net").input(m.input("x", (rows, inputs)), inputs).output(outputs);
        rows.factor("error", -(mean - m.input("y", (rows, outputs))).square().sum(outputs));
    };
    let data = Data::new().with("x", wave(rows * inputs)).with("y", wave(rows * outputs));
    // Burn's backend has one thread here, so ours has one too.
    let mut fit: Fit = Svi::new(model, ()).optimizer(Adam::new(RATE)).threads(1).build(&data)?;
    let mut in_a_model = || fit.step().expect("the loss is finite");

    let tensor = |width: usize| {
        Tensor::<B, 1>::from_floats(&wave(rows * width)[..], &Default::default())
            .reshape([rows, width])
    };
    let [x, y] = [inputs, outputs].map(tensor);
    let mut adam = AdamConfig::new().with_epsilon(1e-8).init();
    let mut alone = || {
        let loss: Tensor<B, 1> = (train(&module, x.clone()) - y.clone()).square().sum();
        let gradients = GradientsParams::from_grads(loss.backward(), &module);
        module = adam.step(RATE, module.clone(), gradients);
        f64::from(loss.into_scalar())
    };

    for _ in 0..5 {
        approx::assert_relative_eq!(in_a_model(), alone(), max_relative = 1e-3);
    }
    let round = |_| [seconds_a_step(&mut in_a_model), seconds_a_step(&mut alone)];
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
    let [ours, theirs] =
        [0, 1].map(|side| 1e3 * median(rounds.iter().map(|own| own[side]).collect()));
    let ratio: f64 = median(rounds.iter().map(|[ours, theirs]| ours / theirs).collect());
    println!("{name:14} {rows:5} {weights:8} {ours:12.3} {theirs:10.3} {ratio:6.2}");
    Ok(())
}

fn main() -> sumout::Result<()> {
    println!("module          rows  weights  in a model ms  alone ms  ratio");
    let dense = |name: &str, rows: usize, widths: &[usize]| {
        let sizes: [usize; 3] = [rows, widths[0], widths[widths.len() - 1]];
        compare(name, sizes, Dense::new(widths), Dense::forward, Dense::forward)
    };
    dense("dense", 128, &[784, 256, 10])?;
    dense("many rows", 4096, &[20, 32, 1])?;
    dense("tiny", 16, &[4, 8, 1])?;
    compare(
        "convolutional",
        [32, 256, 10],
        Convolutional::new(),
        Convolutional::forward,
        Convolutional::forward,
    )?;
    let lstm: BiLstm<B> = BiLstmConfig::new(8, 32, true).init(&Default::default());
    compare("BiLSTM", [32, 20 * 8, 20 * 64], lstm, read, read)
}
