//! A mixture of two regressions, with some responses and some predictors missing.

use crate::{BOUND, cell, normal};
use approx::{abs_diff_eq, assert_abs_diff_eq};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumout::prelude::*;

const ROWS: usize = 500;
const SHARES: [f64; 2] = [0.35, 0.65];
const INTERCEPTS: [f64; 2] = [-3.0, 3.0];
const SLOPES: [f64; 2] = [0.5, 1.0];
const NOISE: f64 = 0.5;
const MISSING: f64 = 0.1;

fn model(m: &Trace) {
    let kinds = m.plate("kinds", 2);
    let rows = m.plate("rows", ..);
    let shares = m.sample("shares", Dirichlet::new(2.0, kinds));
    let intercept = kinds.sample("intercept", Normal::new(0.0, 5.0));
    let slope = kinds.sample("slope", Normal::new(0.0, 2.0));
    let noise = m.sample("noise", HalfNormal::new(1.0));

    // The known predictors teach the distribution from which the others are guessed.
    let known = m.present("x", rows);
    let x = m.input("x", rows);
    let centre = m.sample("centre", Normal::new(0.0, 5.0));
    let population = Normal::new(centre, 1.0);
    rows.mask(known).observe("x", population, x);
    let x = known.select(x, rows.mask(!known).sample("guess", population));

    let kind = rows.sample("kind", Categorical::new(shares, kinds));
    let response = Normal::new(intercept.at(kind) + slope.at(kind) * x, noise);
    rows.mask(m.present("y", rows)).observe("y", response, m.input("y", rows));
}

#[test]
fn a_mean_field_guide_recovers_both_lines() -> sumout::Result<()> {
    let rng = &mut StdRng::seed_from_u64(6);
    let mut text = String::from("row,x,y\n");
    let mut responses = Vec::new();
    for row in 0..ROWS {
        let kind = usize::from(rng.random_bool(SHARES[1]));
        let x = normal(rng);
        let y = INTERCEPTS[kind] + SLOPES[kind] * x + NOISE * normal(rng);
        text += &format!("{row},{},{}\n", cell(rng, x, MISSING), cell(rng, y, MISSING));
        responses.push(y);
    }
    let table = Csv::new().numbers(["x", "y"]).read_from(text.as_bytes())?;
    // The start decides which kind is the lower line.
    let guide = AutoNormal::new().start_at("intercept", [-1.0, 1.0]).start_at("slope", 0.0);
    let adam = Adam::new(0.05).decay_to(0.002, 2000);
    let mut fit = Svi::new(model, guide).optimizer(adam).build(&table.data())?;
    fit.run(2000)?;

    // The lines are far apart, so the errors are those of least squares on the complete rows.
    let complete = ROWS as f64 * (1.0 - MISSING).powi(2);
    let mut posterior = fit.posterior().with_draws(200);
    for (kind, share) in SHARES.into_iter().enumerate() {
        let error = NOISE / (share * complete).sqrt();
        assert_abs_diff_eq!(
            posterior.mean("intercept")?[kind],
            INTERCEPTS[kind],
            epsilon = BOUND * error
        );
        assert_abs_diff_eq!(posterior.mean("slope")?[kind], SLOPES[kind], epsilon = BOUND * error);
    }
    let error = (SHARES[0] * SHARES[1] / complete).sqrt();
    assert_abs_diff_eq!(posterior.mean("shares")?[0], SHARES[0], epsilon = BOUND * error);
    let error = NOISE / (2.0 * complete).sqrt();
    assert_abs_diff_eq!(posterior.mean("noise")?[0], NOISE, epsilon = BOUND * error);

    // Imputation keeps the known responses, and ranks each hidden one uniformly among its draws.
    let imputed = posterior.imputed("y")?;
    let mut ranks = Vec::new();
    for (row, (given, truth)) in table.column("y")?.iter().zip(responses).enumerate() {
        let mut draws = imputed.iter().skip(row).step_by(ROWS);
        if given.is_nan() {
            ranks.push(draws.filter(|&&y| y < truth).count() as f64 / 200.0);
        } else {
            assert!(draws.all(|y| abs_diff_eq!(*y, *given, epsilon = 1e-5)));
        }
    }
    let hidden = ranks.len() as f64;
    let mean_rank = ranks.iter().sum::<f64>() / hidden;
    assert_abs_diff_eq!(mean_rank, 0.5, epsilon = BOUND / (12.0 * hidden).sqrt());
    Ok(())
}
