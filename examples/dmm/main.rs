//! A deep Markov model on ragged minibatches, within a memory budget.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use sumout::prelude::*;

use crate::common::{Common, Summary, waves};
use crate::model::Widths;

struct Setting {
    rows: usize,
    longest: usize,
    widths: Widths,
    rate: f64,
}

const SMALL: Setting = Setting {
    rows: 16,
    longest: 60,
    widths: Widths { latent: 8, state: 64, transition: 32, emitter: 32, outputs: 13 },
    rate: 5e-3,
};

const FULL_SIZE: Setting = Setting {
    rows: 128,
    longest: 769,
    widths: Widths { latent: 128, state: 1024, transition: 512, emitter: 256, outputs: 13 },
    rate: 1e-3,
};

/// Fits a deep Markov model to a new ragged batch at each step.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 300)]
    steps: u64,
    /// Batches of 128 rows of up to 769 steps, with 128 latents and a GRU of 1,024.
    #[arg(long)]
    full_size: bool,
    /// The most megabytes that the fit may hold.
    #[arg(long)]
    budget_mb: Option<usize>,
    #[command(flatten)]
    common: Common,
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let Setting { rows, longest, widths, rate } = if options.full_size { FULL_SIZE } else { SMALL };
    let mut svi = options.common.svi(|m| widths.model(m), |g: &Trace| widths.guide(g), rate);
    if let Some(megabytes) = options.budget_mb {
        svi = svi.memory_budget(megabytes.saturating_mul(1_000_000));
    }
    // The longest batch comes first, so the fit has room for all that follow.
    let mut rng = options.common.rng();
    let mut fit = options.common.build(&svi, &waves(&mut rng, rows, longest, widths.outputs))?;
    options.common.train(&mut fit, options.steps, |fit, step| {
        let length = rng.random_range(longest / 4..=longest);
        if step > 0 {
            fit.set_data(&waves(&mut rng, rows, length, widths.outputs))?;
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
