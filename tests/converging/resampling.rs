//! Draws that importance resampling has corrected.

use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind};

/// Given y = 3, the mean is N(1.5, 1/2).
fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
}

fn with_guide(centre: f64, sd: f64) -> Fit {
    let guide = |g: &Trace| _ = g.sample("mean", Normal::new(centre, sd));
    Svi::new(model, guide).exact_kl().build(&Data::new().with("y", [3.0])).unwrap()
}

#[test]
fn summaries_and_predictions_follow_the_weights() {
    let mut fit = with_guide(0.5, 1.5);
    let mut posterior = fit.posterior().with_draws(2000).resampled(40_000).unwrap();
    assert_eq!(posterior.warnings(), []);
    let row = &posterior.summary().unwrap().rows[0];
    assert!((row.mean - 1.5).abs() < 0.05 && (row.sd - 0.707).abs() < 0.04, "{row:?}");
    assert_eq!(posterior.elbo().unwrap_err().kind(), ErrorKind::InvalidValue);
    let mut prediction = posterior.predict("rows", &Data::new().size("rows", 1)).unwrap();
    assert!((prediction.predictive("y").unwrap().mean()[0] - 1.5).abs() < 0.09);
    assert_eq!(prediction.resampled(100).unwrap_err().kind(), ErrorKind::InvalidValue);
}

#[test]
fn a_guide_that_is_too_far_off_gets_a_warning() {
    let mut fit = with_guide(-2.0, 0.2);
    let posterior = fit.posterior().resampled(4000).unwrap();
    assert_eq!(posterior.warnings()[0].kind(), WarningKind::Approximation);
    assert_eq!(fit.posterior().resampled(0).unwrap_err().kind(), ErrorKind::InvalidSetting);
}

#[test]
fn a_low_rank_guide_has_the_right_weights() {
    let model = |m: &Trace| _ = m.plate("rows", 2).sample("x", Normal::new(0.0, 1.0));
    let guide = AutoLowRank::new(1).start_at("x", 0.3).start_scale(1.2);
    let mut fit = Svi::new(model, guide).build(&Data::new()).unwrap();
    fit.set("x.factor", [1.0, 0.5]).unwrap();
    let summary = fit.posterior().with_draws(4000).resampled(40_000).unwrap().summary().unwrap();
    for row in &summary.rows {
        assert!(row.mean.abs() < 0.06 && (row.sd - 1.0).abs() < 0.04, "{row:?}");
    }
}

#[test]
fn a_spread_that_the_weights_widen_greatly_gets_a_warning() {
    // The weights are mild, but the value is so steep that its spread lies in their tail.
    let model = |m: &Trace| {
        let x = m.sample("x", Normal::new(0.0, 1.0));
        m.deterministic("steep", (3.0 * x).exp());
    };
    let guide = |g: &Trace| _ = g.sample("x", Normal::new(0.0, 0.85));
    let mut fit = Svi::new(model, guide).build(&Data::new()).unwrap();
    let warnings = fit.posterior().resampled(20_000).unwrap().warnings().to_vec();
    assert!(warnings[0].to_string().contains("make `steep`"), "{warnings:?}");
}
