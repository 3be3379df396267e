//! Trips between stations, with a weekly pattern and a drifting level for each station, after
//! Pyro's tutorial on hierarchical forecasting.

use approx::assert_abs_diff_eq;
use sumout::Result;
use sumout::prelude::*;

use crate::Random;

fn model(m: &Trace) {
    let stations = m.plate("stations", ..);
    let days = m.plate("days", 7);
    let time = stations.plate("time", ..);
    let [drift, spread, noise] =
        ["drift", "spread", "noise"].map(|name| m.sample(name, LogNormal::new(-2.0, 1.0)));
    let usual = days.sample("usual", Normal::new(0.0, 5.0));
    let week = stations.cross(days).sample("week", Normal::new(usual, spread).summed_out());
    let level = time.scan(Value::from(0.0), |level| {
        time.sample("level", Normal::new(level, drift).summed_out())
    });
    let mean = level + week.at_dim(days, time.positions().rem_euclid(7.0));
    time.observe("trips", LogNormal::new(mean, noise), m.input("trips", (stations, time)));
}

#[test]
fn it_recovers_its_scales_and_forecasts_each_stations_week() -> Result<()> {
    let usual = [5.0, 5.1, 5.1, 5.2, 5.0, 4.2, 3.8];
    let random = &mut Random::new(18);
    let mut trips = Vec::new();
    let mut next_week = Vec::new();
    for _ in 0..6 {
        let week = usual.map(|usual| usual + 0.3 * random.normal());
        let mut level = 0.0;
        for time in 0..80 {
            level += 0.05 * random.normal();
            trips.push((level + week[time % 7] + 0.1 * random.normal()).exp());
        }
        next_week.extend((80..87).map(|time| level + week[time % 7]));
    }
    let data = Data::new().size("stations", 6).with("trips", trips);
    let mut fit = Svi::new(model, AutoLaplace::new()).fit(&data)?;
    let draws = fit.posterior().with_draws(400).keep(&Keep::in_memory())?;
    crate::assert_recovers(&draws, "drift", &[0.05], 0.008)?;
    crate::assert_recovers(&draws, "spread", &[0.3], 0.05)?;
    crate::assert_recovers(&draws, "noise", &[0.1], 0.006)?;

    let mut ahead = fit.posterior().with_draws(400).forecast("time", 7, &Data::new())?;
    let medians = ahead.predictive("trips")?.quantiles(&[0.5])?;
    let logs: Vec<f64> = medians.iter().map(|trips| trips.ln()).collect();
    // Four times the error of a filtered level, 0.06, and a day's effect, 0.03, together.
    assert_abs_diff_eq!(logs[..], next_week[..], epsilon = 0.27);
    Ok(())
}
