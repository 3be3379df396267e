//! C3 and C4: starts from which a fit could not find its way.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;

use crate::common::normals;

/// The loss for each number after 3,000 default steps, on 100 rows of standard normals.
fn loss_by_number(items: usize, model: impl Fn(&Trace, Dim, Plate, Value)) -> f64 {
    let model = |m: &Trace| {
        let items = m.dim("items", items);
        let rows = m.plate("rows", 100);
        model(m, items, rows, m.input("y", (rows, items)));
    };
    let data = Data::new().with("y", normals(100 * items, 1));
    let mut fit = Svi::new(model, AutoNormal::new()).threads(1).build(&data).unwrap();
    fit.run(3000).unwrap() / (100 * items) as f64
}

#[test]
fn c3_a_large_correlation_matrix_is_fitted() {
    let loss = loss_by_number(30, |m, items, rows, y| {
        let columns = items.alias("columns");
        let factor = m.sample("factor", LkjCholesky::new(1.0, items, columns));
        rows.observe("y", MultivariateNormal::new(0.0, factor, items, columns), y);
    });
    assert_abs_diff_eq!(loss, 1.5, epsilon = 0.1);
}

#[test]
fn c3_so_is_a_large_covariance_matrix() {
    let loss = loss_by_number(15, |m, items, rows, y| {
        let columns = items.alias("columns");
        let factor = m.sample("factor", Flat::new(Constraint::CholeskyCovariance(items, columns)));
        rows.observe("y", MultivariateNormal::new(0.0, factor, items, columns), y);
    });
    assert_abs_diff_eq!(loss, 1.5, epsilon = 0.1);
}

#[test]
fn c3_and_a_long_ordered_vector() {
    for constraint in [Constraint::Ordered, Constraint::PositiveOrdered] {
        let loss = loss_by_number(100, |m, items, rows, y| {
            let levels = m.sample("levels", Flat::new(constraint(items)));
            let truth = 0.03 * (items.positions() + 1.0);
            rows.observe("y", Normal::new(levels - truth, 1.0).over(items), y);
        });
        assert_abs_diff_eq!(loss, 1.5, epsilon = 0.1);
    }
}

/// The starts of 500 copies of `prior`, for each way of using it and each precision.
fn starts_under<D: Distribution>(prior: impl Fn() -> D) -> Vec<f64> {
    let model = |m: &Trace| _ = m.plate("copies", 500).sample("x", prior());
    let mut starts = Vec::new();
    for start in [Start::Median, Start::Prior] {
        for precision in [Precision::F32, Precision::F64] {
            let svi = Svi::new(model, AutoDelta::new().start(start)).precision(precision);
            starts.extend(svi.build(&Data::new()).unwrap().value("x").unwrap().iter());
        }
    }
    starts
}

#[test]
fn c4_a_vague_precision_is_fitted_from_its_prior() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 200);
        let precision = m.sample("precision", Gamma::new(0.001, 0.001));
        rows.observe("y", Normal::new(0.0, 2.0 / precision.sqrt()), m.input("y", rows));
    };
    let y = normals(200, 2);
    let expected = 4.0 * 200.0 / y.iter().map(|y| y * y).sum::<f64>();
    for start in [Start::Median, Start::Prior] {
        for seed in 0..3 {
            let svi = Svi::new(model, AutoNormal::new().start(start)).seed(seed);
            let mut fit = svi.build(&Data::new().with("y", &y)).unwrap();
            fit.run(3000).unwrap();
            // The posterior's standard deviation is 0.4.
            assert_abs_diff_eq!(fit.value("precision").unwrap()[0], expected, epsilon = 0.3);
        }
    }
}

#[test]
fn c4_no_vague_prior_starts_at_an_extreme() {
    let is_moderate = |x: &f64| x.ln().abs() < 10.1;
    assert!(starts_under(|| Gamma::new(0.001, 0.001)).iter().all(is_moderate));
    assert!(starts_under(|| InverseGamma::new(0.001, 0.001)).iter().all(is_moderate));
    assert!(starts_under(|| LogNormal::new(0.0, 100.0)).iter().all(is_moderate));
    let chances = starts_under(|| Beta::new(0.001, 0.001));
    assert!(chances.iter().all(|chance| is_moderate(&(chance / (1.0 - chance)))));
}

#[test]
fn c4_a_prior_in_large_or_small_units_keeps_its_start() {
    assert!(starts_under(|| Gamma::new(5.0, 1e9)).iter().all(|&x| x < 1e-7));
    assert!(starts_under(|| Normal::new(1e9, 1e8)).iter().all(|&x| x > 1e8));
}
