//! Models from the tutorials and examples of Pyro and NumPyro, each fitted to data that are
//! simulated here from known parameters.

mod annotation;
mod autoregression;
mod baseball;
mod bayes_net;
mod capture_recapture;
mod censoring;
mod correlation;
mod dirichlet_process;
mod dynamic_bayes_net;
mod holt_winters;
mod horseshoe;
mod imputation;
mod mortality;
mod neural_network;
mod ordinal;
mod parts;
mod prod_lda;
mod proportions;
mod ridership;
mod stacking;

use approx::assert_abs_diff_eq;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::Result;
use sumout::prelude::*;

/// Seeded draws, for making data without the library.
struct Random(StdRng);

impl Random {
    fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn normal(&mut self) -> f64 {
        self.0.sample(rand_distr::StandardNormal)
    }

    fn normals(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.normal()).collect()
    }

    fn coin(&mut self, chance: f64) -> bool {
        self.0.random_bool(chance)
    }

    fn binomial(&mut self, total: u64, chance: f64) -> u64 {
        self.0.sample(rand_distr::Binomial::new(total, chance).unwrap())
    }

    fn category(&mut self, weights: &[f64]) -> usize {
        self.0.sample(rand_distr::weighted::WeightedIndex::new(weights).unwrap())
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// That of a normal with a scale of 1.
fn normal_density(x: f64, mean: f64) -> f64 {
    (-0.5 * (x - mean).powi(2)).exp() / std::f64::consts::TAU.sqrt()
}

/// A short run of NUTS.
fn sample(model: impl Fn(&Trace), data: &Data) -> Result<Draws> {
    Nuts::new(model).chains(1).tune(300).draws(400).run(data)
}

/// Draws from the Laplace approximation.
fn laplace(model: impl Fn(&Trace), data: &Data) -> Result<Draws> {
    let mut fit = Svi::new(model, AutoLaplace::new()).fit(data)?;
    fit.posterior().with_draws(400).keep(&Keep::in_memory())
}

/// In standard errors. A calibrated estimate misses by more once in 16,000 checks.
const BOUND: f64 = 4.0;

/// Takes the posterior's own spread as the error. `widest` stops a vague posterior from passing.
#[track_caller]
fn assert_recovers(draws: &Draws, site: &str, truths: &[f64], widest: f64) -> Result<()> {
    let rows = draws.summary_of([site], 0.94)?.rows;
    assert_eq!(rows.len(), truths.len());
    for (row, &truth) in rows.iter().zip(truths) {
        println!("{}: {} ± {}, truly {truth}", row.name, row.mean, row.sd);
        assert_abs_diff_eq!(row.mean, truth, epsilon = BOUND * row.sd + 1e-6);
        assert!(row.sd < widest, "{} has the standard deviation {}", row.name, row.sd);
    }
    Ok(())
}

/// The share of places at which two lists agree.
fn agreement(found: &[usize], truths: &[usize]) -> f64 {
    assert_eq!(found.len(), truths.len());
    found.iter().zip(truths).filter(|(a, b)| a == b).count() as f64 / truths.len() as f64
}
