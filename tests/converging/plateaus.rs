//! `run_to_convergence` says true only of a fit that has converged.

use sumout::prelude::*;

use crate::common::normals;

fn far_from_zero(m: &Trace) {
    let rows = m.plate("rows", ..);
    let a = m.sample("a", Normal::new(0.0, 1000.0));
    let b = m.sample("b", Normal::new(0.0, 1000.0));
    let sigma = m.sample("sigma", HalfNormal::new(100.0));
    rows.observe("y", Normal::new(a + b * m.input("x", rows), sigma), m.input("y", rows));
}

fn data() -> Data<'static> {
    let x = normals(50, 0);
    let y = x.iter().zip(normals(50, 1)).map(|(x, e)| 500.0 + 100.0 * x + 15.0 * e);
    Data::new().with("y", y.collect::<Vec<_>>()).with("x", x)
}

#[test]
fn c1_a_slow_drift_is_no_plateau() {
    let svi = Svi::new(far_from_zero, AutoNormal::new());
    let best = svi.fit(&data()).unwrap().value("a").unwrap()[0];
    assert!((best - 500.0).abs() < 6.0);
    for most_steps in [20_000, 100_000] {
        let mut fit = svi.build(&data()).unwrap();
        let has_converged = fit.run_to_convergence(500, 0.01, most_steps).unwrap();
        assert_eq!(has_converged, (fit.value("a").unwrap()[0] - best).abs() < 2.0);
    }
    let svi = svi.optimizer_for("a.loc", Adam::new(0.3)).optimizer_for("b.loc", Adam::new(0.3));
    let mut fit = svi.build(&data()).unwrap();
    assert!(fit.run_to_convergence(500, 0.01, 100_000).unwrap());
    assert!((fit.value("a").unwrap()[0] - best).abs() < 2.0);
}

#[test]
fn c1_nor_with_a_loss_that_has_no_curvature_to_measure() {
    let svi = Svi::new(far_from_zero, AutoNormal::new()).importance_weighted(2);
    assert!(!svi.build(&data()).unwrap().run_to_convergence(500, 0.01, 20_000).unwrap());
}

#[test]
fn c2_a_rising_loss_has_not_converged() {
    let bowl = |m: &Trace| m.factor("bowl", -m.param("x", (), 1.0).square());
    // With decay there is no optimum to measure against, so the losses alone must tell.
    for decay in [0.0, 1e-6] {
        let svi = Svi::new(bowl, ()).optimizer(Sgd::new(1.001).weight_decay(decay));
        assert!(!svi.build(&Data::new()).unwrap().run_to_convergence(500, 0.01, 5000).unwrap());
    }
}

#[test]
fn a_rate_that_has_decayed_too_soon_has_not_either() {
    let model = |m: &Trace| _ = m.plate("rows", 1000).sample("x", Normal::new(30.0, 1.0));
    let svi =
        |steps| Svi::new(model, AutoNormal::new()).optimizer(Adam::new(0.3).decay_to(0.003, steps));
    let converges = |steps| svi(steps).build(&Data::new())?.run_to_convergence(100, 0.01, 5000);
    assert!(!converges(100).unwrap());
    assert!(converges(3000).unwrap());
}
