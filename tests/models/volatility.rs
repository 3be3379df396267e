//! Stochastic volatility: returns whose log variance follows a stationary autoregression.
//!
//! A normal guide over the whole path understates the persistence, so the path is either filtered
//! out or left to NUTS.

use crate::{assert_recovers, cell, normal};
use rand::{SeedableRng, rngs::StdRng};
use std::f64::consts::PI;
use sumout::{Draws, Table, prelude::*};

const LEVEL: f64 = -1.0;
const PERSISTENCE: f64 = 0.9;
const SHOCK: f64 = 0.5;

struct Process {
    level: Value,
    persistence: Value,
    shock: Value,
}

fn priors(m: &Trace) -> Process {
    let level = m.sample("level", Normal::new(0.0, 3.0));
    let persistence = m.sample("persistence", Uniform::new(0.0, 1.0));
    let shock = m.sample("shock", HalfNormal::new(1.0));
    Process { level, persistence, shock }
}

/// A Kalman filter on the log squared returns, whose log-χ² noise is taken to be normal.
fn filtered(m: &Trace) {
    let days = m.plate("days", ..);
    let Process { level, persistence, shock } = priors(m);
    let traded = m.present("return", days);
    let signal = m.input("return", days).square().ln() + 1.2704;
    let stationary = shock.square() / (1.0 - persistence.square());
    days.scan((level, stationary), |(mean, variance)| {
        let total = variance + PI * PI / 2.0;
        days.mask(traded).observe("signal", Normal::new(mean, total.sqrt()), signal);
        let mean = traded.select(mean + variance / total * (signal - mean), mean);
        let variance = traded.select(variance * (1.0 - variance / total), variance);
        (level + persistence * (mean - level), persistence.square() * variance + shock.square())
    });
}

fn simulate(days: usize) -> sumout::Result<Table> {
    let rng = &mut StdRng::seed_from_u64(5);
    let mut swing = SHOCK / (1.0 - PERSISTENCE.powi(2)).sqrt() * normal(rng);
    let mut text = String::from("day,return\n");
    for day in 0..days {
        let change = ((LEVEL + swing) / 2.0).exp() * normal(rng);
        text += &format!("{day},{}\n", cell(rng, change, 0.03));
        swing = PERSISTENCE * swing + SHOCK * normal(rng);
    }
    Csv::new().numbers(["return"]).read_from(text.as_bytes())
}

/// Each bound is a third of the prior's standard deviation.
fn check(draws: &Draws) -> sumout::Result<()> {
    assert_recovers(draws, "level", &[LEVEL], 1.0)?;
    assert_recovers(draws, "persistence", &[PERSISTENCE], 0.1)?;
    assert_recovers(draws, "shock", &[SHOCK], 0.2)
}

#[test]
fn a_full_guide_recovers_the_filtered_process() -> sumout::Result<()> {
    let svi = Svi::new(filtered, AutoMultivariateNormal::new());
    let adam = Adam::new(0.1).betas(0.9, 0.95).decay_to(0.005, 1000);
    let mut fit = svi.optimizer(adam).build(&simulate(1500)?.data())?;
    fit.run(1000)?;
    check(&fit.posterior().with_draws(500).keep(&Keep::in_memory())?)
}

#[cfg(feature = "nuts")]
#[test]
fn nuts_recovers_the_exact_process() -> sumout::Result<()> {
    let model = |m: &Trace| {
        let days = m.plate("days", ..);
        let Process { level, persistence, shock } = priors(m);
        // Standard innovations avoid the funnel between the path and its scale.
        let noise = days.sample("noise", Normal::new(0.0, 1.0));
        let scale = days.is_first().select(shock / (1.0 - persistence.square()).sqrt(), shock);
        let swing = days.scan(Value::from(0.0), |before| persistence * before + scale * noise);
        let returns = Normal::new(0.0, ((level + swing) / 2.0).exp());
        days.mask(m.present("return", days)).observe("return", returns, m.input("return", days));
    };
    check(&Nuts::new(model).chains(2).tune(250).draws(250).run(&simulate(400)?.data())?)
}
