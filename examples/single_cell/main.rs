//! A semi-supervised model of the counts of genes in single cells, after scANVI (Xu et al., 2021):
//! an encoder, a cell type that is summed out, and a zero-inflated negative binomial.

#[path = "../common/mod.rs"]
mod common;
mod model;

use std::process::ExitCode;

use clap::Parser;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::{Gamma, Poisson, StandardNormal};
use sumout::Array;
use sumout::prelude::Data;

use crate::common::{Common, Summary};
use crate::model::{GENES, TYPES, guide, model};

const CELLS: usize = 3000;
/// One cell in this many has a label.
const LABEL_EVERY: usize = 10;
/// The share of the counts that are lost, and read as 0.
const LOST: f64 = 0.2;

/// Finds the types of 3,000 cells, of which a tenth have a label.
#[derive(Parser)]
struct Options {
    /// How many steps to take.
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    #[command(flatten)]
    common: Common,
}

/// The share of the reads that each gene has in one type of cell.
fn profile(rng: &mut StdRng) -> Vec<f64> {
    let levels: Vec<f64> =
        (0..GENES).map(|_| f64::exp(0.6 * rng.sample::<f64, _>(StandardNormal))).collect();
    let total: f64 = levels.iter().sum();
    levels.iter().map(|level| level / total).collect()
}

/// The data, and each cell's true type.
fn cells(rng: &mut StdRng) -> (Data<'static>, Vec<usize>) {
    let profiles: Vec<Vec<f64>> = (0..TYPES).map(|_| profile(rng)).collect();
    let types: Vec<usize> = (0..CELLS).map(|_| rng.random_range(0..TYPES)).collect();
    let depths: Vec<f64> = (0..CELLS).map(|_| rng.random_range(300.0..900.0)).collect();
    let noise: Gamma<f64> = Gamma::new(4.0, 0.25).expect("these are positive");
    let mut counts: Vec<f64> = Vec::new();
    for (&cell_type, depth) in types.iter().zip(&depths) {
        for share in &profiles[cell_type] {
            let rate: f64 = depth * share * rng.sample(noise);
            let count: f64 = rng.sample(Poisson::new(rate).expect("it is positive"));
            counts.push(if rng.random_bool(LOST) { 0.0 } else { count });
        }
    }
    let label =
        |(cell, &cell_type): (usize, &usize)| (cell % LABEL_EVERY == 0).then_some(cell_type);
    let labels: Vec<Option<usize>> = types.iter().enumerate().map(label).collect();
    (Data::new().with("counts", counts).with("depth", depths).with("label", labels), types)
}

fn run(options: &Options) -> sumout::Result<Summary> {
    let (data, types) = cells(&mut options.common.rng());
    let svi = options.common.svi(model, guide, 1e-2);
    let mut fit = options.common.build(&svi, &data)?;
    let summary: Summary = options.common.train(&mut fit, options.steps, |_, _| Ok(()))?;

    let chances: Array = fit.posterior().with_draws(20).marginals("type")?;
    let is_right =
        |&(cell, own): &(usize, &[f64])| cell % LABEL_EVERY != 0 && own[types[cell]] > 0.5;
    let right: usize = chances.chunks(TYPES).enumerate().filter(is_right).count();
    println!("\n{right} of the {} missing labels are right", CELLS - CELLS / LABEL_EVERY);
    let gates: Array = fit.value("dropout logit")?;
    let lost: f64 =
        gates.iter().map(|logit| 1.0 / (1.0 + (-logit).exp())).sum::<f64>() / GENES as f64;
    println!("a share of {lost:.3} of the counts is lost; the truth is {LOST}");
    Ok(summary)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.common.finish(run(&options))
}
