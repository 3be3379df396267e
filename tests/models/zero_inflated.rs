//! A zero-inflated Poisson regression with an intercept for each lake, under a low-rank guide.

use crate::{BOUND, assert_recovers, cell, normal, poisson};
use approx::assert_abs_diff_eq;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumout::prelude::*;

const LAKES: [&str; 6] = ["Erie", "Huron", "Como", "Garda", "Ness", "Tahoe"];
const LEVELS: [f64; 6] = [0.4, 1.6, 1.0, 0.7, 1.3, 1.1];
const SLOPE: f64 = 0.5;
const GATE: f64 = 0.3;

fn model(m: &Trace) {
    let lakes = m.plate("lakes", ..);
    let trips = m.plate("trips", ..);
    let mean = m.sample("mean", Normal::new(0.0, 2.0));
    let spread = m.sample("spread", HalfNormal::new(1.0));
    let level = lakes.sample("level", Normal::new(mean, spread));
    let slope = m.sample("slope", Normal::new(0.0, 1.0));
    let gate = m.sample("gate", Beta::new(1.0, 1.0));
    let rate = (level.at(m.indices("lake", trips, lakes)) + slope * m.input("effort", trips)).exp();
    let counted = trips.mask(m.present("fish", trips));
    counted.observe("fish", ZeroInflatedPoisson::new(rate, gate), m.input("fish", trips));
}

fn simulate() -> String {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut text = String::from("lake,effort,fish\n");
    for (lake, level) in LAKES.iter().zip(LEVELS).cycle().take(900) {
        let effort = normal(rng);
        let rate = (level + SLOPE * effort).exp();
        let fish = if rng.random_bool(GATE) { 0.0 } else { poisson(rng, rate) };
        text += &format!("{lake},{effort},{}\n", cell(rng, fish, 0.05));
    }
    text
}

#[test]
fn a_low_rank_guide_recovers_the_regression() -> sumout::Result<()> {
    let csv = Csv::new().labels(["lake"]).numbers(["effort", "fish"]);
    let table = csv.read_from(simulate().as_bytes())?;
    let adam = Adam::new(0.05).decay_to(0.002, 2000);
    let mut fit = Svi::new(model, AutoLowRank::new(2)).optimizer(adam).build(&table.data())?;
    fit.run(2000)?;

    // Each bound is about twice Fisher's error: 1 / √fish for a coefficient, with
    // 170 fish from the poorest lake and 2,000 in all, and √(0.21 / 850) for the gate.
    let draws = fit.posterior().with_draws(500).keep(&Keep::in_memory())?;
    assert_recovers(&draws, "level", &LEVELS, 0.16)?;
    assert_recovers(&draws, "slope", &[SLOPE], 0.045)?;
    assert_recovers(&draws, "gate", &[GATE], 0.035)?;

    // A new trip names its lake by label, and needs no catch.
    let trip = Data::new().with("lake", Column::of_labels(["Huron"])).with("effort", [0.0]);
    let catches = fit.posterior_on(&trip)?.with_draws(1000).predictive("fish")?;
    // The error joins that of 1,000 draws of deviation 2.9 with 5% for the parameters.
    let expected = (1.0 - GATE) * LEVELS[1].exp();
    let error = (2.9 / 1000f64.sqrt()).hypot(0.05 * expected);
    assert_abs_diff_eq!(catches.iter().sum::<f64>() / 1000.0, expected, epsilon = BOUND * error);
    Ok(())
}
