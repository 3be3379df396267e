//! Steps per second on the workloads of `benches/peers/`, timed as `bench.py` times the peers.

mod data;
#[path = "../../examples/dmm/model.rs"]
mod dmm;
#[path = "../../examples/hierarchy/data.rs"]
mod hierarchy;
mod models;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::Parser;
use sumout::prelude::*;

use crate::data::{Inputs, Maker};

#[derive(Parser)]
struct Options {
    /// The workload; without one, each in a process of its own.
    workload: Option<String>,
    /// Print the line of JSON that the peers print.
    #[arg(long)]
    json: bool,
    /// The folder that `workloads.py` wrote; without it, like data are made.
    #[arg(long)]
    data: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// 0 for one on each core.
    #[arg(long, default_value_t = 0)]
    threads: usize,
    /// Makes the sequences of `hmm` and `dmm` this many times as long, in like data.
    #[arg(long, default_value_t = 1, conflicts_with = "data")]
    stretch: usize,
    /// How long to measure.
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Print the fused loops and the memory report too.
    #[arg(long)]
    explain: bool,
    /// Print where the time goes too.
    #[arg(long)]
    profile: bool,
    /// Instead of timing, print the loss at the parameters in this file, which `check.py` wrote.
    #[arg(long)]
    check: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Workload {
    name: &'static str,
    make: fn(&mut Maker) -> Inputs,
    build: fn(&Options, Data) -> sumout::Result<Fit>,
}

impl Options {
    fn svi<M: Fn(&Trace), G: sumout::Guide>(&self, model: M, guide: G) -> Svi<M, G> {
        Svi::new(model, guide).optimizer(Adam::new(1e-2)).device(self.device).threads(self.threads)
    }
}

macro_rules! workload {
    ($name:ident, $guide:expr) => {
        Workload {
            name: stringify!($name),
            make: Maker::$name,
            build: |options, data| options.svi(models::$name, $guide).build(&data),
        }
    };
}

const WORKLOADS: &[Workload] = &[
    workload!(schools, AutoNormal::new()),
    workload!(gmm, AutoDelta::new()),
    workload!(gmm_wide, AutoDelta::new()),
    workload!(hmm, AutoDelta::new()),
    workload!(lda, AutoDelta::new()),
    workload!(logistic, AutoNormal::new()),
    workload!(hierarchy, AutoNormal::new()),
    Workload {
        name: "dmm",
        make: Maker::dmm,
        build: |options, data| {
            let widths =
                dmm::Widths { latent: 32, state: 256, transition: 128, emitter: 64, outputs: 13 };
            options
                .svi(|m| widths.model(m), |g: &Trace| widths.guide(g))
                .optimizer(Adam::new(1e-3))
                .build(&data)
        },
    },
];

fn check(fit: &mut Fit, file: &Path) -> Result<(), Box<dyn Error>> {
    const DRAWS: usize = 100;
    fit.load_weights(file, "")?;
    let evaluation = fit.loss_and_gradients()?;
    let slopes = evaluation.gradients().flat_map(|(_, gradient)| gradient.iter());
    let squares: f64 = slopes.map(|slope| slope * slope).sum();
    fit.set_learning_rate(0.0)?;
    let losses = (0..DRAWS).map(|_| fit.step()).collect::<Result<Vec<f64>, _>>()?;
    let mean = losses.iter().sum::<f64>() / DRAWS as f64;
    let variance =
        losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>() / (DRAWS - 1) as f64;
    let report = serde_json::json!({
        "loss": mean,
        "standard_error": (variance / DRAWS as f64).sqrt(),
        "gradient_norm": squares.sqrt(),
    });
    println!("{report}");
    Ok(())
}

fn measure(workload: &Workload, options: &Options) -> Result<(), Box<dyn Error>> {
    let inputs = match &options.data {
        Some(folder) => data::load(&folder.join(format!("{}.safetensors", workload.name)))?,
        None => (workload.make)(&mut Maker::new(options.stretch)),
    };
    let mut data = Data::new();
    for (name, elements) in inputs {
        data = data.with(&name, elements);
    }
    let started = Instant::now();
    let mut fit = (workload.build)(options, data)?;
    if let Some(file) = &options.check {
        return check(&mut fit, file);
    }
    let mut loss = fit.step()?;
    let first_step_seconds = started.elapsed().as_secs_f64();
    if options.explain {
        println!("{}\n{}", fit.fused_loops(), fit.memory());
    }

    let mut timed = |steps: u64| -> sumout::Result<f64> {
        let started = Instant::now();
        loss = fit.run(steps)?;
        Ok(started.elapsed().as_secs_f64())
    };
    let mut chunk = 1;
    let mut seconds = timed(1)?;
    while seconds < 0.05 {
        chunk = (100 * chunk).min((chunk as f64 * 0.2 / seconds) as u64);
        seconds = timed(chunk)?;
    }
    let rounds = ((options.seconds / seconds).round() as usize).max(3);
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(timed(chunk)?);
    }
    times.sort_by(f64::total_cmp);
    let steps_per_second = chunk as f64 / times[times.len() / 2];
    let peak_rss_bytes = sumout_testing::resident::peak_bytes();

    if options.profile {
        println!("{}", fit.profile(chunk)?);
    }

    let name = workload.name;
    if options.json {
        let report = serde_json::json!({
            "engine": "sumout",
            "workload": name,
            "steps_per_second": steps_per_second,
            "first_step_seconds": first_step_seconds,
            "peak_rss_bytes": peak_rss_bytes,
            "loss": loss,
        });
        println!("{report}");
    } else {
        let peak = peak_rss_bytes
            .map_or("unknown".into(), |bytes| format!("{:.1} MB", bytes as f64 / 1e6));
        println!(
            "{name:9} {steps_per_second:10.1} steps/s   first step {:7.1} ms   \
             peak {peak:>8}   loss {loss:.2}",
            first_step_seconds * 1e3
        );
    }
    Ok(())
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let names: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
    let Some(name) = &options.workload else {
        for name in names {
            let mut child = Command::new(std::env::current_exe()?);
            let status = child.arg(name).args(std::env::args_os().skip(1)).status()?;
            if !status.success() {
                return Err(format!("`{name}` failed").into());
            }
        }
        return Ok(());
    };
    match WORKLOADS.iter().find(|workload| workload.name == name) {
        Some(workload) => measure(workload, options),
        None => {
            let names = names.join(", ");
            Err(format!("no workload is called `{name}`; they are {names}").into())
        }
    }
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
