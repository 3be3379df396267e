//! A regression in which most weights are 0, as in NumPyro's `horseshoe_regression`.

use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let features = m.plate("features", ..);
    let global = m.sample("global", HalfCauchy::new(1.0));
    let local = features.sample("local", HalfCauchy::new(1.0));
    let weights = features.sample_non_centered("weights", Normal::new(0.0, global * local));
    let noise = 1.0 / m.sample("precision", Gamma::new(3.0, 1.0)).sqrt();
    let mean = m.input("x", (rows, features)).dot(weights, features);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}

#[test]
fn it_keeps_three_weights_and_shrinks_the_rest() -> Result<()> {
    let mut weights = [0.0; 30];
    weights[..3].copy_from_slice(&[1.5, -2.0, 0.8]);
    let random = &mut Random::new(11);
    let x = random.normals(60 * 30);
    let mean = |row: &[f64]| row.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f64>();
    let y: Vec<f64> = x.chunks(30).map(|row| mean(row) + 0.5 * random.normal()).collect();
    let draws = sample(model, &Data::new().with("x", x).with("y", y))?;
    assert_recovers(&draws, "weights", &weights, 0.12)?;
    // Least squares would leave 0.5 / √29, or 0.093.
    let rest = &draws.mean("weights")?[3..];
    assert!((rest.iter().map(|weight| weight * weight).sum::<f64>() / 27.0).sqrt() < 0.045);
    Ok(())
}
