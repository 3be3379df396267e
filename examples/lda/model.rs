//! The model, its guide, and documents to fit.

use rand::RngExt;
use rand::rngs::StdRng;
use sumout::prelude::*;

pub const TOPICS: usize = 4;
pub const TERMS_PER_TOPIC: usize = 25;
const DOCUMENTS: usize = 2000;
const WORDS: usize = 40;

pub fn lda(m: &Trace) {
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

pub fn guide() -> (AutoDelta, AutoNormal) {
    (AutoDelta::new().only(["topic"]), AutoNormal::new().start_at("mix", 1.0 / TOPICS as f64))
}

/// Each true topic has a block of terms to itself, and each document mixes two topics.
pub fn simulate(rng: &mut StdRng) -> Data<'static> {
    let mut words = Vec::new();
    for _ in 0..DOCUMENTS {
        let pair = [rng.random_range(0..TOPICS), rng.random_range(0..TOPICS)];
        let share = rng.random();
        for _ in 0..WORDS {
            let topic = pair[usize::from(rng.random_bool(share))];
            words.push(topic * TERMS_PER_TOPIC + rng.random_range(0..TERMS_PER_TOPIC));
        }
    }
    Data::new().with("words", words)
}
