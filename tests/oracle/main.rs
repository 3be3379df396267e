//! The reference values in this folder, or in `ORACLE_DIR`, through the public API.

#[path = "../common/mod.rs"]
mod common;
mod criticism;
mod distributions;
mod enumeration;
mod tails;
mod training;

use std::path::PathBuf;

use approx::relative_eq;
use common::numbers;
use serde_json::Value as Json;

fn load(file: &str) -> Json {
    let folder = std::env::var_os("ORACLE_DIR")
        .map_or(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/oracle"), PathBuf::from);
    serde_json::from_str(&std::fs::read_to_string(folder.join(file)).unwrap()).unwrap()
}

fn number(json: &Json) -> f64 {
    numbers(json)[0]
}

fn list(json: &Json) -> &[Json] {
    json.as_array().unwrap()
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

/// Gathers every mismatch, so that one run shows them all.
#[derive(Default)]
struct Findings {
    comparisons: usize,
    mismatches: Vec<String>,
}

impl Findings {
    fn expect(&mut self, holds: bool, complaint: impl FnOnce() -> String) {
        self.comparisons += 1;
        if !holds {
            self.mismatches.push(complaint());
        }
    }

    /// Each number must be within `tolerance` × max(1, |expected|). Where the oracle has NaN or an
    /// infinity, so must we.
    fn compare(&mut self, what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
        // `relative_eq` scales by the larger of the two, which this undoes.
        let max_relative = tolerance / (1.0 + tolerance);
        let matches = |(&actual, &expected): (&f64, &f64)| {
            if expected.is_nan() {
                actual.is_nan()
            } else {
                relative_eq!(actual, expected, epsilon = tolerance, max_relative = max_relative)
            }
        };
        let same = actual.len() == expected.len() && actual.iter().zip(expected).all(matches);
        self.expect(same, || format!("{what}: {actual:?}, not {expected:?}"));
    }

    fn finish(self) {
        assert!(self.comparisons > 0);
        assert!(
            self.mismatches.is_empty(),
            "{} of {} differ:\n{}",
            self.mismatches.len(),
            self.comparisons,
            self.mismatches.join("\n")
        );
    }
}
