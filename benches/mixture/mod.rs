//! The mixture of the README, for the benchmarks of many rows.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;

/// With a `batch`, it takes so many of the points at each step.
pub fn model(m: &Trace, batch: Option<usize>) {
    let components = m.plate("components", 2);
    let all = m.plate("points", ..);
    let points = batch.map_or(all, |rows| all.subsample("batch", rows));
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
    let locs = components.sample("locs", Normal::new(0.0, 10.0));
    let z = points.sample("z", Categorical::new(weights, components));
    points.observe("x", Normal::new(locs.at(z), scale), m.input("x", all).at(points));
}

pub fn svi(batch: Option<usize>) -> Svi<impl Fn(&Trace), AutoDelta> {
    let guide = AutoDelta::new().start_at("locs", [3.0, 8.0]).start_at("scale", 3.0);
    Svi::new(move |m: &Trace| model(m, batch), guide).optimizer(Adam::new(0.1).betas(0.8, 0.99))
}

/// These `rows` of points, 40% from N(0.5, 0.8) and 60% from N(11, 0.8).
pub fn points(rows: Range<usize>) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(rows.start as u64);
    let point = |row: usize| {
        let noise: f32 = rng.sample(rand_distr::StandardNormal);
        0.8 * noise + if row % 5 < 2 { 0.5 } else { 11.0 }
    };
    rows.map(point).collect()
}
