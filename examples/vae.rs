//! A semi-supervised variational autoencoder (Kingma et al., 2014). Where an image has no label, the
//! guide's classifier enumerates it.

mod common;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use sumout::nn::Mlp;
use sumout::prelude::*;

use crate::common::{Common, Summary};

const CLASSES: usize = 4;
const PIXELS: usize = 64;
const LABELLED: usize = 20;
const UNLABELLED: usize = 2000;

/// Learns four classes of images from 20 labels and 2,000 images without one.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

/// What the model and the guide both declare.
struct Parts {
    classes: Dim,
    pixels: Dim,
    style: Dim,
    hidden: Dim,
    known: Plate,
    batch: Plate,
    labels: Value,
    known_images: Value,
    batch_images: Value,
}

impl Parts {
    fn new(m: &Trace) -> Self {
        let classes = m.dim("classes", CLASSES);
        let pixels = m.dim("pixels", PIXELS);
        let known = m.plate("known", ..);
        let unknown = m.plate("unknown", ..);
        let batch = unknown.subsample("batch", ..);
        Self {
            classes,
            pixels,
            known,
            batch,
            style: m.dim("style", 2),
            hidden: m.dim("hidden", 32),
            labels: m.indices("labels", known, classes),
            known_images: m.input("known images", (known, pixels)),
            batch_images: m.input("unknown images", (unknown, pixels)).at(batch),
        }
    }

    /// `x` along `dim`, followed by `label` as one indicator for each class.
    fn with_label(
        &self,
        m: &Trace,
        name: &str,
        (x, dim, size): (Value, Dim, usize),
        label: Value,
    ) -> (Value, Dim) {
        let both = m.dim(name, size + CLASSES);
        (Value::concat(&[(x, dim), (self.classes.positions().eq(label), self.classes)], both), both)
    }

    fn classifier(&self, images: Value) -> Categorical {
        Categorical::logits(
            Mlp::new("classifier", self.pixels, self.hidden, self.classes).apply(images),
            self.classes,
        )
    }
}

fn model(m: &Trace) {
    let parts = Parts::new(m);
    let generate = |name: &str, plate: Plate, label: Value, images: Value| {
        let style = plate.sample(&format!("{name} style"), Normal::new(0.0, 1.0).over(parts.style));
        let (code, width) = parts.with_label(m, "code", (style, parts.style, 2), label);
        let logits = Mlp::new("decoder", width, parts.hidden, parts.pixels).apply(code);
        plate.observe(
            &format!("{name} image"),
            Bernoulli::logits(logits).over(parts.pixels),
            images,
        );
    };
    generate("known", parts.known, parts.labels, parts.known_images);
    generate(
        "unknown",
        parts.batch,
        parts.batch.sample("label", Categorical::new(1.0, parts.classes)),
        parts.batch_images,
    );
    // The few labels also train the classifier directly.
    parts.known.scale(UNLABELLED as f64 / 4.0).observe(
        "known label",
        parts.classifier(parts.known_images),
        parts.labels,
    );
}

fn guide(g: &Trace) {
    let parts = Parts::new(g);
    let moments = g.dim("moments", 2);
    let encode = |name: &str, plate: Plate, label: Value, images: Value| {
        let (seen, width) = parts.with_label(g, "seen", (images, parts.pixels, PIXELS), label);
        let both = Mlp::new("encoder", width, parts.hidden, (moments, parts.style)).apply(seen);
        plate.sample(
            &format!("{name} style"),
            Normal::new(both.at_dim(moments, 0.0), both.at_dim(moments, 1.0).exp())
                .over(parts.style),
        );
    };
    encode("known", parts.known, parts.labels, parts.known_images);
    encode(
        "unknown",
        parts.batch,
        parts.batch.sample("label", parts.classifier(parts.batch_images)),
        parts.batch_images,
    );
}

fn run(options: &Options) -> sumout::Result<Summary> {
    // An image is its class's pattern, at a brightness of its own.
    let mut rng = options.common.rng();
    let patterns = [(); CLASSES].map(|()| [(); PIXELS].map(|()| rng.random_range(-1.5..1.5)));
    let labels: Vec<usize> = (0..LABELLED + UNLABELLED).map(|at| at % CLASSES).collect();
    let mut image = |&label: &usize| {
        let brightness = rng.random_range(-1.0..1.0);
        patterns[label].map(|logit: f64| rng.random_bool(1.0 / (1.0 + (-logit - brightness).exp())))
    };
    let images: Vec<[bool; PIXELS]> = labels.iter().map(&mut image).collect();
    let data = |batch: usize| {
        Data::new()
            .with("labels", &labels[..LABELLED])
            .with("known images", &images[..LABELLED])
            .with("unknown images", &images[LABELLED..])
            .size("batch", batch)
    };

    let mut fit = options.common.svi(model, guide, 3e-3).exact_kl().build(&data(100))?;
    let summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;
    let guesses = fit.posterior_on(&data(UNLABELLED))?.most_likely("label")?;
    let right =
        guesses.iter().zip(&labels[LABELLED..]).filter(|(guess, label)| guess == label).count();
    println!("\n{right} of the {UNLABELLED} missing labels are right");
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
