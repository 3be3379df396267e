//! A variational autoencoder of small pictures, whose encoder and decoder are Burn's modules.

#[path = "../common/mod.rs"]
mod common;
mod networks;

use std::process::ExitCode;

use burn::backend::{Autodiff, NdArray};
use burn::prelude::{Backend, Tensor};
use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use sumout::BurnModule;
use sumout::prelude::*;

use crate::common::{Common, Summary};
use crate::networks::{Decoder, Encoder, LATENT, SIDE};

type B = Autodiff<NdArray>;

/// Learns to redraw discs and frames of any size and place.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 1000)]
    steps: u64,
    /// The pictures in a minibatch.
    #[arg(long, default_value_t = 32)]
    batch: usize,
    #[command(flatten)]
    common: Common,
}

/// What the model and the guide both declare.
struct Pictures {
    batch: Plate,
    pixels: (Dim, Dim),
    latent: Dim,
    images: Value,
}

impl Pictures {
    fn new(m: &Trace, batch: usize) -> Self {
        let all = m.plate("pictures", ..);
        let pixels = (m.dim("height", SIDE), m.dim("width", SIDE));
        let batch = all.subsample("batch", batch);
        let images = m.input("images", (all, pixels)).at(batch);
        Self { batch, pixels, latent: m.dim("latent", LATENT), images }
    }
}

fn picture(rng: &mut StdRng) -> Vec<f32> {
    let radius: f32 = rng.random_range(2.5..5.0);
    let centre: [f32; 2] = [(); 2].map(|()| rng.random_range(radius..SIDE as f32 - 1.0 - radius));
    let is_disc: bool = rng.random_bool(0.5);
    let pixel = |at: usize| {
        let down: f32 = ((at / SIDE) as f32 - centre[0]).abs();
        let across: f32 = ((at % SIDE) as f32 - centre[1]).abs();
        let is_in_frame: bool = (radius - 2.0..radius).contains(&down.max(across));
        f32::from(if is_disc { down.hypot(across) < radius } else { is_in_frame })
    };
    (0..SIDE * SIDE).map(pixel).collect()
}

fn show(original: &[f32], redrawn: &[f32]) {
    let line = |row: &[f32]| -> String {
        row.iter().map(|&ink| if ink > 0.5 { "##" } else { " ." }).collect()
    };
    for (left, right) in original.chunks(SIDE).zip(redrawn.chunks(SIDE)) {
        println!("{}    {}", line(left), line(right));
    }
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let device = Default::default();
    B::seed(&device, options.common.seed);
    let encoder = BurnModule::new(Encoder::<B>::new(&device), Encoder::forward, Encoder::forward);
    let decoder = BurnModule::new(Decoder::<B>::new(&device), Decoder::forward, Decoder::forward);
    let model = |m: &Trace| {
        let Pictures { batch, pixels, latent, images } = Pictures::new(m, options.batch);
        let code = batch.sample("code", Normal::new(0.0, 1.0).over(latent));
        let logits = decoder.call("decoder").input(code, latent).output(pixels);
        batch.observe("images", Bernoulli::logits(logits).over(pixels), images);
    };
    let guide = |g: &Trace| {
        let Pictures { batch, pixels, latent, images } = Pictures::new(g, options.batch);
        let [loc, scale] = encoder.call("encoder").input(images, pixels).outputs([latent, latent]);
        batch.sample("code", Normal::new(loc, scale).over(latent));
    };

    let mut rng: StdRng = options.common.rng();
    let images: Vec<f32> = (0..2000).flat_map(|_| picture(&mut rng)).collect();
    let svi = options.common.svi(model, guide, 3e-3);
    let mut fit = options.common.build(&svi, &Data::new().with("images", images))?;
    let summary: Summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;

    // The trained networks are Burn's modules again, and need no fit.
    let original: Vec<f32> = picture(&mut rng);
    let image = Tensor::<B, 1>::from_floats(&original[..], &device).reshape([1, SIDE, SIDE]);
    let (code, _) = fit.module("encoder", &encoder)?.forward(image);
    let ink = burn::tensor::activation::sigmoid(fit.module("decoder", &decoder)?.forward(code));
    println!("\na new picture, and as it is redrawn from {LATENT} numbers");
    show(&original, &ink.into_data().iter().collect::<Vec<f32>>());
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
