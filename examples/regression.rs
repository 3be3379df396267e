//! Logistic regression with a low-rank guide: fit, save, load into a new fit, and predict.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const WEIGHTS: [f64; 4] = [1.5, -1.0, 0.0, 0.5];

/// Fits a logistic regression to correlated features.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 4000)]
    steps: u64,
    /// Where to save the fit.
    #[arg(long, default_value_os_t = std::env::temp_dir().join("sumout-regression.safetensors"))]
    checkpoint: PathBuf,
    #[command(flatten)]
    common: Common,
}

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", WEIGHTS.len());
    let weights = m.sample("weights", Normal::new(0.0, 2.0).over(features));
    let effect = m.input("x", (rows, features)).dot(weights, features);
    let intercept = m.sample("intercept", StudentT::new(4.0, 0.0, 2.0));
    let logits = effect + intercept;
    m.deterministic("probability", logits.sigmoid());
    rows.observe("y", Bernoulli::logits(logits), m.input("y", rows));
}

fn rows(rng: &mut StdRng, count: usize) -> Data<'static> {
    let mut xs = Vec::new();
    let mut ys = Vec::new();
    for _ in 0..count {
        let shared = rng.random_range(-1.5..1.5);
        let x = WEIGHTS.map(|_| shared + rng.random_range(-1.0..1.0));
        let logit: f64 = x.iter().zip(WEIGHTS).map(|(x, weight)| x * weight).sum();
        xs.push(x);
        ys.push(rng.random_bool(1.0 / (1.0 + (-logit).exp())));
    }
    Data::new().with("x", xs).with("y", ys)
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let mut rng = options.common.rng();
    let adam = Adam::new(0.05).decay_to(1e-3, options.steps);
    let svi = options.common.svi(model, AutoLowRank::new(3), 0.05).optimizer(adam).particles(4);
    let mut fit = options.common.build(&svi, &rows(&mut rng, 2000))?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;
    fit.save(&options.checkpoint)?;

    let bounds = fit.posterior().with_draws(1000).quantiles("weights", &[0.05, 0.5, 0.95])?;
    println!("\n  true      5%     50%     95%");
    for (at, truth) in WEIGHTS.iter().enumerate() {
        let [low, middle, high] = [0, 1, 2].map(|row| bounds[row * WEIGHTS.len() + at]);
        println!("{truth:6.2} {low:7.2} {middle:7.2} {high:7.2}");
    }

    let mut loaded = svi.build(&rows(&mut rng, 5))?;
    loaded.load_parameters(&options.checkpoint)?;
    let mut posterior = loaded.posterior();
    println!("\non five new rows, from {}", options.checkpoint.display());
    println!("probabilities {:.2?}", &*posterior.mean("probability")?);
    println!("one prediction {:?}", &posterior.predictive("y")?[..5]);
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
