//! What surrounds an update: momentum, clipping, schedules, exceptions, the KL weight and stopping.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::loss_and_gradients;
use sumout::prelude::*;
use sumout::{BufferRole, ErrorKind};

/// A loss whose gradients are always 3, 4 and 12.
fn slopes() -> Svi<impl Fn(&Trace), ()> {
    let model = |m: &Trace| {
        let a = m.param("net.a", (), 0.0);
        let b = m.param("net.b", (), 0.0);
        let c = m.param("network", (), 0.0);
        m.factor("loss", -(3.0 * a + 4.0 * b + 12.0 * c));
    };
    Svi::new(model, ()).precision(Precision::F64).optimizer(Sgd::new(1.0))
}

fn after(steps: u64, svi: Svi<impl Fn(&Trace), ()>) -> [f64; 3] {
    let mut fit = svi.build(&Data::new()).unwrap();
    fit.run(steps).unwrap();
    ["net.a", "net.b", "network"].map(|name| -fit.value(name).unwrap()[0])
}

#[test]
fn momentum_and_schedules_scale_each_step() {
    assert_eq!(
        after(3, slopes().optimizer(Sgd::new(1.0).momentum(0.5)))[0],
        3.0 * (1.0 + 1.5 + 1.75)
    );
    assert_eq!(
        after(3, slopes().optimizer(Sgd::new(2.0).schedule(|step| step as f64)))[0],
        3.0 * 2.0 * (0.0 + 1.0 + 2.0)
    );
    let mut fit =
        slopes().optimizer(Sgd::new(1.0).schedule(|_| f64::NAN)).build(&Data::new()).unwrap();
    assert_eq!(fit.step().unwrap_err().kind(), ErrorKind::InvalidSetting);
    assert_eq!(fit.value("net.a").unwrap()[0], 0.0);
}

#[test]
fn clipping_bounds_the_norm_of_what_moves() {
    assert_relative_eq!(
        after(1, slopes().clip_norm(6.5))[..],
        [1.5, 2.0, 6.0][..],
        epsilon = 1e-15,
        max_relative = 9e-16
    );
    assert_eq!(after(1, slopes().clip_norm(14.0)), [3.0, 4.0, 12.0]);
    assert_abs_diff_eq!(
        after(1, slopes().clip_norm(1.0).freeze("network"))[..],
        [0.6, 0.8, 0.0][..],
        epsilon = 1e-15
    );
}

#[test]
fn the_last_exception_that_covers_a_parameter_holds() {
    assert_eq!(
        after(1, slopes().freeze("net").optimizer_for("net.b", Sgd::new(0.5))),
        [0.0, 2.0, 12.0]
    );
    assert_eq!(
        after(
            1,
            slopes()
                .optimizer_for("net", Sgd::new(2.0))
                .freeze("net.b")
                .optimizer_for("network", Sgd::new(3.0))
        ),
        [6.0, 0.0, 36.0]
    );
    assert_eq!(
        slopes().freeze("ne").build(&Data::new()).unwrap_err().kind(),
        ErrorKind::UnknownName
    );
    let report =
        slopes().optimizer(Adam::new(0.1)).freeze("net").build(&Data::new()).unwrap().memory();
    assert!(
        report
            .buffers
            .iter()
            .all(|buffer| buffer.role != BufferRole::Optimiser || !buffer.site.starts_with("net."))
    );
}

fn shrinking(m: &Trace) {
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    m.observe("y", Normal::new(mean, 1.0), 3.0);
}

#[test]
fn the_kl_weight_scales_the_prior_and_the_guide_but_not_the_data() {
    let mut fit = Svi::new(shrinking, AutoNormal::new())
        .precision(Precision::F64)
        .build(&Data::new())
        .unwrap();
    let [none, half, whole] = [0.0, 0.5, 1.0].map(|weight| {
        fit.set_kl_weight(weight).unwrap();
        loss_and_gradients(&mut fit)
    });
    // The likelihood alone is half the square of its slope, plus a constant.
    let likelihood = 0.5 * (std::f64::consts::TAU.ln() + none[1].powi(2));
    assert_relative_eq!(none[0], likelihood, epsilon = 1e-12, max_relative = 9e-13);
    let midway: Vec<f64> = none.iter().zip(&whole).map(|(a, b)| (a + b) / 2.0).collect();
    assert_relative_eq!(half[..], midway[..], epsilon = 1e-12, max_relative = 9e-13);
    assert!(none[0] != whole[0]);
}

#[test]
fn a_run_stops_once_the_loss_stops_falling() {
    let mut fit = Svi::new(shrinking, AutoDelta::new()).build(&Data::new()).unwrap();
    assert!(!fit.run_to_convergence(10, 1e-6, 25).unwrap());
    assert_eq!(fit.steps(), 25);
    assert!(fit.run_to_convergence(50, 1e-6, 100_000).unwrap());
    assert!(fit.steps() < 5000);
    assert_relative_eq!(
        fit.value("mean").unwrap()[..],
        [1.5][..],
        epsilon = 1e-3,
        max_relative = 9e-4
    );
}
