//! Queries run the model forwards.

mod forecasts;
mod gaps;
mod interventions;
mod masks;
mod minibatches;
mod new_rows;
mod other_data;
mod scores;
mod shared_inputs;
mod simulation;
mod statistics;
mod summed_out;
mod vectors;

use sumout::prelude::*;
use sumout::{Array, Guide, Posterior, WarningKind};

const DRAWS: usize = 4000;
const NAN: f64 = f64::NAN;

fn fit(model: impl Fn(&Trace), guide: impl Guide, data: &Data) -> Fit {
    Svi::new(model, guide).threads(1).build(data).unwrap()
}

fn ask(fit: &mut Fit) -> Posterior<'_> {
    fit.posterior().with_draws(DRAWS)
}

/// The draws of each element.
fn columns(draws: &Array) -> Vec<Vec<f64>> {
    let width = draws.mean().len();
    (0..width).map(|at| draws[at..].iter().step_by(width).copied().collect()).collect()
}

/// Checks each element's mean and standard deviation, within 4.5 standard errors of a normal's.
#[track_caller]
fn assert_moments(draws: &Array, expected: &[(f64, f64)]) {
    let columns = columns(draws);
    assert_eq!(columns.len(), expected.len());
    for (at, (column, &(mean, sd))) in columns.iter().zip(expected).enumerate() {
        let count = column.len() as f64;
        let own_mean = column.iter().sum::<f64>() / count;
        let own_sd = (column.iter().map(|x| (x - own_mean).powi(2)).sum::<f64>() / count).sqrt();
        let margin = 4.5 * sd / count.sqrt() + 1e-5 * (1.0 + mean.abs());
        assert!(
            (own_mean - mean).abs() <= margin && (own_sd - sd).abs() <= margin,
            "element {at} is {own_mean} ± {own_sd}, not {mean} ± {sd}"
        );
    }
}

#[track_caller]
fn assert_means(draws: sumout::Result<Array>, expected: &[f64], margin: f64) {
    let means = draws.unwrap().mean();
    let is_near = means.iter().zip(expected).all(|(own, right)| (own - right).abs() <= margin);
    assert!(is_near && means.len() == expected.len(), "{:.3?}, not {expected:?}", &means[..]);
}

/// Checks the share of the draws in which each element is 1, within 4.5 standard errors.
#[track_caller]
fn assert_shares(draws: &Array, expected: &[f64]) {
    let means = draws.mean();
    assert_eq!(means.len(), expected.len());
    for (own, share) in means.iter().zip(expected) {
        let error = (share * (1.0 - share) * means.len() as f64 / draws.len() as f64).sqrt();
        assert!((own - share).abs() <= 4.5 * error, "{:?}, not {expected:?}", &means[..]);
    }
}

fn warnings<'a>(posterior: &'a Posterior) -> Vec<(WarningKind, &'a str)> {
    posterior.warnings().iter().map(|warning| (warning.kind(), warning.site())).collect()
}

fn ln_normal(x: f64, loc: f64, scale: f64) -> f64 {
    -0.5 * ((x - loc) / scale).powi(2) - scale.ln() - 0.5 * std::f64::consts::TAU.ln()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
