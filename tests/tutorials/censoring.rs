//! Readings that stick at an instrument's limits, as in NumPyro's `censoring`.

use rand::RngExt;
use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, laplace};

fn amounts(m: &Trace) {
    let rows = m.plate("rows", ..);
    let [shape, rate] = ["shape", "rate"].map(|name| m.sample(name, Exponential::new(0.5)));
    rows.observe("y", Gamma::new(shape, rate).clamped(1.0, 4.5), m.input("y", rows));
}

#[test]
fn a_gamma_is_recovered_from_between_its_limits() -> Result<()> {
    let random = &mut Random::new(21);
    let gamma = rand_distr::Gamma::new(3.0, 1.0).unwrap();
    let y: Vec<f64> = (0..800).map(|_| f64::clamp(random.0.sample(gamma), 1.0, 4.5)).collect();
    let draws = laplace(amounts, &Data::new().with("y", y))?;
    assert_recovers(&draws, "shape", &[3.0], 0.22)?;
    assert_recovers(&draws, "rate", &[1.0], 0.08)
}

fn counts(m: &Trace) {
    let rows = m.plate("rows", ..);
    let rate = m.sample("rate", Exponential::new(0.5));
    rows.observe("y", Poisson::new(rate).clamped(1.0, 4.0), m.input("y", rows));
}

#[test]
fn a_count_at_a_limit_includes_that_limit() -> Result<()> {
    let random = &mut Random::new(22);
    let poisson = rand_distr::Poisson::new(3.5).unwrap();
    let y: Vec<f64> = (0..800).map(|_| f64::clamp(random.0.sample(poisson), 1.0, 4.0)).collect();
    assert_recovers(&laplace(counts, &Data::new().with("y", y))?, "rate", &[3.5], 0.09)
}
