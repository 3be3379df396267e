//! What new data must have, and what they are checked for.

use approx::assert_abs_diff_eq;
use sumout::ErrorKind;

use super::*;

fn switch(m: &Trace) {
    let rows = m.plate("rows", ..);
    let on = m.sample("on", Bernoulli::new(0.5));
    let chance = on.select(0.8, 0.2) * m.input("x", rows);
    rows.observe("y", Bernoulli::new(chance), m.input("y", rows));
}

#[test]
fn rows_with_other_predictors_are_not_the_fitted_ones() {
    let fit = fit(switch, (), &Data::new().with("x", [1]).with("y", [1]));
    let mut other = fit.posterior_on(&Data::new().with("x", [0.5]).with("y", [1])).unwrap();
    assert_abs_diff_eq!(other.marginals("on").unwrap()[1], 16.0 / 17.0, epsilon = 1e-5);
}

#[test]
fn weights_are_not_needed_to_predict() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let weighted = rows.scale(m.input("w", rows));
        weighted.observe("y", Normal::new(m.input("x", rows), 0.01), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("w", [2]).with("x", [1]).with("y", [1]));
    let mut new = ask(&mut fit).predict("rows", &Data::new().with("x", [3])).unwrap();
    assert_means(new.predictive("y"), &[3.0], 0.01);
}

#[test]
fn switch_of_the_guide_has_marginals_after_a_prediction() {
    let guide = |g: &Trace| _ = g.sample("on", Bernoulli::new(0.8));
    let mut fit = fit(switch, guide, &Data::new().with("x", [1]).with("y", [1]));
    let mut new = ask(&mut fit).predict("rows", &Data::new().with("x", [1])).unwrap();
    assert_abs_diff_eq!(new.marginals("on").unwrap()[1], 0.8, epsilon = 0.04);
}

fn mediated(m: &Trace) {
    let rows = m.plate("rows", ..);
    let dose = m.input("dose", rows);
    let marker = rows.observe("marker", Normal::new(dose, 0.01), m.input("marker", rows));
    let class = rows.sample("class", Bernoulli::new(0.5));
    rows.observe("y", Normal::new(marker, class.select(0.01, 0.02)), m.input("y", rows));
}

#[test]
fn a_mediator_is_given_or_drawn_but_never_dropped_in_silence() {
    let data = Data::new().with("dose", [0]).with("marker", [0]).with("y", [0]);
    let mut fit = fit(mediated, (), &data);
    for new in [Data::new().with("dose", [3]), Data::new().with("marker", [3])] {
        assert_means(ask(&mut fit).predict("rows", &new).unwrap().predictive("y"), &[3.0], 0.01);
    }
    let without_marker = Data::new().with("dose", [3]).with("y", [3]);
    let error = fit.posterior().predict("rows", &without_marker).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::MissingInput, Some("y")));
    assert_eq!(
        warnings(&fit.posterior_on(&without_marker).unwrap()),
        [(WarningKind::Ignored, "y")]
    );
    let with_class = fit.posterior().predict("rows", &data.with("class", [1])).unwrap();
    assert_eq!(warnings(&with_class), [(WarningKind::Ignored, "class")]);
}

#[test]
fn an_unseen_group_brings_its_own_input_beside_rows_of_known_ones() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let mean = m.input("size", groups).at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(mean, 0.01), m.input("y", rows));
    };
    let rows = |labels: [&str; 2]| Data::new().with("group", Column::of_labels(labels));
    let data = rows(["a", "b"]).with("size", [1, 2]).labels("groups", ["a", "b"]);
    let mut fit = fit(model, (), &data.with("y", [1, 2]));
    let new = rows(["new", "b"]).with("size", [30]).labels("groups", ["new"]);
    assert_means(ask(&mut fit).predict("rows", &new).unwrap().predictive("y"), &[30.0, 2.0], 0.01);
}

#[test]
fn f32_class_above_a_long_markov_chain_keeps_its_odds() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let class = m.sample("class", Bernoulli::new(0.3));
        let z = time
            .scan(false.into(), |z: Value| time.sample("z", Bernoulli::new(z.select(0.9, 0.1))));
        let expected = z.select(0.01, -0.01) + class * m.input("shift", time);
        time.observe("y", Normal::new(expected, 1.0), m.input("y", time));
    };
    // With no shift, the data say nothing about the class.
    let y: Vec<f64> = (0..200_000).map(|step| if step % 7 < 3 { 10.0 } else { -10.0 }).collect();
    let mut fit = fit(model, (), &Data::new().with("shift", vec![0.0; y.len()]).with("y", y));
    assert_abs_diff_eq!(fit.posterior().marginals("class").unwrap()[1], 0.3, epsilon = 1e-3);
}

#[test]
fn f32_unix_times_in_new_rows_earn_a_warning() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Normal::new(m.input("t", rows) - 1.7e9, 0.01), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("t", [1.6e9, 1.7e9]).with("y", [-1e8, 0.0]));
    let times = [1.0, 20.0, 40.0].map(|seconds| 1.7e9 + seconds);
    assert!(fit.warnings().is_empty());
    let new = fit.posterior().predict("rows", &Data::new().with("t", times)).unwrap();
    assert_eq!(warnings(&new), [(WarningKind::Precision, "t")]);
}

fn trials(m: &Trace) {
    let rows = m.plate("rows", ..);
    let chance = m.param_in("p", (), 0.5, Constraint::interval(0.0, 1.0));
    rows.observe("y", Binomial::new(m.input("n", rows), chance), m.input("y", rows));
}

#[test]
fn new_rows_with_an_impossible_parameter_are_refused() {
    let bad = Data::new().with("n", [2.5]);
    assert!(Svi::new(trials, ()).build(&bad.clone().with("y", [1])).is_err());
    let mut fit = fit(trials, (), &Data::new().with("n", [3]).with("y", [1]));
    let errors = [
        fit.posterior().predict("rows", &bad).unwrap_err(),
        fit.posterior().intervene(&bad).unwrap_err(),
        sumout::simulate(trials, &bad, 0).unwrap_err(),
    ];
    for error in errors {
        assert!(error.to_string().starts_with("`y` at rows 0: its `total` must be"), "{error}");
    }
}

#[test]
fn durations_between_unix_times_earn_a_warning() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let duration = m.input("end", rows) - m.input("start", rows);
        rows.observe("y", Normal::new(m.param("b", (), 1.0) * duration, 1.0), m.input("y", rows));
    };
    let data = Data::new()
        .with("start", [1.6e9, 1.65e9, 1.7e9])
        .with("end", [1.6e9 + 20.0, 1.65e9 + 30.0, 1.7e9 + 10.0])
        .with("y", [20, 30, 10]);
    assert_eq!(warnings(&fit(model, (), &data).posterior()), [(WarningKind::Precision, "end")]);
}

#[test]
fn covariance_given_by_set_data_earns_a_warning() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = rows.alias("columns");
        let factor = m.input("factor", (rows, columns));
        let normal = MultivariateNormal::new(m.param("mean", (), 0.0), factor, rows, columns);
        m.observe("y", normal, m.input("y", rows));
    };
    let data = Data::new().with("y", [1, 2]).with("factor", [[1.0, 0.0], [0.8, 0.6]]);
    let mut fit = fit(model, (), &data);
    assert_eq!(fit.warnings(), []);
    fit.set_data(&Data::new().with("factor", [[1.0, 0.8], [0.8, 1.0]])).unwrap();
    assert_eq!(warnings(&fit.posterior()), [(WarningKind::Ignored, "y")]);
}
