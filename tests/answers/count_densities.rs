//! The densities of counts and their slopes in f32, against the textbook formulas in f64, from tiny
//! parameters to counts of a million.

use sumout::prelude::*;
use sumout::{Evaluation, Expression};

/// How many roundings a result may be off by. They are of the result, of 1, or of the count's
/// distance from its mean, which is how far the rounding of a parameter moves the true value.
const ROUNDINGS: f64 = 4.0;

const COUNTS: [f64; 8] = [0.0, 1.0, 2.0, 7.0, 40.0, 1000.0, 30_000.0, 1e6];
const CONCENTRATIONS: [f64; 7] = [1e-6, 0.03, 0.9, 1.7, 25.0, 3000.0, 1e6];

struct Point {
    /// The count, the number of trials, and two parameters.
    inputs: [f64; 4],
    /// About how far the count is from where the parameters put it.
    distance: f64,
    /// The size of any other terms that cancel in the value, and in a slope.
    cancelled: [f64; 2],
}

type Density = fn([Value; 4]) -> Value;

fn check(points: &[Point], ours: Density, textbook: Density) {
    const NAMES: [&str; 4] = ["x", "n", "a", "b"];
    let column = |at: usize| -> Vec<f64> {
        points.iter().map(|point| f64::from(point.inputs[at] as f32)).collect()
    };
    let data = (0..4).fold(Data::new(), |data, at| data.with(NAMES[at], column(at)));
    let evaluate = |density: Density, device: Device, precision: Precision| -> Evaluation {
        let of_inputs = |m: &Trace| density(NAMES.map(|name| m.input(name, m.dim("points", ..))));
        Expression::new(of_inputs).device(device).precision(precision).evaluate(&data).unwrap()
    };
    let actual = evaluate(ours, crate::common::device(), Precision::F32);
    let expected = evaluate(textbook, Device::Reference, Precision::F64);
    let mut worst: f64 = 0.0;
    for (at, &Point { inputs, distance, cancelled }) in points.iter().enumerate() {
        // Slopes are in the logarithms of the parameters, as fits take them.
        let results = |found: &Evaluation| {
            let slope = |slot: usize| inputs[slot] * found.gradient(NAMES[slot]).unwrap()[at];
            [found.value()[at], slope(2), slope(3)]
        };
        let pairs = results(&actual).into_iter().zip(results(&expected));
        for ((actual, expected), others) in pairs.zip([cancelled[0], cancelled[1], cancelled[1]]) {
            let size: f64 = 1.0 + distance + others + expected.abs();
            let rounding: f64 = f64::from(f32::EPSILON) * size;
            let error: f64 = (actual - expected).abs() / rounding;
            assert!(error <= ROUNDINGS, "at {inputs:?}: {actual}, not {expected}");
            worst = worst.max(error);
        }
    }
    println!("at worst {worst} roundings");
}

/// Means that are far from `count`, and within a few standard deviations of it.
fn means_for(count: f64) -> Vec<f64> {
    let near = [-0.9, -0.2, 0.0, 0.01, 1.3, 4.0].map(|z| count + 0.5 + z * (count + 0.2).sqrt());
    let far = [1e-20, 1e-7, 1e-3, 0.3, 5.0, 1e4].map(|ratio| ratio * (count + 1.0));
    [near, far].concat()
}

fn ln_factorial(x: Value) -> Value {
    (x + 1.0).ln_gamma()
}

#[test]
fn poisson() {
    let mut points: Vec<Point> = Vec::new();
    for x in COUNTS {
        for mean in means_for(x) {
            points.push(Point {
                inputs: [x, 0.0, mean, 0.0],
                distance: (x - mean).abs(),
                cancelled: [0.0; 2],
            });
        }
    }
    // The ratio of this rate to its count underflows.
    points.push(Point { inputs: [300.0, 0.0, 1e-36, 0.0], distance: 300.0, cancelled: [0.0; 2] });
    let textbook: Density = |[x, _, rate, _]| x * rate.ln() - rate - ln_factorial(x);
    check(&points, |[x, _, rate, _]| Poisson::new(rate).log_prob(x), textbook);
    // A rate that is computed takes another way to its logarithm.
    check(&points, |[x, zero, rate, _]| Poisson::new(rate + zero).log_prob(x), textbook);
}

#[test]
fn negative_binomial() {
    let mut points: Vec<Point> = Vec::new();
    for x in COUNTS {
        for mean in means_for(x) {
            for k in CONCENTRATIONS {
                let distance: f64 = (x - mean).abs() * k / (k + mean);
                points.push(Point { inputs: [x, 0.0, mean, k], distance, cancelled: [0.0; 2] });
            }
        }
    }
    check(
        &points,
        |[x, _, mean, k]| NegativeBinomial::new(mean, k).log_prob(x),
        |[x, _, mean, k]| {
            let choices = (x + k).ln_gamma() - k.ln_gamma() - ln_factorial(x);
            choices - k * (mean / k).ln_1p() - x * (k / mean).ln_1p()
        },
    );
}

#[test]
fn binomial() {
    let mut points: Vec<Point> = Vec::new();
    for x in COUNTS {
        for n in COUNTS.map(|failures| x + failures) {
            for mean in means_for(x).into_iter().filter(|&mean| mean < 0.999 * n) {
                let distance: f64 = (x - mean).abs() * n / (n - mean);
                // The product n p is rounded.
                points.push(Point {
                    inputs: [x, n, mean / n, 0.0],
                    distance,
                    cancelled: [0.0, mean],
                });
            }
        }
    }
    check(
        &points,
        |[x, n, p, _]| Binomial::new(n, p).log_prob(x),
        |[x, n, p, _]| {
            let choices = ln_factorial(n) - ln_factorial(x) - ln_factorial(n - x);
            choices + x * p.ln() + (n - x) * (-p).ln_1p()
        },
    );
}

#[test]
fn beta_binomial() {
    let mut points: Vec<Point> = Vec::new();
    for x in COUNTS {
        for n in COUNTS.map(|failures| x + failures) {
            for (a, b) in CONCENTRATIONS.into_iter().flat_map(|a| CONCENTRATIONS.map(|b| (a, b))) {
                let distance: f64 = (x * b - (n - x) * a).abs() / (a + b + n);
                // The rests of the gamma functions are as large as these.
                let logs: f64 = a.ln().abs() + b.ln().abs() + n.ln_1p();
                points.push(Point { inputs: [x, n, a, b], distance, cancelled: [logs, 0.0] });
            }
        }
    }
    check(
        &points,
        |[x, n, a, b]| BetaBinomial::new(n, a, b).log_prob(x),
        |[x, n, a, b]| {
            let ln_beta = |a: Value, b: Value| a.ln_gamma() + b.ln_gamma() - (a + b).ln_gamma();
            let choices = ln_factorial(n) - ln_factorial(x) - ln_factorial(n - x);
            choices + ln_beta(a + x, b + (n - x)) - ln_beta(a, b)
        },
    );
}

#[test]
fn a_rate_that_underflows_keeps_its_density_and_slope() {
    let log_prob = Expression::new(|m| Poisson::new(m.input("log", ()).exp()).log_prob(2.0.into()));
    let found = log_prob.evaluate(&Data::new().with("log", -200.0)).unwrap();
    approx::assert_relative_eq!(found.value()[0], -400.0 - 2f64.ln(), max_relative = 1e-6);
    assert_eq!(found.gradient("log").unwrap()[0], 2.0);
}
