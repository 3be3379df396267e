//! Whole data sets from a model.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{ErrorKind, simulate};

use super::*;

fn numbers(data: &Data, name: &str) -> Vec<f64> {
    data.get(name).unwrap().to_vec()
}

fn growth(m: &Trace) {
    let time = m.plate("time", ..);
    let rate = m.sample("rate", Normal::new(0.0, 1.0));
    let size = m.input("size", time).ln();
    let noise = m.param("noise", (), 1e-6);
    let seen = time.mask(m.present("size", time));
    time.scan(Value::from(0.0), |last| {
        seen.observe("log size", Normal::new(last + rate, noise), size)
    });
}

#[test]
fn observations_become_the_inputs_that_they_are_computed_from() {
    let data = simulate(growth, &Data::new().size("time", 3).with("rate", 2f64.ln()), 0).unwrap();
    assert_abs_diff_eq!(numbers(&data, "size")[..], [2.0, 4.0, 8.0][..], epsilon = 1e-3);
    assert!(fit(growth, AutoDelta::new(), &data).warnings().is_empty());
    let noisy = simulate(growth, &data.with("noise", 1.0), 0).unwrap();
    assert!((numbers(&noisy, "size")[0] - 2.0).abs() > 1e-3);
}

#[test]
fn the_latents_are_those_that_made_the_data_and_follow_the_seed() {
    let empty = Data::new().size("time", 1);
    let rates = (0..200).map(|seed| {
        let data = simulate(growth, &empty, seed).unwrap();
        let rate = numbers(&data, "rate")[0];
        assert_abs_diff_eq!(numbers(&data, "size")[0].ln(), rate, epsilon = 1e-4);
        rate * rate
    });
    // The standard error is 0.1.
    assert_abs_diff_eq!(rates.sum::<f64>() / 200.0, 1.0, epsilon = 0.4);
}

#[test]
fn a_minibatch_of_labelled_choices_is_simulated_whole() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", 2);
        let kinds = m.dim("kinds", ..);
        let weights = m.sample("weights", Dirichlet::new(1.0, kinds));
        let choice = m.indices("choice", rows, kinds).at(batch);
        batch.observe("choice", Categorical::new(weights, kinds), choice);
    };
    let given = Data::new().size("rows", 9).labels("kinds", ["a", "b"]).with("weights", [0, 1]);
    let data = simulate(model, &given, 0).unwrap();
    assert_eq!(numbers(&data, "choice"), [1.0; 9]);
    assert!(fit(model, AutoDelta::new(), &data).step().is_ok());
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    let kind = |model: &dyn Fn(&Trace), data: Data| simulate(model, &data, 0).unwrap_err().kind();
    assert_eq!(kind(&growth, Data::new().size("time", 1).with("rates", 1)), ErrorKind::UnknownName);
    let rounded = |m: &Trace| _ = m.observe("y", Poisson::new(1.0), m.input("y", ()).floor());
    let tilted = |m: &Trace| m.factor("tilt", m.sample("x", Normal::new(0.0, 1.0)));
    let flat = |m: &Trace| _ = m.sample("x", Flat::new(Constraint::Real));
    for model in [&rounded as &dyn Fn(&Trace), &tilted, &flat] {
        assert_eq!(kind(model, Data::new()), ErrorKind::InvalidValue);
    }
}

#[test]
fn the_prior_of_observed_changes_does_not_read_the_data() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(Value::from(0.0), |last| {
            time.observe("change", Normal::new(-0.5 * last, 1.0), y - last);
            y
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [100, 8]));
    let mut posterior = ask(&mut fit);
    let changes = posterior.prior_predictive("change");
    assert_means(changes, &[0.0, 0.0], 0.15);
}

#[test]
fn simulation_does_not_share_its_noise_with_a_fit_of_the_same_seed() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Normal::new(0.0, 1.0), m.input("y", rows));
    };
    let data = sumout::simulate(model, &Data::new().size("rows", 3), 0).unwrap();
    let mut fit = Svi::new(model, ()).precision(Precision::F64).build(&data).unwrap();
    assert_ne!(fit.posterior().predictive("y").unwrap()[..3], data.get("y").unwrap().to_vec());
}

#[test]
fn simulation_has_the_truth_of_a_site_that_is_not_centred() {
    let model = |m: &Trace| {
        let effect = m.sample_non_centered("effect", Normal::new(3.0, 2.0));
        m.observe("y", Normal::new(effect, 1.0), m.input("y", ()));
    };
    assert!(sumout::simulate(model, &Data::new(), 0).unwrap().get("effect").is_some());
}
