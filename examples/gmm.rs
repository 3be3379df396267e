//! A Gaussian mixture whose assignments are summed out, fitted for 100,000 steps in flat memory.
//! With the feature `mpi`, the ranks of `mpirun` share its points.

#[path = "common/job.rs"]
mod job;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{History, ProgressBar};

use crate::job::Job;

/// Fits a Gaussian mixture with one shared scale.
#[derive(Parser)]
struct Options {
    /// How many points to make: 40% from N(0.5, 0.8) and 60% from N(11, 0.8).
    #[arg(long, default_value_t = 20_000, conflicts_with = "data", value_parser = below(1 << 31))]
    points: usize,
    /// How many components to fit.
    #[arg(long, default_value_t = 2, value_parser = below(1 << 20))]
    components: usize,
    /// How many steps to take.
    #[arg(long, default_value_t = 100_000)]
    steps: u64,
    /// What the points and the starts follow from.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The most threads to use; 0 for one on each core.
    #[arg(long, default_value_t = 0)]
    threads: usize,
    /// cpu, or with their features wgpu, cuda[:N], burn-cuda[:N] or ndarray (`burn-ndarray`).
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// A CSV file to take the points from.
    #[arg(long, requires = "column")]
    data: Option<PathBuf>,
    /// The column of that file.
    #[arg(long, requires = "data")]
    column: Option<String>,
    /// Whether the file's decimal mark is a comma, if its numbers do not show it.
    #[arg(long, requires = "data")]
    decimal_comma: Option<bool>,
    /// A file to save the fit to every 1,000 steps, and to resume from if it exists.
    #[arg(long)]
    checkpoint: Option<PathBuf>,
    /// A folder to write pictures to.
    #[arg(long)]
    plots: Option<PathBuf>,
    /// End with one line of JSON.
    #[arg(long)]
    json: bool,
}

/// Accepts a count from 1 to just below `end`.
fn below(end: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..end)
}

fn gmm(m: &Trace) {
    let components = m.plate("components", ..);
    let points = m.plate("points", ..);
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
    let locs = components.sample("locs", Normal::new(0.0, 10.0));
    let z = points.sample("z", Categorical::new(weights, components));
    points.observe("x", Normal::new(locs.at(z), scale), m.input("x", points));
}

fn simulate(count: usize, seed: u64) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut points = Vec::with_capacity(count);
    for at in 0..count {
        let centre = if at % 5 < 2 { 0.5 } else { 11.0 };
        let noise: f64 = rng.sample(rand_distr::StandardNormal);
        points.push(centre + 0.8 * noise);
    }
    points
}

/// The points of the file, if one is given, or else simulated ones.
fn points(options: &Options, job: &Job) -> Result<Vec<f64>, Box<dyn Error>> {
    let Some((file, column)) = options.data.as_ref().zip(options.column.as_ref()) else {
        return Ok(simulate(options.points, options.seed));
    };
    let mut csv = Csv::new().numbers([column.as_str()]);
    if let Some(decimal_comma) = options.decimal_comma {
        csv = csv.decimal_comma(decimal_comma);
    }
    let table = csv.read(file)?;
    let present: Vec<f64> = table.column(column)?.iter().copied().filter(|x| !x.is_nan()).collect();
    if present.is_empty() {
        let file = file.display();
        return Err(format!("column `{column}` of {file} has no numbers; choose another").into());
    }
    if present.len() < table.rows() && job.is_first() {
        eprintln!("left out {} rows in which `{column}` is missing", table.rows() - present.len());
    }
    Ok(present)
}

/// Starts from the best of 100: equal weights, locations at random points, and a wide scale.
fn start(fit: &mut Fit, xs: &[f64], components: usize) -> sumout::Result<()> {
    let mean = xs.iter().sum::<f64>() / xs.len() as f64;
    let variance =
        xs.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (xs.len() - 1).max(1) as f64;
    let scale = if variance > 0.0 { (variance / 2.0).sqrt() } else { 1.0 };
    fit.best_of(100, |fit, seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let locs: Vec<f64> = (0..components).filter_map(|_| xs.choose(&mut rng).copied()).collect();
        fit.set("weights", 1.0 / components as f64)?;
        fit.set("locs", locs)?;
        fit.set("scale", scale)
    })?;
    Ok(())
}

fn plot(fit: &mut Fit, history: &History, xs: &[f64], folder: &Path) -> Result<(), Box<dyn Error>> {
    std::fs::create_dir_all(folder)
        .map_err(|cause| format!("{} cannot be made: {cause}", folder.display()))?;
    history.plot_loss(folder.join("loss.svg"))?;
    history.plot_gradient_norms(folder.join("gradient_norms.svg"))?;
    fit.plot_memory(folder.join("memory.svg"))?;
    std::fs::write(folder.join("model.dot"), sumout::diagram(gmm)?)?;

    let weights = fit.value("weights")?;
    let locs = fit.value("locs")?;
    let scale = fit.value("scale")?[0];
    let normal = |z: f64| (-0.5 * z * z).exp() / (scale * std::f64::consts::TAU.sqrt());
    let density = |x: f64| {
        let components = weights.iter().zip(locs.iter());
        components.map(|(weight, loc)| weight * normal((x - loc) / scale)).sum()
    };
    let title = "The points and the fitted mixture";
    sumout::plot_histogram(title, xs, density, folder.join("density.svg"))?;
    Ok(())
}

fn run(options: &Options, job: &Job) -> Result<(), Box<dyn Error>> {
    // Every rank makes all the points, so that all choose the same starts.
    let xs = points(options, job)?;
    let components = options.components;
    let adam = Adam::new(0.1).betas(0.8, 0.99).decay_to(1e-4, options.steps);
    let svi = Svi::new(gmm, AutoDelta::new())
        .optimizer(adam)
        .seed(options.seed)
        .threads(options.threads)
        .device(job.device(options.device));
    let data = Data::new().with("x", &xs[job.share(xs.len())]).size("components", components);
    let data = job.shard("points", data);
    let mut fit = match options.checkpoint.as_ref().filter(|file| file.exists()) {
        Some(file) => svi.resume(file, &data)?,
        None => {
            let mut fit = svi.build(&data)?;
            start(&mut fit, &xs, components)?;
            fit
        }
    };

    let mut bar = ProgressBar::new(&fit, options.steps);
    let mut history = History::new();
    let started = Instant::now();
    let resumed_at = fit.steps();
    while fit.steps() < options.steps {
        let steps = (options.steps - fit.steps()).min(1000);
        fit.run_with(steps, |progress| {
            bar.show(progress)?;
            history.record(progress)
        })?;
        if let Some(file) = &options.checkpoint {
            fit.save(file)?;
        }
    }
    let steps_per_second = (fit.steps() - resumed_at) as f64 / started.elapsed().as_secs_f64();
    let loss = fit.loss()?;
    drop(bar);
    if let Some(folder) = options.plots.as_ref().filter(|_| job.is_first()) {
        plot(&mut fit, &history, &xs, folder)?;
    }

    let weights = fit.value("weights")?;
    let locs = fit.value("locs")?;
    let scale = fit.value("scale")?[0];
    let mut sizes = vec![0.0; components];
    for &component in fit.posterior().most_likely("z")?.iter() {
        sizes[component] += 1.0;
    }
    job.sum(&mut sizes)?;
    if !job.is_first() {
        return Ok(());
    }
    let mut order: Vec<usize> = (0..components).collect();
    order.sort_by(|&a, &b| locs[a].total_cmp(&locs[b]));

    println!(
        "{} steps at {steps_per_second:.0} a second; loss {loss:.3}, scale {scale:.4}\n",
        fit.steps()
    );
    println!("{:>8} {:>12} {:>9}", "weight", "location", "points");
    for &k in &order {
        println!("{:8.4} {:12.4} {:9}", weights[k], locs[k], sizes[k]);
    }
    println!("\n{}", fit.memory());
    if options.json {
        let in_order = |values: &[f64]| -> Vec<f64> { order.iter().map(|&k| values[k]).collect() };
        let report = serde_json::json!({
            "weights": in_order(&weights),
            "locs": in_order(&locs),
            "scale": scale,
            "loss": loss,
            "steps_per_second": steps_per_second,
        });
        println!("{report}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    Job::run(|job| run(&options, job))
}
