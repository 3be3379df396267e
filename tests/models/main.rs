//! Whole models as a user writes them, each fitted to data simulated from known parameters.

mod change_point;
mod item_response;
mod raters;
mod regression_mixture;
mod volatility;
mod zero_inflated;

use approx::assert_abs_diff_eq;
use rand::{RngExt, rngs::StdRng};
use sumout::Draws;

fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(rand_distr::StandardNormal)
}

fn poisson(rng: &mut StdRng, rate: f64) -> f64 {
    rng.sample(rand_distr::Poisson::new(rate).unwrap())
}

/// A CSV cell that is left empty with probability `missing`.
fn cell(rng: &mut StdRng, value: f64, missing: f64) -> String {
    if rng.random_bool(missing) { String::new() } else { value.to_string() }
}

/// In standard errors. A calibrated estimate misses by more once in 16,000 checks.
const BOUND: f64 = 4.0;

/// Takes the posterior's own spread as the error. `widest` stops a vague posterior from passing.
#[track_caller]
fn assert_recovers(draws: &Draws, site: &str, truths: &[f64], widest: f64) -> sumout::Result<()> {
    let rows = draws.summary_of([site], 0.94)?.rows;
    assert_eq!(rows.len(), truths.len());
    for (row, &truth) in rows.iter().zip(truths) {
        println!("{}", row.name);
        assert_abs_diff_eq!(row.mean, truth, epsilon = BOUND * row.sd);
        assert!(row.sd < widest, "{} has the standard deviation {}", row.name, row.sd);
    }
    Ok(())
}
