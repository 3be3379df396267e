//! Each executor against the f64 evaluator on random models. `SUMOUT_MODELS=FIRST..END` chooses the seeds.

use std::collections::BTreeMap;

use sumout::ErrorKind;
use sumout::prelude::*;

use crate::common::{agree, device};
use crate::generator::Case;

fn build(case: Case, data: &Data, device: Device, precision: Precision) -> sumout::Result<Fit> {
    let model = |m: &Trace| case.model(m);
    match case.seed % 2 {
        0 => Svi::new(model, AutoDelta::new()).device(device).precision(precision).build(data),
        _ => Svi::new(model, AutoNormal::new()).device(device).precision(precision).build(data),
    }
}

/// The loss, then every gradient.
fn evaluate(fit: &mut sumout::Result<Fit>) -> Result<Vec<f64>, ErrorKind> {
    let evaluation = fit
        .as_mut()
        .map_err(|error| error.kind())?
        .loss_and_gradients()
        .map_err(|error| error.kind())?;
    Ok(evaluation
        .value()
        .iter()
        .chain(evaluation.gradients().flat_map(|(_, gradient)| gradient.iter()))
        .copied()
        .collect())
}

/// Whether two numbers are what the extreme 1e300 makes of the last bits of a total that should be 0, such as the
/// logarithm of probabilities that add up to 1.
fn is_magnified_rounding(a: f64, b: f64) -> bool {
    (1e-6..10.0).contains(&(a.abs().max(b.abs()) / (1e300 * f64::EPSILON)))
}

/// Returns the evaluator's error, if the model has one.
fn check(case: Case, device: Device, precision: Precision) -> Option<ErrorKind> {
    let data = case.data();
    let expected = evaluate(&mut build(case, &data, Device::Reference, Precision::F64));
    let mut fit = build(case, &data, device, precision);
    let actual = evaluate(&mut fit);
    let (is_exact, tolerance) =
        if precision == Precision::F64 { (true, 1e-7) } else { (false, 2e-3) };
    let is_same = match (&actual, &expected) {
        // Extremes overflow f32 sooner, so there it must only not panic.
        _ if case.is_wild && !is_exact => true,
        (Ok(actual), Ok(expected)) if !expected.iter().all(|x| x.is_finite()) => {
            !actual.iter().all(|x| x.is_finite())
        }
        (Ok(actual), Ok(expected)) => {
            let largest = expected.iter().fold(1.0, |largest, x| x.abs().max(largest));
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, e)| {
                    agree(a / largest, e / largest, tolerance)
                        || (case.is_wild && is_magnified_rounding(*a, *e))
                })
        }
        (actual, expected) => actual == expected,
    };
    assert!(
        is_same,
        "seed {} on {device} in {precision:?} gives {actual:?}, not {expected:?}",
        case.seed
    );
    if let (Ok(fit), 0) = (&mut fit, case.seed % 7) {
        let step = fit.step().map(drop);
        let mut posterior = fit.posterior().with_draws(2);
        let answers = [
            step,
            posterior.draws("s1").map(drop),
            posterior.marginals("s1").map(drop),
            posterior.most_likely("s2").map(drop),
            posterior.predictive("s2").map(drop),
            posterior.waic("s3").map(drop),
        ];
        assert!(
            answers
                .iter()
                .filter_map(|answer| answer.as_ref().err())
                .all(|error| error.to_string().len() > 20)
        );
    }
    expected.err()
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let given = std::env::var("SUMOUT_MODELS")
        .map(|seeds| seeds.split("..").map(|end| end.parse().unwrap()).collect::<Vec<u64>>());
    given.map_or(0..usual, |ends| ends[0]..ends[1])
}

fn check_all(device: Device, usual: u64, precision: fn(u64) -> Precision) {
    let mut outcomes = BTreeMap::<String, u64>::new();
    let mut failures = Vec::new();
    for seed in seeds(usual) {
        match std::panic::catch_unwind(|| check(Case::new(seed), device, precision(seed))) {
            Ok(error) => {
                *outcomes
                    .entry(error.map_or("valid".into(), |kind| format!("{kind:?}")))
                    .or_default() += 1
            }
            Err(_) => failures.push(seed),
        }
    }
    println!("{outcomes:?}");
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    let count = outcomes.values().sum::<u64>();
    assert!(count < 100 || (outcomes["valid"] > count / 2 && outcomes.len() > 4), "{outcomes:?}");
}

fn mostly_f64(seed: u64) -> Precision {
    if seed % 3 == 2 { Precision::F32 } else { Precision::F64 }
}

#[test]
fn on_the_cpu() {
    check_all(Device::Cpu, 600, mostly_f64);
}

#[cfg(feature = "burn-ndarray")]
#[test]
fn on_burn_ndarray() {
    check_all(Device::NdArray, 150, mostly_f64);
}

#[test]
#[ignore = "needs a GPU, named by SUMOUT_TEST_DEVICE"]
fn on_a_gpu() {
    assert_ne!(device(), Device::Cpu);
    check_all(device(), 20, |_| Precision::F32);
}
