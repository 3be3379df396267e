//! A semi-supervised variational autoencoder (Kingma et al., 2014). Where an image has no label,
//! the guide's classifier enumerates it.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;

use crate::common::{Common, Summary};
use crate::model::{Images, LABELLED, UNLABELLED, guide, model};

/// Learns four classes of images from 20 labels and 2,000 images without one.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let images = Images::new(&mut options.common.rng());
    let svi = options.common.svi(model, guide, 3e-3).exact_kl();
    let mut fit = options.common.build(&svi, &images.data(100))?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;
    let guesses = fit.posterior_on(&images.data(UNLABELLED))?.most_likely("label")?;
    let right = guesses
        .iter()
        .zip(&images.labels[LABELLED..])
        .filter(|(guess, label)| guess == label)
        .count();
    println!("\n{right} of the {UNLABELLED} missing labels are right");
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
