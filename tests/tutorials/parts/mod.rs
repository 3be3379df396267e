//! The parts of the API that the tutorials called for, each against an answer found without it.

mod assembling;
mod imputing;
mod sizes;
mod submodels;

use approx::assert_relative_eq;
use sumout::Error;
use sumout::prelude::*;

#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for (found, expected) in found.iter().zip(expected) {
        if !(found.is_nan() && expected.is_nan()) {
            assert_relative_eq!(found, expected, epsilon = 1e-10, max_relative = 1e-10);
        }
    }
}

/// A fit in f64, with a point for each continuous latent.
fn build(model: impl Fn(&Trace), data: &Data) -> sumout::Result<Fit> {
    Svi::new(model, AutoDelta::new()).precision(Precision::F64).build(data)
}

#[track_caller]
fn assert_refused(model: impl Fn(&Trace), data: &Data, words: &str) -> Error {
    let error = build(model, data).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert!(error.location().unwrap().file().starts_with("tests"), "{error}");
    error
}
