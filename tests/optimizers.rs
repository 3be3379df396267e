//! What surrounds an update: momentum, clipping, schedules, exceptions, the KL weight and stopping.

mod common;

use common::{assert_close, loss_and_gradients};
use sumout::prelude::*;
use sumout::{BufferRole, ErrorKind};

/// A loss whose gradients are always 3, 4 and 12.
fn slopes() -> Svi<impl Fn(&Trace), ()> {
    let model = |m: &Trace| {
        m.factor(
            "loss",
            -(3.0 * m.param("net.a", (), 0.0)
                + 4.0 * m.param("net.b", (), 0.0)
                + 12.0 * m.param("network", (), 0.0)),
        )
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
    assert_eq!(
        (fit.step().unwrap_err().kind(), fit.value("net.a").unwrap()[0]),
        (ErrorKind::InvalidSetting, 0.0)
    );
}

#[test]
fn clipping_bounds_the_norm_of_what_moves() {
    assert_close(&after(1, slopes().clip_norm(6.5)), &[1.5, 2.0, 6.0], 1e-15);
    assert_eq!(after(1, slopes().clip_norm(14.0)), [3.0, 4.0, 12.0]);
    assert_close(&after(1, slopes().clip_norm(1.0).freeze("network")), &[0.6, 0.8, 0.0], 1e-15);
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
    m.observe("y", Normal::new(m.sample("mean", Normal::new(0.0, 1.0)), 1.0), 3.0);
}

#[test]
fn the_kl_weight_scales_the_prior_and_the_guide_but_not_the_data() {
    let mut fit = Svi::new(shrinking, AutoNormal::new())
        .precision(Precision::F64)
        .build(&Data::new())
        .unwrap();
    let [none, half, whole] = [0.0, 0.5, 1.0]
        .map(|weight| fit.set_kl_weight(weight).map(|()| loss_and_gradients(&mut fit)).unwrap());
    // The likelihood alone is half the square of its slope, plus a constant.
    assert_close(&none[..1], &[0.5 * (std::f64::consts::TAU.ln() + none[1].powi(2))], 1e-12);
    assert_close(
        &half,
        &none.iter().zip(&whole).map(|(a, b)| (a + b) / 2.0).collect::<Vec<_>>(),
        1e-12,
    );
    assert!(none[0] != whole[0]);
}

#[test]
fn a_run_stops_once_the_loss_stops_falling() {
    let mut fit = Svi::new(shrinking, AutoDelta::new()).build(&Data::new()).unwrap();
    assert!(!fit.run_to_convergence(10, 1e-6, 25).unwrap() && fit.steps() == 25);
    assert!(fit.run_to_convergence(50, 1e-6, 100_000).unwrap() && fit.steps() < 5000);
    assert_close(&fit.value("mean").unwrap(), &[1.5], 1e-3);
}
