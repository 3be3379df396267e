//! Five levels of bounded slopes over 2.1 million rows: ADVI or NUTS, then WAIC. With the feature
//! `mpi`, the ranks of `mpirun` share the rows.

#[path = "../common/mod.rs"]
mod common;
mod data;
#[path = "../common/job.rs"]
mod job;
mod model;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use sumout::prelude::*;
use sumout::{Array, Draws, Elpd, MemoryReport, NutsProgress, Posterior};

use crate::data::{LEVELS, ROWS, Tree};
use crate::job::Job;
use crate::model::{ROOTS, inputs, model};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    Advi,
    Nuts,
}

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "advi")]
    method: Method,
    #[arg(long, default_value_t = ROWS)]
    rows: usize,
    /// The size of the last level, which the others follow. By default it follows the rows.
    #[arg(long)]
    leaves: Option<usize>,
    /// Fewer than 5 leaves out the levels below the roots.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..=5))]
    levels: u8,
    /// ADVI's steps. NUTS starts from their result, or at random if there are none.
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    /// NUTS's tuning steps.
    #[arg(long, default_value_t = 500)]
    tune: usize,
    #[arg(long, default_value_t = 300)]
    draws: usize,
    #[arg(long, default_value_t = 1)]
    chains: usize,
    /// Stream the draws to this new folder, for ArviZ.
    #[arg(long)]
    out: Option<PathBuf>,
    /// Also keep each row's mean, as a deterministic site.
    #[arg(long)]
    keep_means: bool,
    /// Integrate the last level out exactly, so that only the levels above it are fitted.
    #[arg(long)]
    summed_out: bool,
    /// Compute PSIS-LOO too.
    #[arg(long)]
    loo: bool,
    #[command(flatten)]
    common: common::Common,
}

fn correlation(estimates: &[f64], truth: &[f32]) -> f64 {
    let centred = |numbers: Vec<f64>| {
        let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
        numbers.into_iter().map(|x| x - mean).collect::<Vec<_>>()
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let a = centred(estimates.to_vec());
    let b = centred(truth.iter().map(|&x| x.into()).collect());
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt()
}

/// What either method gives.
struct Outcome {
    forecast: MemoryReport,
    draws: Draws,
    /// The mean of each leaf's slope.
    estimates: Array,
    waic: Elpd,
}

fn show(job: &Job, progress: &NutsProgress, started: Instant) {
    let NutsProgress { chain, done, total, tree_depth, step_size, divergences, .. } = progress;
    if job.is_first() && done.is_multiple_of(total.div_ceil(16)) {
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "chain {chain}  draw {done:4} of {total}  {seconds:6.1} s  depth {tree_depth:2}  \
             step size {step_size:.3}  {divergences} divergences"
        );
    }
}

impl Options {
    fn keep(&self, otherwise: Keep) -> Keep {
        self.out.as_ref().map_or(otherwise, Keep::on_disk).for_criticism()
    }

    fn advi<M: Fn(&Trace)>(&self, model: M) -> Svi<M, AutoNormal> {
        let guide = AutoNormal::new().start(sumout::Start::Median);
        let adam = Adam::new(0.05).betas(0.9, 0.99).decay_to(0.002, self.steps);
        self.common.svi(model, guide, 0.0).optimizer(adam)
    }

    fn fit(&self, job: &Job, model: impl Fn(&Trace), data: &Data) -> sumout::Result<Fit> {
        let svi = self.advi(model);
        let mut fit = self.common.build(&svi, data)?;
        let started = Instant::now();
        fit.run_with(self.steps, |progress| {
            if job.is_first() && progress.step().is_multiple_of(self.steps.div_ceil(10)) {
                println!(
                    "step {:5}  {:6.1} s  loss {:.0}",
                    progress.step(),
                    started.elapsed().as_secs_f64(),
                    progress.loss()
                );
            }
            ControlFlow::Continue(())
        })?;
        Ok(fit)
    }

    fn criticise(&self, job: &Job, mut posterior: Posterior) -> sumout::Result<Elpd> {
        if self.loo {
            job.say(posterior.loo("y")?);
        }
        posterior.waic("y")
    }

    /// The means of the leaves, which are not among the `draws` if they are summed out.
    fn estimates(&self, draws: &Draws, posterior: &mut Posterior) -> sumout::Result<Array> {
        let name = format!("b{}", self.levels - 1);
        if self.summed_out { posterior.mean(&name) } else { draws.mean(&name) }
    }

    fn by_advi(&self, job: &Job, model: impl Fn(&Trace), data: &Data) -> sumout::Result<Outcome> {
        // A guide can draw again at will, so WAIC needs nothing kept.
        let keep = self.keep(Keep::summaries());
        let forecast = self.advi(&model).forecast_draws(data, self.draws, &keep)?;
        job.say(format!("{forecast}\n"));
        let mut fit = self.fit(job, model, data)?;
        let mut posterior = fit.posterior().with_draws(self.draws);
        let draws = posterior.keep(&keep)?;
        let estimates = self.estimates(&draws, &mut posterior)?;
        let waic = self.criticise(job, posterior)?;
        Ok(Outcome { forecast, draws, estimates, waic })
    }

    fn by_nuts(&self, job: &Job, model: impl Fn(&Trace), data: &Data) -> sumout::Result<Outcome> {
        let mut nuts = Nuts::new(&model)
            .chains(self.chains)
            .tune(self.tune)
            .draws(self.draws)
            .keep(self.keep(Keep::in_memory()))
            .precision(Precision::F32)
            .seed(self.common.seed)
            .threads(self.common.threads)
            .device(self.common.device);
        let forecast = nuts.forecast(data)?;
        job.say(format!("{forecast}\n"));
        let starts;
        if self.steps > 0 {
            let mut fit = self.fit(job, &model, data)?;
            starts = fit.posterior().with_draws(self.chains).keep(&Keep::in_memory())?;
            nuts = nuts.start_from(&starts);
        }
        let started = Instant::now();
        let draws = nuts.run_with(data, |progress| {
            show(job, progress, started);
            ControlFlow::Continue(())
        })?;
        let mut posterior = draws.posterior(&model, data)?;
        let estimates = self.estimates(&draws, &mut posterior)?;
        let waic = self.criticise(job, posterior)?;
        Ok(Outcome { forecast, draws, estimates, waic })
    }

    /// The size of each level, in the proportions of the full tree.
    fn level_sizes(&self) -> Vec<usize> {
        let leaves = self.leaves.unwrap_or(self.rows.saturating_mul(LEVELS[4]) / ROWS);
        let first_below_roots = LEVELS.len() + 1 - usize::from(self.levels);
        let mut sizes = vec![LEVELS[0]];
        for full_size in &LEVELS[first_below_roots..] {
            sizes.push((full_size.saturating_mul(leaves) / LEVELS[4]).max(3));
        }
        sizes
    }

    fn run(&self, job: &Job) -> sumout::Result<()> {
        let levels = self.level_sizes();
        let tree = Tree::new(&mut self.common.rng(), &ROOTS, &levels, self.rows);
        let data = job.shard("rows", inputs(&tree, job.share(self.rows)));
        let model = |m: &Trace| model(m, &levels, self.keep_means, self.summed_out);
        let Outcome { forecast, draws, estimates, waic } = match self.method {
            Method::Advi => self.by_advi(job, model, &data)?,
            Method::Nuts => self.by_nuts(job, model, &data)?,
        };
        if !job.is_first() {
            return Ok(());
        }
        let leaf_correlation = correlation(&estimates, &tree.slopes);
        println!("\n{}", draws.summary_of(["eps", "b0"], 0.94)?);
        println!("{waic}");
        println!("the leaves' estimates correlate {leaf_correlation:.3} with the truth");
        if self.common.json {
            let report = serde_json::json!({
                "eps": draws.mean("eps")?[0],
                "leaf_correlation": leaf_correlation,
                "elpd_waic": waic.elpd,
                "p_waic": waic.effective_parameters,
                "planned_peak_bytes": forecast.peak_bytes,
                "peak_rss_bytes": sumout_testing::resident::peak_bytes(),
            });
            println!("{report}");
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    let mut options = Options::parse();
    Job::run(|job| {
        options.common.device = job.device(options.common.device);
        options.run(job)
    })
}
