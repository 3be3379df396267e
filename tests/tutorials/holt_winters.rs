//! Exponential smoothing of a level, a trend and a season, as in NumPyro's `holt_winters`.

use approx::assert_abs_diff_eq;
use sumout::Result;
use sumout::prelude::*;

use crate::{Random, assert_recovers, sample};

fn model(m: &Trace) {
    let time = m.plate("time", ..);
    let quarters = m.plate("quarters", 4);
    let [of_level, of_trend, of_season] =
        ["of level", "of trend", "of season"].map(|name| m.sample(name, Beta::new(1.0, 1.0)));
    let noise = m.sample("noise", HalfNormal::new(1.0));
    let [level, trend] = ["level", "trend"].map(|name| m.sample(name, Normal::new(0.0, 1.0)));
    let season = quarters.sample("season", Normal::new(0.0, 1.0));
    let quarter = time.positions().rem_euclid(4.0);
    time.scan([level, trend, season], |[level, trend, season]| {
        let own = season.at_dim(quarters, quarter);
        let expected = level + trend + own;
        let surprise =
            time.observe("y", Normal::new(expected, noise), m.input("y", time)) - expected;
        let own = own + of_season * (1.0 - of_level) * surprise;
        [
            level + trend + of_level * surprise,
            trend + of_trend * of_level * surprise,
            season.replace_at(quarters, quarter, own),
        ]
    });
}

#[test]
fn it_recovers_its_rates_and_forecasts_the_season() -> Result<()> {
    let random = &mut Random::new(10);
    let [mut level, mut trend] = [0.5, 0.1];
    let mut season = [1.0, -0.5, -1.2, 0.7];
    let mut y = Vec::new();
    for time in 0..302 {
        // The recursions of Hyndman and Athanasopoulos, with rates of 0.4, 0.1 and 0.3.
        let own = &mut season[time % 4];
        let seen = level + trend + *own + 0.2 * random.normal();
        let new_level = 0.4 * (seen - *own) + 0.6 * (level + trend);
        *own = 0.3 * (seen - level - trend) + 0.7 * *own;
        trend = 0.1 * (new_level - level) + 0.9 * trend;
        level = new_level;
        y.push(seen);
    }
    let data = Data::new().with("y", y);
    let draws = sample(model, &data)?;
    assert_recovers(&draws, "of level", &[0.4], 0.06)?;
    assert_recovers(&draws, "of trend", &[0.1], 0.05)?;
    assert_recovers(&draws, "of season", &[0.5], 0.12)?;
    assert_recovers(&draws, "noise", &[0.2], 0.012)?;

    let mut ahead = draws.posterior(model, &data)?.forecast("time", 6, &Data::new())?;
    for (step, forecast) in ahead.predictive("y")?.mean().iter().enumerate() {
        let expected = level + (step + 1) as f64 * trend + season[(302 + step) % 4];
        // Less than one step's noise.
        assert_abs_diff_eq!(*forecast, expected, epsilon = 0.15);
    }
    Ok(())
}
