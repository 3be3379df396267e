//! Models with too many numbers for a Hessian, whose latents trade off against one another.

use sumout::Guide;
use sumout::prelude::*;

use crate::common::normals;

const GROUPS: usize = 800;
const EACH: usize = 4;

/// Each group has one altitude, far from 0, and `EACH` rows.
fn villages(m: &Trace, batch: Option<usize>) {
    let (groups, all) = (m.plate("groups", GROUPS), m.plate("rows", ..));
    let base = m.sample("base", Normal::new(0.0, 1e6));
    let slope = m.sample("slope", Normal::new(0.0, 1e3));
    let effect = groups.sample("effect", Normal::new(0.0, 30.0));
    let mean = base + slope * m.input("altitude", groups) + effect;
    let (group, y) = (m.indices("group", all, groups), m.input("y", all));
    if let Some(size) = batch {
        let rows = all.subsample("batch", size);
        rows.observe("y", Normal::new(mean.at(group.at(rows)), 10.0), y.at(rows));
    } else {
        all.observe("y", Normal::new(mean.at(group), 10.0), y);
    }
}

/// The error of the slope in standard deviations. The groups' means are a plain regression.
fn error_of_slope(guide: impl Guide, batch: Option<usize>) -> f64 {
    let altitude: Vec<f64> = normals(GROUPS, 0).iter().map(|e| 2000.0 + 50.0 * e).collect();
    let (effects, noise) = (normals(GROUPS, 1), normals(GROUPS * EACH, 2));
    let group: Vec<usize> = (0..GROUPS * EACH).map(|row| row / EACH).collect();
    let row = |(&at, e): (&usize, &f64)| 900.0 + 0.7 * altitude[at] + 30.0 * effects[at] + 10.0 * e;
    let y: Vec<f64> = group.iter().zip(&noise).map(row).collect();

    let centre = altitude.iter().sum::<f64>() / GROUPS as f64;
    let squares: f64 = altitude.iter().map(|x| (x - centre).powi(2)).sum();
    let products: f64 = group.iter().zip(&y).map(|(&at, y)| (altitude[at] - centre) * y).sum();
    let exact = products / EACH as f64 / squares;
    let sd = ((900.0 + 100.0 / EACH as f64) / squares).sqrt();

    let data = Data::new().with("altitude", altitude).with("group", group).with("y", y);
    let mut fit = Svi::new(|m: &Trace| villages(m, batch), guide).fit(&data).unwrap();
    assert_eq!(fit.warnings(), []);
    ((fit.value("slope").unwrap()[0] - exact) / sd).abs()
}

#[test]
fn a_raw_predictor_of_groups_with_independent_normals() {
    assert!(error_of_slope(AutoNormal::new(), None) < 0.3);
}

#[test]
fn the_same_in_minibatches() {
    assert!(error_of_slope(AutoNormal::new(), Some(200)) < 0.3);
}

#[test]
fn the_same_with_a_low_rank_guide() {
    assert!(error_of_slope(AutoLowRank::new(2), None) < 0.3);
}

#[test]
fn the_same_with_a_point() {
    assert!(error_of_slope(AutoDelta::new(), None) < 0.3);
}

#[test]
fn the_same_with_a_point_in_minibatches() {
    assert!(error_of_slope(AutoDelta::new(), Some(200)) < 0.3);
}

#[test]
fn steps_of_a_walk_that_is_seen_only_in_its_sums() {
    const STEPS: usize = 500;
    let model = |m: &Trace| {
        let times = m.plate("times", STEPS);
        let level = times.sample("step", Normal::new(0.0, 1.0)).cumsum(times);
        times.observe("y", Normal::new(level, 1.0), m.input("y", times));
    };
    // Far from its ends, the mean level of so smooth a curve is the observation.
    let y: Vec<f64> = (0..STEPS).map(|time| 20.0 * (time as f64 / 40.0).sin()).collect();
    let mut fit = Svi::new(model, AutoNormal::new()).fit(&Data::new().with("y", &y)).unwrap();
    assert_eq!(fit.warnings(), []);
    let steps = fit.value("step").unwrap();
    let errors = (10..STEPS - 10).map(|time| (steps[time] - (y[time] - y[time - 1])).abs());
    let worst = errors.fold(0.0, f64::max);
    // A step has the standard deviation 0.74.
    assert!(worst < 0.2, "{worst}");
}

#[test]
fn counts_in_raw_units_and_minibatches_from_a_start_that_is_far_off() {
    let model = |m: &Trace| {
        let (groups, all) = (m.plate("groups", 300), m.plate("rows", ..));
        let spread = m.sample("spread", HalfNormal::new(1.0));
        let effect = groups.sample("effect", Normal::new(0.0, spread));
        let rows = all.subsample("batch", 150);
        let log_rate = m.sample("base", Normal::new(0.0, 10.0))
            + m.sample("ageing", Normal::new(0.0, 0.1)) * m.input("age", all).at(rows)
            + m.sample("trend", Normal::new(0.0, 0.5)) * m.input("year", all).at(rows)
            + effect.at(m.indices("group", all, groups).at(rows));
        let shape = m.sample("shape", Gamma::new(2.0, 0.1));
        let counts = NegativeBinomial::new(1e4 * log_rate.exp(), shape);
        rows.observe("y", counts, m.input("y", all).at(rows));
    };
    let (ages, effects, noise) = (normals(300, 0), normals(300, 1), normals(1500, 2));
    let age = |row: usize| 62.0 + 6.0 * ages[row / 5];
    let year = |row: usize| 15.0 + (row % 5) as f64;
    let count = |row: usize| {
        let log_rate = 0.02 * age(row) - 0.05 * year(row) + 0.4 * effects[row / 5];
        (1e4 * (log_rate - 7.0 + 0.4 * noise[row]).exp()).round()
    };
    let column = |of: &dyn Fn(usize) -> f64| (0..1500).map(of).collect::<Vec<f64>>();
    let data = Data::new().with("age", column(&age)).with("year", column(&year));
    let data = data.with("y", column(&count)).with("group", column(&|row| (row / 5) as f64));
    // With these seeds, the first epochs go uphill.
    for seed in [1, 3] {
        let mut fit = Svi::new(model, AutoNormal::new()).seed(seed).fit(&data).unwrap();
        // Each is within three standard deviations of the truth.
        let [spread, trend] = ["spread", "trend"].map(|name| fit.value(name).unwrap()[0]);
        assert!((spread - 0.4).abs() < 0.07 && (trend + 0.05).abs() < 0.03, "{spread} {trend}");
        assert_eq!(fit.warnings(), []);
    }
}
