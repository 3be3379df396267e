//! What the examples share: their options, some data and their last lines.

#![allow(dead_code)]

use std::process::ExitCode;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

#[derive(clap::Args)]
pub struct Common {
    /// What the data and the start follow from.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The most threads to use; 0 for one on each core.
    #[arg(long, default_value_t = 0)]
    pub threads: usize,
    /// cpu, or with their features wgpu, cuda[:N], burn-cuda[:N] or ndarray (`burn-ndarray`).
    #[arg(long, default_value = "cpu")]
    pub device: Device,
    /// Take the steps in f64.
    #[arg(long)]
    pub f64: bool,
    /// Only print the kernels of a step on an H100. It needs the feature cuda or wgpu, but no card.
    #[arg(long)]
    pub launches: bool,
    /// End with one line of JSON.
    #[arg(long)]
    pub json: bool,
}

impl Common {
    /// SVI by Adam at the learning rate `rate`, with these options.
    pub fn svi<M: Fn(&Trace), G: sumout::Guide>(&self, model: M, guide: G, rate: f64) -> Svi<M, G> {
        let svi = Svi::new(model, guide)
            .optimizer(Adam::new(rate))
            .seed(self.seed)
            .threads(self.threads)
            .device(self.device);
        if self.f64 { svi.precision(Precision::F64) } else { svi }
    }

    /// Builds the fit, or ends the program with its launches if those are asked for.
    pub fn build<M: Fn(&Trace), G: sumout::Guide>(
        &self,
        svi: &Svi<M, G>,
        data: &Data,
    ) -> sumout::Result<Fit> {
        if self.launches {
            println!("{}", svi.forecast_launches(sumout::Card::h100(), data)?);
            std::process::exit(0);
        }
        svi.build(data)
    }

    pub fn rng(&self) -> StdRng {
        StdRng::seed_from_u64(self.seed)
    }

    /// Takes `steps` steps, each after `prepare`, and prints some losses and the memory report.
    pub fn train(
        &self,
        fit: &mut Fit,
        steps: u64,
        mut prepare: impl FnMut(&mut Fit, u64) -> sumout::Result<()>,
    ) -> sumout::Result<Summary> {
        let started = std::time::Instant::now();
        let mut first_loss = None;
        let mut last_loss = None;
        for step in 0..steps {
            prepare(fit, step)?;
            let loss = fit.step()?;
            first_loss = first_loss.or(Some(loss));
            last_loss = Some(loss);
            if step % steps.div_ceil(10) == 0 || step + 1 == steps {
                let memory = fit.memory();
                let in_use = memory.in_use_bytes;
                let reserved = memory.reserved_bytes;
                println!(
                    "step {:6}  {:7.1} s  loss {loss:14.2}  \
                     {in_use} bytes in use of {reserved} reserved",
                    step + 1,
                    started.elapsed().as_secs_f64()
                );
            }
        }
        let loss = match last_loss {
            Some(loss) => loss,
            None => fit.loss()?,
        };
        let first_loss = first_loss.unwrap_or(loss);
        println!("\n{}", fit.memory());
        Ok(Summary { first_loss, loss, planned_peak_bytes: fit.memory().peak_bytes })
    }

    /// Prints the error, or the line of JSON if it is asked for.
    pub fn finish(&self, outcome: sumout::Result<Summary>) -> ExitCode {
        let summary = match outcome {
            Ok(summary) => summary,
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        };
        if self.json {
            let report = serde_json::json!({
                "first_loss": summary.first_loss,
                "loss": summary.loss,
                "planned_peak_bytes": summary.planned_peak_bytes,
            });
            println!("{report}");
        }
        ExitCode::SUCCESS
    }
}

pub struct Summary {
    first_loss: f64,
    loss: f64,
    planned_peak_bytes: usize,
}

/// A batch of noisy waves of unequal lengths, the first of them `longest`, padded with zeros.
pub fn waves(rng: &mut StdRng, rows: usize, longest: usize, channels: usize) -> Data<'static> {
    let lengths: Vec<usize> = (0..rows)
        .map(|row| if row == 0 { longest } else { rng.random_range(longest.div_ceil(5)..=longest) })
        .collect();
    let mut x = vec![0.0f32; rows * longest * channels];
    for (row, &length) in x.chunks_mut(longest * channels).zip(&lengths) {
        let phase = rng.random_range(0.0..7.0);
        let pace = rng.random_range(0.1..0.3);
        for (at, x) in row[..length * channels].iter_mut().enumerate() {
            let step = (at / channels) as f32;
            let channel = (at % channels) as f32;
            let noise: f32 = rng.sample(rand_distr::StandardNormal);
            *x = f32::sin(phase + pace * step + channel) + 0.1 * noise;
        }
    }
    Data::new().with("x", x).with("lengths", lengths)
}
