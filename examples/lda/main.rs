//! Latent Dirichlet allocation: each word's topic is summed out, on minibatches of documents.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;
use sumout::prelude::*;

use crate::common::{Common, Summary};
use crate::model::{TERMS_PER_TOPIC, TOPICS, guide, lda, simulate};

/// Finds four topics in 2,000 documents, 100 at a time.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 3000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let svi = options.common.svi(lda, guide(), 0.05).optimizer_for("mix", Adam::new(0.2));
    let mut fit = options.common.build(&svi, &simulate(&mut options.common.rng()))?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;

    println!("\neach fitted topic's weight on the terms of each true topic");
    for topic in fit.value("topic")?.chunks(TOPICS * TERMS_PER_TOPIC) {
        let blocks = topic.chunks(TERMS_PER_TOPIC);
        let weights: Vec<f64> = blocks.map(|block| block.iter().sum()).collect();
        println!("{weights:.2?}");
    }
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
