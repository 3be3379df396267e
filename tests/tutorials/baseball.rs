//! Batting averages that are partly pooled, as in the `baseball` of Pyro and of NumPyro.

use rand::RngExt;
use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample};

fn model(m: &Trace) {
    let players = m.plate("players", ..);
    let mean = m.sample("mean", Uniform::new(0.0, 1.0));
    let weight = m.sample("weight", Pareto::new(1.0, 1.5));
    let average = players.sample("average", Beta::new(mean * weight, (1.0 - mean) * weight));
    let hits = Binomial::new(m.input("at bats", players), average);
    players.observe("hits", hits, m.input("hits", players));
}

#[test]
fn pooling_beats_each_players_own_record() -> Result<()> {
    let random = &mut Random::new(4);
    let league = rand_distr::Beta::new(0.27 * 40.0, 0.73 * 40.0).unwrap();
    let averages: Vec<f64> = (0..100).map(|_| random.0.sample(league)).collect();
    let hits: Vec<u64> = averages.iter().map(|&average| random.binomial(45, average)).collect();
    let draws = sample(model, &Data::new().with("at bats", [45; 100]).with("hits", &hits))?;
    assert_recovers(&draws, "mean", &[0.27], 0.015)?;
    assert_recovers(&draws, "weight", &[40.0], 20.0)?;
    assert_recovers(&draws, "average", &averages, 0.07)?;

    let error = |found: &[f64]| found.iter().zip(&averages).map(|(a, b)| (a - b).powi(2)).sum();
    let records: Vec<f64> = hits.iter().map(|&hits| hits as f64 / 45.0).collect();
    let pooled: f64 = error(&draws.mean("average")?);
    // At the true parameters, the ratio is 45 / 85 on average.
    assert!(pooled < 0.75 * error(&records));
    Ok(())
}
