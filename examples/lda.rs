//! Latent Dirichlet allocation: each word's topic is summed out, on minibatches of documents.

mod common;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const TOPICS: usize = 4;
const TERMS_PER_TOPIC: usize = 25;
const DOCUMENTS: usize = 2000;
const WORDS: usize = 40;

/// Finds four topics in 2,000 documents, 100 at a time.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 3000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

fn lda(m: &Trace) {
    let topics = m.plate("topics", TOPICS);
    let terms = m.dim("terms", TOPICS * TERMS_PER_TOPIC);
    let documents = m.plate("documents", ..);
    let batch = documents.subsample("batch", 100);
    let positions = batch.plate("positions", WORDS);
    let topic = topics.sample("topic", Dirichlet::new(1.01, terms));
    let mix = batch.sample("mix", Dirichlet::new(1.0, topics));
    let z = positions.sample("z", Categorical::new(mix, topics));
    let word = Categorical::new(topic.at(z), terms);
    let words = m.indices("words", (documents, positions), terms);
    positions.observe("words", word, words.at(batch));
}

fn run(options: &Options) -> sumout::Result<Summary> {
    // Each true topic has a block of terms to itself, and each document mixes two topics.
    let mut rng = options.common.rng();
    let mut words = Vec::new();
    for _ in 0..DOCUMENTS {
        let pair = [rng.random_range(0..TOPICS), rng.random_range(0..TOPICS)];
        let share = rng.random();
        for _ in 0..WORDS {
            let topic = pair[usize::from(rng.random_bool(share))];
            words.push(topic * TERMS_PER_TOPIC + rng.random_range(0..TERMS_PER_TOPIC));
        }
    }

    let guide =
        (AutoDelta::new().only(["topic"]), AutoNormal::new().start_at("mix", 1.0 / TOPICS as f64));
    let svi = options.common.svi(lda, guide, 0.05).optimizer_for("mix", Adam::new(0.2));
    let mut fit = svi.build(&Data::new().with("words", words))?;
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
