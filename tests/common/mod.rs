//! What several test files use.
//!
//! Numbers are compared with `approx`. Its `max_relative` is a share of the larger of the two, so
//! `epsilon = 1e-9, max_relative = 9e-10` keeps the error within 1e-9 × max(1, |expected|).

#![allow(dead_code)]

use serde_json::Value as Json;
use sumout::prelude::*;

/// The device under test: `SUMOUT_TEST_DEVICE`, or the CPU.
pub fn device() -> Device {
    std::env::var("SUMOUT_TEST_DEVICE").map_or(Device::Cpu, |name| name.parse().unwrap())
}

/// The same, but the CPU for a precision that it lacks.
pub fn device_for(precision: Precision) -> Device {
    if (device(), precision) == (Device::Wgpu, Precision::F64) { Device::Cpu } else { device() }
}

/// `text` with its lines broken at spaces, so that a snapshot of it fits the page.
pub fn wrapped(text: &str) -> String {
    let mut wrapped = String::new();
    for line in text.lines() {
        let mut width = 0;
        for word in line.split(' ') {
            if width > 0 && width + word.len() >= 80 {
                wrapped += "\n  ";
                width = 2;
            } else if width > 0 {
                wrapped += " ";
                width += 1;
            }
            wrapped += word;
            width += word.len();
        }
        wrapped += "\n";
    }
    wrapped
}

pub fn gmm(m: &Trace) {
    let components = m.plate("components", 2);
    let points = m.plate("points", ..);
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
    let locs = components.sample("locs", Normal::new(0.0, 10.0));
    let z = points.sample("z", Categorical::new(weights, components));
    points.observe("x", Normal::new(locs.at(z), scale), m.input("x", points));
}

/// 40% of the points from N(0.5, 0.8) and 60% from N(11, 0.8).
pub fn two_clusters(points: usize) -> Vec<f64> {
    normals(points, 0)
        .iter()
        .enumerate()
        .map(|(at, noise)| if at % 5 < 2 { 0.5 } else { 11.0 } + 0.8 * noise)
        .collect()
}

pub fn normals(count: usize, seed: u64) -> Vec<f64> {
    use rand::{RngExt, SeedableRng};
    rand::rngs::StdRng::seed_from_u64(seed)
        .sample_iter(rand_distr::StandardNormal)
        .take(count)
        .collect()
}

/// The loss, then every gradient.
pub fn loss_and_gradients(fit: &mut Fit) -> Vec<f64> {
    value_and_gradients(&fit.loss_and_gradients().unwrap())
}

pub fn value_and_gradients(evaluation: &sumout::Evaluation) -> Vec<f64> {
    let mut numbers = evaluation.value().to_vec();
    for (_, gradient) in evaluation.gradients() {
        numbers.extend_from_slice(gradient);
    }
    numbers
}

/// Every number in `json`, in order. Null is NaN.
pub fn numbers(json: &Json) -> Vec<f64> {
    match json {
        Json::Array(items) => items.iter().flat_map(numbers).collect(),
        Json::Number(number) => vec![number.as_f64().unwrap()],
        Json::String(word) => vec![word.parse().unwrap()],
        Json::Bool(flag) => vec![f64::from(*flag)],
        Json::Null => vec![f64::NAN],
        Json::Object(_) => panic!("{json} is no number"),
    }
}

/// `x` over (batch, time, 13 channels) and its `lengths`, the first of them `steps`.
pub fn ragged(rows: usize, steps: usize, padding: f64) -> Data<'static> {
    let lengths: Vec<usize> = (0..rows).map(|row| steps - row * 7 % (steps + 1)).collect();
    let mut x = normals(rows * steps * 13, 4);
    for (row, length) in x.chunks_mut(steps * 13).zip(&lengths) {
        row[length * 13..].fill(padding);
    }
    Data::new().with("x", x).with("lengths", lengths)
}

/// The steps for which a shortcut is dropped the first time.
pub const FIRST_WAIT: u64 = 1024;

/// The metadata of a checkpoint of `fit`.
pub fn saved_facts(fit: &Fit) -> std::collections::HashMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.safetensors");
    fit.save(&path).unwrap();
    let bytes: Vec<u8> = std::fs::read(path).unwrap();
    let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    header.metadata().clone().unwrap()
}
