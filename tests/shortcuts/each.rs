//! Steps that take a checked shortcut, against the exact step that they give way to.

use approx::assert_relative_eq;
use sumout::prelude::*;

use crate::common::{device_for, loss_and_gradients, normals};

/// Setting `parameter` to `breaking` must end the shortcut. The loss there must be exact, and the
/// exact plan must give the shortcut's results at the parameter's start.
fn check(model: impl Fn(&Trace), data: &Data, parameter: &str, breaking: &[f64]) {
    let svi = Svi::new(model, ()).precision(Precision::F64).device(device_for(Precision::F64));
    let mut fit = svi.build(data).unwrap();
    let start = fit.value(parameter).unwrap();
    let speculative = loss_and_gradients(&mut fit);
    let schedule = fit.fused_loops();
    assert_eq!(
        schedule,
        svi.build(data).unwrap().fused_loops(),
        "the shortcut should hold at the start"
    );

    fit.set(parameter, breaking).unwrap();
    let loss = fit.loss().unwrap();
    assert!(loss.is_finite());
    assert_relative_eq!(
        -loss,
        fit.posterior().elbo().unwrap(),
        epsilon = 1e-12,
        max_relative = 9e-13
    );
    assert_ne!(fit.fused_loops(), schedule);

    fit.set(parameter, &*start).unwrap();
    assert_relative_eq!(
        speculative[..],
        loss_and_gradients(&mut fit)[..],
        epsilon = 1e-10,
        max_relative = 9e-11
    );
}

#[test]
fn an_unlikely_branch_comes_back_when_it_is_due() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let scale = m.param_in("scale", (), 0.5, Constraint::Positive);
        let loc = m.param("loc", (), 0.1);
        rows.observe("y", TruncatedNormal::new(loc, scale, -3.0, 3.0), m.input("y", rows));
        rows.observe("t", StudentT::new(3.0, loc, scale), m.input("y", rows));
    };
    let data = Data::new().with("y", [-1.0, 0.3, 2.9]);
    check(model, &data, "loc", &[40.0]);
    check(model, &data, "scale", &[1e4]);
    check(model, &data, "scale", &[1e-20]);
}

#[test]
fn bernoulli_features_are_one_contraction_until_a_probability_is_extreme() {
    let model = |m: &Trace| {
        let kinds = m.dim("kinds", 3);
        let rows = m.plate("rows", ..);
        let features = m.dim("features", 5);
        let logits =
            m.param("logits", (kinds, features), kinds.positions() - 0.3 * features.positions());
        let z = rows.sample("z", Categorical::new(1.0, kinds));
        rows.observe(
            "y",
            Bernoulli::logits(logits.at(z)).over(features),
            m.input("y", (rows, features)),
        );
    };
    let data = Data::new().with("y", normals(500, 1).iter().map(|&x| x > 0.0).collect::<Vec<_>>());
    check(model, &data, "logits", &[1e17, 0.0, 1.0, -1.0, 2.0].repeat(3));
}

#[test]
fn a_markov_chain_carries_weights_until_they_underflow() {
    let model = |m: &Trace| {
        let states = m.dim("states", 8);
        let rows = m.plate("rows", ..);
        let next = states.alias("next");
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let moves =
            m.param("moves", (states, next), (states.positions() - 0.7 * next.positions()).sin());
        let z = time
            .scan(states.index(0), |z| time.sample("z", Categorical::logits(moves.at(z), next)));
        let locs = m.param("locs", states, 3.0 * states.positions());
        time.observe("y", Normal::new(locs.at(z), 1.0), m.input("y", (rows, time)));
    };
    let y: Vec<f64> = normals(20 * 9, 2).iter().map(|x| 10.0 + 8.0 * x).collect();
    let data =
        Data::new().with("y", y).with("lengths", (0..20).map(|row| row % 10).collect::<Vec<_>>());
    let sticky: Vec<f64> = (0..64).map(|at| if at % 9 == 0 { 0.0 } else { -2000.0 }).collect();
    check(model, &data, "moves", &sticky);
}
