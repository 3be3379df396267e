//! Every reference posterior, with the default settings. `SUMOUT_SEEDS=N` repeats each N times, and
//! `--nocapture` prints what each run cost.

use std::time::Instant;

use sumout::prelude::*;
use sumout::{Draws, Summary};

use crate::posteriors::{Case, Errors, own, posteriordb, rescaled};

/// Whether a run is right, and its chains agree.
fn is_right(case: &Case, seed: u64) -> bool {
    let began = Instant::now();
    let draws: Draws = match Nuts::new(&case.model).seed(seed).run(&case.data) {
        Ok(draws) => draws,
        Err(error) => {
            println!("{:26} {error}", case.name);
            return false;
        }
    };
    let seconds: f64 = began.elapsed().as_secs_f64();
    let summary: Summary = draws.summary().unwrap();
    let errors: Errors = case.errors(&summary);
    let ess: f64 = summary.rows.iter().map(|row| row.ess_bulk).fold(f64::INFINITY, f64::min);
    let r_hat: f64 = summary.rows.iter().map(|row| row.r_hat).fold(0.0, f64::max);
    let steps: f64 = draws.statistic("n_steps").unwrap().iter().sum();
    // Four standard errors of a mean at an ESS of 400.
    let is_right: bool = errors.mean < 0.2 && errors.sd < 0.2 && r_hat < 1.02;
    let kinds: Vec<_> = draws.warnings().iter().map(|warning| warning.kind()).collect();
    println!(
        "{:26} {} {seconds:6.2} s, {steps:7} steps, ESS {ess:4.0}, R-hat {r_hat:.3}, mean {:.2}, \
         sd {:.2}, {} divergences {kinds:?}",
        case.name,
        if is_right { "right" } else { "WRONG" },
        errors.mean,
        errors.sd,
        summary.divergences,
    );
    is_right
}

fn check_all(cases: Vec<Case>) {
    let seeds: u64 = std::env::var("SUMOUT_SEEDS").map_or(1, |count| count.parse().unwrap());
    let mut wrong: Vec<(&str, u64)> = Vec::new();
    for case in &cases {
        wrong
            .extend((0..seeds).filter(|&seed| !is_right(case, seed)).map(|seed| (case.name, seed)));
    }
    assert_eq!(wrong, []);
}

#[test]
#[ignore = "needs ../shared"]
fn of_posteriordb() {
    check_all(posteriordb());
}

#[test]
#[ignore = "is slow"]
fn of_our_own() {
    check_all(own());
}

#[test]
#[ignore = "needs ../shared"]
fn in_large_units() {
    check_all(rescaled(1e6));
}

#[test]
#[ignore = "needs ../shared"]
fn in_small_units() {
    check_all(rescaled(1e-6));
}
