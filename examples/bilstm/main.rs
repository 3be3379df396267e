//! A sequence model whose guide is a stack of bidirectional LSTMs, on batches of changing length.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use sumout::prelude::*;

use crate::common::{Common, Summary, waves};

const ROWS: usize = 16;
const LONGEST: usize = 60;

/// Fits a latent path with a bidirectional LSTM as its guide.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 300)]
    steps: u64,
    /// Four layers of 400 units.
    #[arg(long)]
    full_size: bool,
    #[command(flatten)]
    common: Common,
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let layers = if options.full_size { 4 } else { 2 };
    let units = if options.full_size { 400 } else { 24 };
    let rate = if options.full_size { 1e-3 } else { 1e-2 };
    let mut rng = options.common.rng();
    let svi = options.common.svi(model::model, |g: &Trace| model::guide(g, layers, units), rate);
    let first_batch = waves(&mut rng, ROWS, LONGEST / 2, model::CHANNELS);
    let svi = svi.capacity("time", LONGEST);
    let mut fit = options.common.build(&svi, &first_batch)?;
    options.common.train(&mut fit, options.steps, |fit, _| {
        let length = rng.random_range(LONGEST / 4..=LONGEST);
        fit.set_data(&waves(&mut rng, ROWS, length, model::CHANNELS))
    })
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
