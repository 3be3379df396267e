//! Small inputs on which enumeration and masks have gone wrong in other libraries.

mod common;

use std::process::Command;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::{gmm, loss_and_gradients, two_clusters};
use sumout::prelude::*;
use sumout::{ErrorKind, Expression, log_einsum};

/// z ~ Cat(½, ½); y ~ N((0, 3)[z], 1), with a weight for each row.
fn weighted_mixture(m: &Trace) {
    let kinds = m.dim("kinds", 2);
    let rows = m.plate("rows", ..);
    let weighted = rows.scale(m.input("weight", rows));
    let z = weighted.sample("z", Categorical::new(0.5, kinds));
    let locs = m.param("locs", kinds, 3.0 * kinds.positions());
    weighted.observe("y", Normal::new(locs.at(z), 1.0), m.input("y", rows));
}

fn weighted(y: &[f64], weight: &[f64]) -> Vec<f64> {
    let data = Data::new().with("y", y).with("weight", weight);
    loss_and_gradients(
        &mut Svi::new(weighted_mixture, ()).precision(Precision::F64).build(&data).unwrap(),
    )
}

#[test]
fn e1_a_scale_applies_outside_the_sum() {
    assert_relative_eq!(
        weighted(&[0.0], &[10.0])[..1],
        [16.010_379_7][..],
        epsilon = 1e-8,
        max_relative = 9e-9
    );
}

#[test]
fn e2_a_weight_of_two_is_a_repeated_row() {
    let doubled = weighted(&[0.4, 2.0, 7.0], &[2.0, 1.0, 0.0]);
    let repeated = weighted(&[0.4, 0.4, 2.0], &[1.0; 3]);
    assert_relative_eq!(doubled[..], repeated[..], epsilon = 1e-14, max_relative = 9e-15);
}

#[test]
fn e3_a_sum_over_a_plate_of_enumerated_sites_is_refused() {
    let model = |m: &Trace| {
        let coins = m.plate("coins", 3);
        let x = coins.sample("x", Bernoulli::new(0.5));
        m.observe("y", Normal::new(x.sum(coins), 1.0), 2.0);
    };
    let error = Svi::new(model, ()).build(&Data::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DependenceLeavesPlate);
    assert!(
        ["`x`", "`y`", "`coins`"].iter().all(|name| error.to_string().contains(name)),
        "{error}"
    );
}

#[test]
fn e4_a_second_dimension_of_the_same_size_is_refused() {
    let model = |m: &Trace| {
        let people = m.plate("people", 100);
        let answers = m.dim("answers", 100);
        people.observe(
            "y",
            Bernoulli::logits(m.param("logits", people, 0.0)),
            m.input("y", answers),
        );
    };
    let error = Svi::new(model, ()).build(&Data::new().with("y", [1.0; 100])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DimensionMismatch);
    assert!(
        ["`y`", "`people`", "`answers`"].iter().all(|name| error.to_string().contains(name)),
        "{error}"
    );
}

#[test]
fn e5_nan_beneath_a_mask_reaches_nothing() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mu = m.sample("mu", Normal::new(0.0, 1.0));
        let y = m.input("y", rows);
        rows.mask(!y.is_nan()).observe("y", Normal::new(mu, 1.0), y);
    };
    let svi = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.05));
    let mut fit = svi.build(&Data::new().with("y", [f64::NAN, -1.0])).unwrap();
    fit.set("mu", 0.0).unwrap();
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[..],
        [2.337_877_1, 1.0][..],
        epsilon = 1e-6,
        max_relative = 9e-7
    );
    fit.run(500).unwrap();
    assert_abs_diff_eq!(fit.value("mu").unwrap()[..], [-0.5][..], epsilon = 1e-5);
}

#[test]
fn e6_a_value_that_the_guide_rules_out_adds_nothing() {
    let model = |m: &Trace| {
        let kinds = m.dim("kinds", 3);
        let z = m.sample("z", Categorical::new(m.constant(kinds, [0.0, 0.5, 0.5]), kinds));
        m.observe("y", Normal::new(z, 1.0), 1.5);
    };
    let guide = |g: &Trace| {
        let kinds = g.dim("kinds", 3);
        let start = g.constant(kinds, [0.0, 0.5, 0.5]);
        let q = g.param_in("q", kinds, start, Constraint::simplex(kinds));
        g.sample("z", Categorical::new(q, kinds));
    };
    // The guide is the posterior, so the loss is the negative log evidence and has no slope.
    let expected = [0.125 + 0.5 * std::f64::consts::TAU.ln(), 0.0, 0.0, 0.0];
    let mut fit = Svi::new(model, guide).build(&Data::new()).unwrap();
    assert_abs_diff_eq!(loss_and_gradients(&mut fit)[..], expected[..], epsilon = 1e-6);
}

#[test]
fn e7_a_weight_of_zero_leaves_gradients_finite() {
    let model = |m: &Trace| {
        let kinds = m.dim("kinds", 3);
        let weights = m.param_in(
            "weights",
            kinds,
            m.constant(kinds, [0.0, 0.5, 0.5]),
            Constraint::simplex(kinds),
        );
        let z = m.sample("z", Categorical::new(weights, kinds));
        m.observe("x", Normal::new(m.param("locs", kinds, kinds.positions()).at(z), 1.0), 0.3);
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    let results = loss_and_gradients(&mut fit);
    assert_relative_eq!(results[..1], [1.593_803_2][..], epsilon = 1e-6, max_relative = 9e-7);
    assert!(results.iter().all(|x| x.is_finite()));
    fit.run(10).unwrap();
    assert_eq!(fit.value("weights").unwrap()[0], 0.0);
}

#[test]
fn e8_conflicting_factors_keep_their_gradient() {
    let einsum = Expression::new(|m| {
        let values = m.dim("values", 2);
        log_einsum(&[m.input("a", values), m.input("b", values)], ())
    });
    let result =
        einsum.evaluate(&Data::new().with("a", [0.0, -200.0]).with("b", [-200.0, 0.0])).unwrap();
    assert_relative_eq!(result.value()[..], [-199.306_852_8][..], max_relative = 9e-8);
    assert_abs_diff_eq!(result.gradient("a").unwrap()[..], [0.5, 0.5][..], epsilon = 1e-7);
}

/// The bits of the losses and the parameters of a random guide's fit.
fn fingerprint(points: usize, threads: usize, mut between_steps: impl FnMut()) -> Vec<u64> {
    let svi = Svi::new(gmm, AutoNormal::new()).seed(5).threads(threads);
    let mut fit = svi.build(&Data::new().with("x", two_clusters(points))).unwrap();
    let mut numbers = Vec::new();
    for _ in 0..30 {
        between_steps();
        numbers.push(fit.step().unwrap());
    }
    numbers.extend(fit.value("locs.loc").unwrap().iter());
    numbers.into_iter().map(f64::to_bits).collect()
}

#[test]
fn e9_fits_with_the_same_names_do_not_affect_each_other() {
    let alone = [100, 333].map(|points| fingerprint(points, 1, || ()));
    let mut other =
        Svi::new(gmm, AutoDelta::new()).build(&Data::new().with("x", two_clusters(7))).unwrap();
    assert_eq!(fingerprint(100, 1, || _ = other.step().unwrap()), alone[0]);
    let threads =
        [100, 333].map(|points| std::thread::spawn(move || fingerprint(points, 1, || ())));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), alone);
    std::thread::spawn(move || other.step().unwrap()).join().unwrap();
}

#[test]
fn e10_one_seed_gives_the_same_bits_in_any_process_on_any_threads() {
    let bits = format!("{:?}", fingerprint(50_001, 1, || ()));
    if std::env::var_os("SUMOUT_TEST_CHILD").is_some() {
        return println!("{bits}");
    }
    for threads in [2, 3, 8] {
        assert_eq!(format!("{:?}", fingerprint(50_001, threads, || ())), bits);
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["e10", "--nocapture"])
        .env("SUMOUT_TEST_CHILD", "1")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains(&bits));
}

#[test]
fn the_five_point_mixture_reaches_its_known_optimum() {
    let adam = Adam::new(0.1).betas(0.8, 0.99).decay_to(1e-4, 3000);
    let mut fit = Svi::new(gmm, AutoDelta::new())
        .optimizer(adam)
        .build(&Data::new().with("x", [0, 1, 10, 11, 12]))
        .unwrap();
    fit.set("locs", [1.0, 10.0]).unwrap();
    fit.run(3000).unwrap();
    let estimates =
        ["weights", "locs", "scale"].map(|name| fit.value(name).unwrap().into_vec()).concat();
    let expected = [0.375, 0.625, 0.4989, 10.9845, 0.6514];
    assert_abs_diff_eq!(estimates[..], expected[..], epsilon = 1e-4);
}
