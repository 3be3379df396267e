//! The model, its guide, and images to fit.

use rand::RngExt;
use rand::rngs::StdRng;
use sumout::nn::Mlp;
use sumout::prelude::*;

const CLASSES: usize = 4;
const PIXELS: usize = 64;
const STYLES: usize = 2;
pub const LABELLED: usize = 20;
pub const UNLABELLED: usize = 2000;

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
            style: m.dim("style", STYLES),
            hidden: m.dim("hidden", 32),
            labels: m.indices("labels", known, classes),
            known_images: m.input("known images", (known, pixels)),
            batch_images: m.input("unknown images", (unknown, pixels)).at(batch),
        }
    }

    /// `x` along `dim` and then `label` as one indicator for each class, laid along `joined`.
    fn with_label(&self, x: Value, dim: Dim, label: Value, joined: Dim) -> Value {
        let indicators = self.classes.positions().eq(label);
        Value::concat(&[(x, dim), (indicators, self.classes)], joined)
    }

    fn classifier(&self, images: Value) -> Categorical {
        let network = Mlp::new("classifier", self.pixels, self.hidden, self.classes);
        Categorical::logits(network.apply(images), self.classes)
    }
}

pub fn model(m: &Trace) {
    let parts = Parts::new(m);
    let generate = |name: &str, plate: Plate, label: Value, images: Value| {
        let style = plate.sample(&format!("{name} style"), Normal::new(0.0, 1.0).over(parts.style));
        let width = m.dim("code", STYLES + CLASSES);
        let code = parts.with_label(style, parts.style, label, width);
        let logits = Mlp::new("decoder", width, parts.hidden, parts.pixels).apply(code);
        let image = Bernoulli::logits(logits).over(parts.pixels);
        plate.observe(&format!("{name} image"), image, images);
    };
    generate("known", parts.known, parts.labels, parts.known_images);
    let label = parts.batch.sample("label", Categorical::new(1.0, parts.classes));
    generate("unknown", parts.batch, label, parts.batch_images);
    // The few labels also train the classifier directly.
    let weighted = parts.known.scale(UNLABELLED as f64 / 4.0);
    weighted.observe("known label", parts.classifier(parts.known_images), parts.labels);
}

pub fn guide(g: &Trace) {
    let parts = Parts::new(g);
    let moments = g.dim("moments", 2);
    let encode = |name: &str, plate: Plate, label: Value, images: Value| {
        let width = g.dim("seen", PIXELS + CLASSES);
        let seen = parts.with_label(images, parts.pixels, label, width);
        let both = Mlp::new("encoder", width, parts.hidden, (moments, parts.style)).apply(seen);
        let loc = both.at_dim(moments, 0.0);
        let scale = both.at_dim(moments, 1.0).exp();
        plate.sample(&format!("{name} style"), Normal::new(loc, scale).over(parts.style));
    };
    encode("known", parts.known, parts.labels, parts.known_images);
    let label = parts.batch.sample("label", parts.classifier(parts.batch_images));
    encode("unknown", parts.batch, label, parts.batch_images);
}

/// Images with their true labels. The first few labels are given.
pub struct Images {
    pub labels: Vec<usize>,
    pixels: Vec<[bool; PIXELS]>,
}

impl Images {
    /// An image is its class's pattern, at a brightness of its own.
    pub fn new(rng: &mut StdRng) -> Self {
        let patterns = [(); CLASSES].map(|()| [(); PIXELS].map(|()| rng.random_range(-1.5..1.5)));
        let labels: Vec<usize> = (0..LABELLED + UNLABELLED).map(|at| at % CLASSES).collect();
        let mut image = |&label: &usize| {
            let brightness = rng.random_range(-1.0..1.0);
            patterns[label]
                .map(|logit: f64| rng.random_bool(1.0 / (1.0 + (-logit - brightness).exp())))
        };
        let pixels: Vec<[bool; PIXELS]> = labels.iter().map(&mut image).collect();
        Self { labels, pixels }
    }

    pub fn data(&self, batch: usize) -> Data<'_> {
        Data::new()
            .with("labels", &self.labels[..LABELLED])
            .with("known images", &self.pixels[..LABELLED])
            .with("unknown images", &self.pixels[LABELLED..])
            .size("batch", batch)
    }
}
