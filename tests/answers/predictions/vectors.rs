//! A vector along the new rows goes on from its fitted numbers, as a Gaussian process does.

use approx::assert_abs_diff_eq;
use sumout::{Dim, ErrorKind};

use super::*;

/// A process with a variance of 1, whose correlation halves with each unit of `x`.
fn process(m: &Trace, rows: Dim) -> MultivariateNormal {
    let columns = rows.alias("columns");
    let x = m.input("x", rows);
    let kernel = ((x - x.rename(rows, columns)).abs() * 0.5f64.ln()).exp();
    MultivariateNormal::new(0.0, kernel.cholesky(rows, columns), rows, columns)
}

/// Its mean and standard deviation at `distance` beyond its last known value, 2.
fn beyond(distance: i32) -> (f64, f64) {
    let correlation = 0.5f64.powi(distance);
    (2.0 * correlation, (1.0 - correlation * correlation).sqrt())
}

#[test]
fn an_observed_process_is_predicted_and_scored_given_its_data() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        m.observe("y", process(m, rows), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("x", [0, 1]).with("y", [-1, 2]));
    let mut new = ask(&mut fit).predict("rows", &Data::new().with("x", [2, 3])).unwrap();
    assert_moments(&new.predictive("y").unwrap(), &[beyond(1), beyond(2)]);
    assert_moments(&new.imputed("y").unwrap(), &[beyond(1), beyond(2)]);
    assert_eq!(warnings(&new), []);

    let held_out = Data::new().with("x", [2]).with("y", [0.3]);
    let mut new = ask(&mut fit).predict("rows", &held_out).unwrap();
    let (mean, sd) = beyond(1);
    assert_moments(&new.predictive("y").unwrap(), &[(mean, sd)]);
    let score = new.log_predictive_density("y").unwrap();
    assert_abs_diff_eq!(score[0], ln_normal(0.3, mean, sd), epsilon = 1e-4);
    let error = new.predict("rows", &Data::new().with("x", [5])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DimensionMismatch);
}

#[test]
fn a_latent_process_is_predicted_given_its_draws() {
    let model = |m: &Trace| {
        let places = m.dim("places", ..);
        let rows = m.plate("rows", ..);
        let level = m.sample("level", process(m, places)).at(m.indices("place", rows, places));
        rows.observe("y", Normal::new(level, 1e-3), m.input("y", rows));
    };
    let rows = |labels: [&str; 2]| Data::new().with("place", Column::of_labels(labels));
    let data = rows(["a", "b"]).with("x", [0, 1]).labels("places", ["a", "b"]).with("y", [-1, 2]);
    let mut fit = fit(model, AutoDelta::new().start_at("level", [-1, 2]), &data);
    let new = rows(["c", "b"]).with("x", [3]).labels("places", ["c"]);
    let mut new = ask(&mut fit).predict("rows", &new).unwrap();
    assert_moments(&new.predictive("y").unwrap(), &[beyond(2), (2.0, 1e-3)]);
    assert_eq!(warnings(&new), []);
}

#[test]
fn a_simplex_cannot_grow_though_it_is_repeated() {
    let model = |m: &Trace| {
        let parts = m.dim("parts", ..);
        m.sample("shares", Dirichlet::new(1.0, parts).over(m.dim("copies", 2)));
    };
    let mut fit = fit(model, AutoDelta::new(), &Data::new().size("parts", 3));
    let error = fit.posterior().forecast("parts", 1, &Data::new()).unwrap_err();
    assert_eq!(error.site(), Some("shares"));
}
