//! Yearly counts whose rate changes once, in a year that is summed out.

use crate::{assert_recovers, cell, poisson};
use rand::{SeedableRng, rngs::StdRng};
use sumout::{Draws, Table, prelude::*};

const CHANGE: usize = 40;
const RATES: [f64; 2] = [4.0, 1.0];

fn model(m: &Trace) {
    let years = m.plate("years", ..);
    let candidates = years.alias("candidates");
    let change = m.sample("change", Categorical::new(1.0, candidates));
    let early = m.sample("early", Exponential::new(0.3));
    let late = m.sample("late", Exponential::new(0.3));
    let rate = years.dim().positions().lt(change).select(early, late);
    let recorded = years.mask(m.present("count", years));
    recorded.observe("count", Poisson::new(rate), m.input("count", years));
}

fn simulate() -> sumout::Result<Table> {
    let rng = &mut StdRng::seed_from_u64(4);
    let mut text = String::from("year,count\n");
    for at in 0..100 {
        let count = poisson(rng, RATES[usize::from(at >= CHANGE)]);
        text += &format!("{},{}\n", 1900 + at, cell(rng, count, 0.05));
    }
    Csv::new().numbers(["count"]).read_from(text.as_bytes())
}

fn check(draws: &Draws, data: &Data) -> sumout::Result<()> {
    // The bounds are 1.5 times √(rate / years).
    assert_recovers(draws, "early", &RATES[..1], 0.5)?;
    assert_recovers(draws, "late", &RATES[1..], 0.2)?;

    // A year 15 or more away beats the true one with a chance near exp(-15 (√4 - √1)² / 2),
    // which is 0.06%.
    let chances = draws.posterior(model, data)?.marginals("change")?;
    let near: f64 = chances[CHANGE - 15..=CHANGE + 15].iter().sum();
    assert!(near > 0.95, "only {near} of the posterior is near the change");
    Ok(())
}

#[test]
fn a_mean_field_guide_finds_the_change() -> sumout::Result<()> {
    let table = simulate()?;
    // Equal rates favour no year, so the fit cannot start in a mode at either end.
    let guide = AutoNormal::new().start_at("early", 2.0).start_at("late", 2.0);
    let adam = Adam::new(0.05).decay_to(0.005, 1000);
    let mut fit = Svi::new(model, guide).optimizer(adam).build(&table.data())?;
    fit.run(1000)?;
    check(&fit.posterior().with_draws(300).keep(&Keep::in_memory())?, &table.data())
}

#[cfg(feature = "nuts")]
#[test]
fn nuts_finds_the_change() -> sumout::Result<()> {
    let table = simulate()?;
    check(&Nuts::new(model).chains(2).tune(200).draws(200).run(&table.data())?, &table.data())
}
