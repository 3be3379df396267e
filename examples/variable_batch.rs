//! W·x + 1 on batches of changing width. One that is too wide is refused, and the run goes on.

mod common;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use sumout::ErrorKind;
use sumout::nn::Linear;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const FEATURES: usize = 64;
const WIDEST: usize = 100;
const TOO_WIDE: usize = 20_000;
const BUDGET: usize = 4_000_000;

/// Fits a linear map to batches of 1 to 100 rows, within 4 MB.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 5000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn model(m: &Trace) {
    let batch = m.plate("batch", ..);
    let features = m.dim("features", FEATURES);
    let outputs = m.dim("outputs", FEATURES);
    let map = Linear::new("map", features, outputs).without_bias();
    let mean = map.apply(m.input("x", (batch, features))) + 1.0;
    let averaged = batch.scale(1.0 / batch.dim().size());
    averaged.observe("y", Normal::new(mean, 1.0).over(outputs), m.input("y", (batch, outputs)));
}

/// Rows on which W is twice the identity.
fn batch(rng: &mut StdRng, width: usize) -> Data<'static> {
    let x: Vec<f32> = (0..width * FEATURES).map(|_| rng.random_range(-1.0..1.0)).collect();
    let y: Vec<f32> = x.iter().map(|x| 2.0 * x + 1.0).collect();
    Data::new().with("y", y).with("x", x)
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let mut rng = options.common.rng();
    let mut width = 1;
    let svi = options.common.svi(model, (), 1e-2).capacity("batch", WIDEST).memory_budget(BUDGET);
    let mut fit = options.common.build(&svi, &batch(&mut rng, width))?;
    options.common.train(&mut fit, options.steps, |fit, step| {
        if step == options.steps / 2 {
            match fit.set_data(&batch(&mut rng, TOO_WIDE)) {
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    println!("\nA batch of {TOO_WIDE} rows is refused: {error}\n")
                }
                other => other?,
            }
        }
        width = (width + rng.random_range(0..=20)).saturating_sub(10).clamp(1, WIDEST);
        fit.set_data(&batch(&mut rng, width))
    })
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
