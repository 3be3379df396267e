//! A model with an operation of its own: an adaptive solver of differential equations.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;
use sumout::prelude::*;

use crate::common::{Common, Summary};
use crate::model::model;

const RATES: [f64; 4] = [0.55, 0.028, 0.8, 0.024];

/// Finds the rates at which prey and predators breed and die, from twenty noisy yearly counts.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 3000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let years: Vec<f64> = (1..=20).map(f64::from).collect();
    let truth = Data::new()
        .with("ts", &years[..])
        .with("theta", RATES)
        .with("z_init", [34.0, 6.0])
        .with("sigma", [0.2, 0.2]);
    let data: Data = sumout::simulate(model, &truth, options.common.seed)?;

    // The posterior has lesser modes, with other periods, so the guide starts near the right one.
    let adam = Adam::new(0.02).decay_to(1e-3, options.steps);
    let guide = AutoMultivariateNormal::new()
        .start(Start::Median)
        .start_at("theta", [0.7, 0.035, 0.7, 0.03]);
    let svi = options.common.svi(model, guide, 0.02).optimizer(adam).particles(4);
    let mut fit = options.common.build(&svi, &data)?;
    let summary: Summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;
    println!("\ntrue rates {RATES:.3?}");
    println!("estimates  {:.3?}", &*fit.posterior().with_draws(1000).mean("theta")?);
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
