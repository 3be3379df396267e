//! Topics that multiply, with an encoder for each document's shares, as in the `prodlda` of Pyro
//! and of NumPyro.

use sumout::Result;
use sumout::nn::{Linear, Mlp};
use sumout::prelude::*;

use crate::{Random, agreement};

const WORDS: usize = 30;

/// A minibatch of documents, and their counts of words.
fn counts(m: &Trace) -> (Plate, Value) {
    let documents = m.plate("documents", ..);
    let batch = documents.subsample("batch", 32);
    (batch, m.input("counts", (documents, m.dim("words", WORDS))).at(batch))
}

fn model(m: &Trace) {
    let (batch, counts) = counts(m);
    let [words, topics] = [m.dim("words", WORDS), m.dim("topics", 3)];
    let shares = batch.sample("shares", Dirichlet::new(1.0, topics));
    let logits = Linear::new("topics", topics, words).without_bias().apply(shares);
    batch.observe(
        "counts",
        Multinomial::new(counts.sum(words), logits.softmax(words), words),
        counts,
    );
}

fn guide(g: &Trace) {
    let (batch, counts) = counts(g);
    let topics = g.dim("topics", 3);
    let encoder = Mlp::new("encoder", g.dim("words", WORDS), g.dim("units", 16), topics);
    let logs = encoder.activation(Value::softplus).apply(counts.ln_1p());
    batch.sample("shares", Dirichlet::new(logs.exp(), topics));
}

#[test]
fn each_word_goes_to_its_own_topic() -> Result<()> {
    let topic_of = |word: usize| word / 10;
    let random = &mut Random::new(16);
    let mut counts = vec![[0; WORDS]; 320];
    for document in &mut counts {
        // Exponential numbers, divided by their sum, are uniform on the simplex.
        let sizes = [(); 3].map(|()| random.normal().powi(2) + random.normal().powi(2));
        let share = |word: usize| sizes[topic_of(word)] / sizes.iter().sum::<f64>();
        let weights: Vec<f64> = (0..WORDS).map(|word| (4.0 * share(word)).exp()).collect();
        (0..100).for_each(|_| document[random.category(&weights)] += 1);
    }
    let svi = Svi::new(model, guide).optimizer(Adam::new(0.02).decay_to(0.002, 6000));
    let mut fit = svi.build(&Data::new().with("counts", counts.as_flattened()))?;
    fit.run(6000)?;

    let weights = fit.value("topics.weight")?;
    let best = |row: &[f64]| (0..3).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap();
    let found: Vec<usize> = weights.chunks(3).map(best).collect();
    // Topics come in any order, so the first word of each names it.
    let names = [found[0], found[10], found[20]];
    assert!(names[0] != names[1] && names[1] != names[2] && names[0] != names[2]);
    let truths: Vec<usize> = (0..WORDS).map(|word| names[topic_of(word)]).collect();
    assert_eq!(agreement(&found, &truths), 1.0);
    // Within a topic, its own words stand 4 above the others. The spread of the shares in 320
    // documents sets that scale to about 4%.
    let sign = |word: usize, topic: usize| if truths[word] == topic { 0.1 } else { -0.05 };
    for topic in 0..3 {
        let lead: f64 = (0..WORDS).map(|word| sign(word, topic) * weights[3 * word + topic]).sum();
        approx::assert_abs_diff_eq!(lead, 4.0, epsilon = 0.5);
    }
    Ok(())
}
