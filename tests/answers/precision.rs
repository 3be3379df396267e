//! Data that f32 cannot resolve.

use approx::assert_abs_diff_eq;
use sumout::WarningKind;
use sumout::prelude::*;

use crate::common::normals;

/// What a fit's warnings of precision are about.
fn doubted(fit: &Fit) -> Vec<&str> {
    let warnings = fit.warnings().iter();
    let of_precision = warnings.filter(|warning| warning.kind() == WarningKind::Precision);
    of_precision.map(|warning| warning.site()).collect()
}

fn sixty(value: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..60).map(|at| value(f64::from(at))).collect()
}

fn trend(m: &Trace) {
    let rows = m.plate("rows", ..);
    let mean = m.param("slope", (), 0.0) * (m.input("t", rows) - 1.7e9);
    rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
}

#[test]
fn f1_unix_times_are_beyond_f32() {
    let data = Data::new().with("t", sixty(|at| 1.7e9 + at)).with("y", sixty(|at| 0.5 * at));
    let svi = Svi::new(trend, ()).optimizer(Sgd::new(1e-5));
    let fit = svi.build(&data).unwrap();
    assert_eq!(doubted(&fit), ["t"]);
    let text = fit.warnings()[0].to_string();
    assert!(text.contains("centre") && text.contains("F64"), "{text}");

    let mut wide = svi.precision(Precision::F64).build(&data).unwrap();
    wide.run(100).unwrap();
    assert_abs_diff_eq!(wide.value("slope").unwrap()[0], 0.5, epsilon = 1e-6);
    assert_eq!(wide.warnings(), []);
}

fn table(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.dim("features", 2);
    let mean = (m.param("w", features, 0.0) * m.input("x", (rows, features))).sum(features);
    rows.observe("y", Normal::new(mean, 1.0), 0.0);
}

/// `column`, beside an ordinary one.
fn beside_noise(column: &[f64]) -> Data<'static> {
    let rows = normals(column.len(), 0).into_iter().zip(column).map(|(noise, &x)| [noise, x]);
    Data::new().with("x", rows.collect::<Vec<_>>())
}

#[test]
fn f1_one_column_of_a_table_is_enough_in_any_data() {
    let latitudes = sixty(|at| 51.5 + 1e-6 * at);
    let seconds_of_a_week: Vec<f64> = (0..30_000).map(|at| 1.7e9 + 20.0 * f64::from(at)).collect();
    for column in [latitudes, seconds_of_a_week] {
        let mut fit = Svi::new(table, ()).build(&beside_noise(&[1.0, 2.0])).unwrap();
        let data = beside_noise(&column);
        assert_eq!(fit.posterior_on(&data).unwrap().warnings().len(), 1);
        assert_eq!(fit.warnings(), []);
        fit.set_data(&data).unwrap();
        assert_eq!(doubted(&fit), ["x"]);
    }
}

#[test]
fn f1_ordinary_data_raise_no_alarm() {
    let columns = [
        sixty(|at| 2019.0 + at % 2.0),
        sixty(|at| 2019.0 + at / 12.0),
        sixty(|at| 2_459_000.0 + at),
        sixty(|at| 3e7 + 1e6 * at + 1.0),
        sixty(|at| 1013.25 + 0.1 * at),
        sixty(|at| if at < 30.0 { 0.1 + 0.2 } else { 0.3 }),
        sixty(|at| if at < 30.0 { f64::NAN } else { 1e-9 * at }),
        sixty(|_| 1.7e9 + 1.0),
        (0..100_000).map(|at| f64::from(at) * 1e-5).collect(),
    ];
    let model = |m: &Trace| _ = m.input("x", (m.dim("rows", ..), m.dim("features", 2)));
    for column in columns {
        let fit = Svi::new(model, ()).build(&beside_noise(&column)).unwrap();
        assert_eq!(fit.warnings(), []);
    }
}

fn prices(m: &Trace) {
    let rows = m.plate("rows", ..);
    let mean = m.sample("mean", Normal::new(500_000.0, 1000.0));
    let spread = m.sample("spread", HalfNormal::new(100.0));
    rows.observe("price", Normal::new(mean, spread), m.input("price", rows));
}

#[test]
fn f2_prices_far_from_zero_are_beyond_f32_and_adam() {
    let around = |sd: f64| -> Vec<f64> {
        normals(100, 0).iter().map(|noise| (500_020.0 + sd * noise).round()).collect()
    };
    let svi = Svi::new(prices, AutoNormal::new().start_at("mean", 500_090.0));
    let mut fit = svi.build(&Data::new().with("price", around(5.0))).unwrap();
    assert_eq!(doubted(&fit), ["price"]);
    fit.run_to_convergence(50, 0.01, 2000).unwrap();
    assert_eq!(doubted(&fit), ["price", "mean.loc"]);

    // Wide prices are resolved, and a rate that suits them is too, however far it decays.
    let svi = svi.optimizer_for("mean.loc", Adam::new(100.0).decay_to(1e-4, 500));
    let mut fit = svi.build(&Data::new().with("price", around(50_000.0))).unwrap();
    fit.run(500).unwrap();
    assert_eq!(fit.warnings(), []);
}

#[test]
fn f2_so_is_a_guide_that_is_narrow_beside_its_location() {
    let model = |m: &Trace| _ = m.sample("x", Normal::new(3e6, 0.1));
    let guide = |g: &Trace| {
        let scale = g.param_in("width", (), 0.1, Constraint::Positive);
        g.sample("x", Normal::new(g.param("centre", (), 3e6), scale));
    };
    let svi = Svi::new(model, guide).optimizer(Sgd::new(1e-5));
    let mut fit = svi.build(&Data::new()).unwrap();
    fit.run(100).unwrap();
    assert_eq!(doubted(&fit), ["centre"]);
    fit.set("width", 10.0).unwrap();
    fit.run_to_convergence(1, f64::MAX, 2).unwrap();
    assert_eq!(fit.warnings(), []);
    let mut wide = svi.precision(Precision::F64).build(&Data::new()).unwrap();
    wide.run(100).unwrap();
    assert_eq!(wide.warnings(), []);
}
