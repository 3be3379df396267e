//! A truncated normal that is summed out, against Simpson's rule.

use sumout::prelude::*;

use crate::dense::{assert_close, density, evaluate, held_at};

const GROUP: [usize; 7] = [0, 1, 0, 1, 1, 0, 0];
const X: [f64; 7] = [1.0, -0.5, 2.0, 0.25, 1.5, -1.0, 0.5];
const Y: [f64; 7] = [0.5, 1.0, 2.5, -0.25, -2.0, 0.0, 1.0];
/// The last has no rows.
const GROUPS: usize = 3;

fn model(m: &Trace, [low, high]: [f64; 2]) {
    let groups = m.plate("groups", GROUPS);
    let rows = m.plate("rows", ..);
    let loc = m.sample("loc", Flat::new(Constraint::Real));
    let noise = m.sample("log noise", Flat::new(Constraint::Real)).exp();
    let slope = groups.sample("slope", TruncatedNormal::new(loc, 0.8, low, high).summed_out());
    let mean = slope.at(m.indices("group", rows, groups)) * m.input("x", rows);
    m.deterministic("mean", mean + 1.0);
    rows.observe("y", Normal::new(mean, noise), m.input("y", rows));
}

fn log_normal(x: f64, loc: f64, scale: f64) -> f64 {
    -0.5 * ((x - loc) / scale).powi(2) - scale.ln() - 0.5 * std::f64::consts::TAU.ln()
}

/// The integral of `function` between the bounds, of which the first 20 units hold all that
/// matters.
fn integral([low, high]: [f64; 2], function: impl Fn(f64) -> f64) -> f64 {
    const STEPS: usize = 40_000;
    let low = low.max(high.min(10.0) - 20.0);
    let width = (high.min(low + 20.0) - low) / STEPS as f64;
    let weight = |at: usize| if at.is_multiple_of(STEPS) { 1.0 } else { [2.0, 4.0][at % 2] };
    (0..=STEPS).map(|at| weight(at) * function(low + at as f64 * width)).sum::<f64>() * width / 3.0
}

/// The integral of slope^`power` times the density of the rows of `group` but one.
fn moment(bounds: [f64; 2], at: &[f64], group: usize, without: Option<usize>, power: i32) -> f64 {
    let prior = |slope: f64| log_normal(slope, at[0], 0.8).exp();
    let rows = || (0..7).filter(|&row| GROUP[row] == group && Some(row) != without);
    let likelihood =
        |slope: f64| rows().map(|row| log_normal(Y[row], slope * X[row], at[1].exp())).sum::<f64>();
    integral(bounds, |slope| slope.powi(power) * prior(slope) * likelihood(slope).exp())
        / integral(bounds, prior)
}

#[test]
fn its_density_moments_draws_and_scores_are_those_of_quadrature() {
    const DRAWS: usize = 4000;
    let data = Data::new().with("group", GROUP).with("x", X).with("y", Y);
    let position = [0.3, -0.2];
    for bounds in [[-0.5, 1.0], [0.0, f64::INFINITY], [f64::NEG_INFINITY, -1.0], [4.0, 6.0]] {
        let name = format!("{bounds:?}");
        let log_density = |at: &[f64]| {
            (0..GROUPS).map(|group| moment(bounds, at, group, None, 0).ln()).sum::<f64>()
        };
        let slope = |own: usize| {
            let [below, above] = [-1e-5, 1e-5].map(|step| {
                let mut moved = position;
                moved[own] += step;
                log_density(&moved)
            });
            (above - below) / 2e-5
        };
        let mut marked = density(&|m, _| model(m, bounds), true, &data);
        let expected = [log_density(&position), slope(0), slope(1)];
        assert_close(&name, &evaluate(&mut marked, &position), &expected, 1e-7);

        let moments = |power| {
            let whole = |group, power| moment(bounds, &position, group, None, power);
            (0..GROUPS).map(|group| whole(group, power) / whole(group, 0)).collect::<Vec<_>>()
        };
        let means = moments(1);
        let variances: Vec<f64> = moments(2).iter().zip(&means).map(|(a, b)| a - b * b).collect();
        let kept = held_at(&mut marked, &position, DRAWS);
        let posterior = || kept.posterior(|m: &Trace| model(m, bounds), &data).unwrap();
        let mut exact = posterior().with_draws(1);
        assert_close(&name, &exact.mean("slope").unwrap(), &means, 1e-7);
        assert_close(&name, &exact.variance("slope").unwrap(), &variances, 1e-7);
        let of_rows: Vec<f64> = (0..7).map(|row| variances[GROUP[row]] * X[row].powi(2)).collect();
        assert_close(&name, &exact.variance("mean").unwrap(), &of_rows, 1e-7);
        let left_out = (0..7).map(|row| {
            let mass = |without| moment(bounds, &position, GROUP[row], without, 0);
            (mass(None) / mass(Some(row))).ln()
        });
        assert_close(
            &name,
            &exact.log_likelihood("y").unwrap(),
            &left_out.collect::<Vec<_>>(),
            1e-7,
        );

        let draws = posterior().draws("slope").unwrap();
        assert!(draws.iter().all(|&slope| bounds[0] <= slope && slope <= bounds[1]));
        for (group, drawn) in draws.mean().iter().enumerate() {
            let error = (variances[group] / DRAWS as f64).sqrt();
            assert!((drawn - means[group]).abs() < 4.5 * error, "{name}");
        }
    }
}
