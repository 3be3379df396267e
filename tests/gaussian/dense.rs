//! The obvious answer. Without its marks, a model's log density is quadratic in the marked sites,
//! so differences of its gradient give their precision exactly, and dense algebra gives the rest.

use std::f64::consts::TAU;

use sumout::prelude::*;
use sumout::{Density, Draws, LogDensity};

use crate::common::{device_for, normals};

/// Whether a model marks its normal sites.
#[derive(Clone, Copy)]
pub struct Mark(pub bool);

impl Mark {
    pub fn sample(self, scope: &Scope, name: &str, prior: impl Distribution) -> Value {
        if self.0 { scope.sample(name, prior.summed_out()) } else { scope.sample(name, prior) }
    }
}

pub type Model<'a> = &'a dyn Fn(&Trace, Mark);

/// The inverse of a positive definite matrix, and its log determinant.
pub fn invert(mut matrix: Vec<Vec<f64>>) -> (Vec<Vec<f64>>, f64) {
    let mut log_determinant = 0.0;
    for at in 0..matrix.len() {
        let pivot = std::mem::replace(&mut matrix[at][at], 1.0);
        log_determinant += pivot.ln();
        matrix[at].iter_mut().for_each(|x| *x /= pivot);
        let line = matrix[at].clone();
        for (_, row) in matrix.iter_mut().enumerate().filter(|&(row, _)| row != at) {
            let factor = std::mem::take(&mut row[at]);
            row.iter_mut().zip(&line).for_each(|(x, y)| *x -= factor * y);
        }
    }
    (matrix, log_determinant)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn density(model: Model, mark: bool, data: &Data) -> LogDensity {
    let density = Density::new(|m: &Trace| model(m, Mark(mark)));
    density.threads(1).device(device_for(Precision::F64)).build(data).unwrap()
}

/// The log density, and then its gradient.
pub fn evaluate(density: &mut LogDensity, position: &[f64]) -> Vec<f64> {
    let mut gradient = vec![0.0; position.len()];
    let value = density.evaluate(position, &mut gradient).unwrap();
    [vec![value], gradient].concat()
}

pub struct Dense {
    unmarked: LogDensity,
    /// The coordinates of the sites that stay.
    kept: Vec<usize>,
    /// The name of the site of each of the others, and its coordinate.
    pub integrated: Vec<(String, usize)>,
}

pub struct Answer {
    pub log_density: f64,
    pub mean: Vec<f64>,
    pub covariance: Vec<Vec<f64>>,
}

impl Dense {
    pub fn new(model: Model, data: &Data, marked: &LogDensity) -> Self {
        let unmarked = density(model, false, data);
        let mut kept = Vec::new();
        let mut integrated = Vec::new();
        for (name, range) in unmarked.coordinates() {
            match marked.coordinates().any(|(own, _)| own == name) {
                true => kept.extend(range),
                false => integrated.extend(range.map(|at| (name.to_owned(), at))),
            }
        }
        Self { unmarked, kept, integrated }
    }

    /// At a `position` of the sites that stay.
    pub fn answer(&mut self, position: &[f64]) -> Answer {
        let mut whole = vec![0.0; self.unmarked.dimension()];
        self.kept.iter().zip(position).for_each(|(&at, &x)| whole[at] = x);
        let own: Vec<usize> = self.integrated.iter().map(|own| own.1).collect();
        let at_zero = evaluate(&mut self.unmarked, &whole);
        let slope: Vec<f64> = own.iter().map(|at| at_zero[1 + at]).collect();
        let mut precision = Vec::new();
        for &at in &own {
            whole[at] = 1.0;
            let moved = evaluate(&mut self.unmarked, &whole);
            whole[at] = 0.0;
            precision.push(own.iter().map(|other| at_zero[1 + other] - moved[1 + other]).collect());
        }
        let (covariance, log_determinant) = invert(precision);
        let mean: Vec<f64> = covariance.iter().map(|row| dot(row, &slope)).collect();
        let volume = own.len() as f64 * TAU.ln() - log_determinant;
        Answer { log_density: at_zero[0] + 0.5 * (dot(&mean, &slope) + volume), mean, covariance }
    }

    /// The log density, and then its gradient by central differences of the fourth order.
    pub fn evaluate(&mut self, position: &[f64]) -> Vec<f64> {
        let mut all = vec![self.answer(position).log_density];
        for at in 0..position.len() {
            let [a, b, c, d] = [-2e-3, -1e-3, 1e-3, 2e-3].map(|step| {
                let mut moved = position.to_vec();
                moved[at] += step;
                self.answer(&moved).log_density
            });
            all.push((a - 8.0 * b + 8.0 * c - d) / 12e-3);
        }
        all
    }
}

#[track_caller]
pub fn assert_close(what: &str, actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let agrees = actual.len() == expected.len() && actual.iter().zip(expected).all(is_close);
    assert!(agrees, "{what}:\n{actual:?} is not\n{expected:?}");
}

/// `count` kept draws that are all at `position`.
pub fn held_at(density: &mut LogDensity, position: &[f64], count: usize) -> Draws {
    density.draws(&[position.repeat(count)]).unwrap()
}

/// A model with its data, at some position of the sites that it does not mark.
pub struct Case<'a> {
    name: &'a str,
    model: Model<'a>,
    data: &'a Data<'a>,
    marked: LogDensity,
    dense: Dense,
    position: Vec<f64>,
}

impl<'a> Case<'a> {
    pub fn new(name: &'a str, model: Model<'a>, data: &'a Data) -> Self {
        let marked = density(model, true, data);
        let dense = Dense::new(model, data, &marked);
        assert!(!dense.integrated.is_empty());
        let position = normals(marked.dimension(), 5).iter().map(|x| 0.3 * x).collect();
        Self { name, model, data, marked, dense, position }
    }

    /// Checks the log density and its gradient, in both precisions.
    pub fn check_density(&mut self) -> &mut Self {
        let expected = self.dense.evaluate(&self.position);
        let actual = evaluate(&mut self.marked, &self.position);
        assert_close(self.name, &actual[..1], &expected[..1], 1e-10);
        // The differences are good to about this.
        assert_close(self.name, &actual[1..], &expected[1..], 1e-7);
        let coarse =
            Density::new(|m: &Trace| (self.model)(m, Mark(true))).precision(Precision::F32);
        let mut coarse =
            coarse.threads(1).device(crate::common::device()).build(self.data).unwrap();
        assert_close(self.name, &evaluate(&mut coarse, &self.position), &expected, 1e-3);
        self
    }

    /// Checks the exact means and variances, and the first two moments of some joint draws.
    pub fn check_posterior(&mut self) -> &mut Self {
        const DRAWS: usize = 1000;
        let Answer { mean, covariance, .. } = self.dense.answer(&self.position);
        let kept = held_at(&mut self.marked, &self.position, DRAWS);
        let model = self.model;
        let posterior = || kept.posterior(|m: &Trace| model(m, Mark(true)), self.data).unwrap();
        let mut exact = posterior().with_draws(1);
        let mut drawing = posterior();
        let mut names: Vec<&str> = self.dense.integrated.iter().map(|own| &*own.0).collect();
        names.dedup();
        let (mut means, mut variances) = (Vec::new(), Vec::new());
        let mut draws: Vec<Vec<f64>> = vec![Vec::new(); DRAWS];
        // An element that is masked and that nothing reads is blank, and has no coordinate.
        let numbers = |all: &[f64]| all.iter().copied().filter(|x| !x.is_nan()).collect::<Vec<_>>();
        for name in names {
            means.extend(numbers(&exact.mean(name).unwrap()));
            variances.extend(numbers(&exact.variance(name).unwrap()));
            let all = drawing.draws(name).unwrap();
            for (draw, own) in draws.iter_mut().zip(all.chunks(all.len() / DRAWS)) {
                draw.extend(numbers(own));
            }
        }
        assert_close(&format!("{}: means", self.name), &means, &mean, 1e-9);
        let diagonal: Vec<f64> = (0..mean.len()).map(|at| covariance[at][at]).collect();
        assert_close(&format!("{}: variances", self.name), &variances, &diagonal, 1e-9);

        // The squared distances of right draws are χ², and any wrong mean or tie would add to them.
        let (precision, _) = invert(covariance);
        let distance = |draw: &Vec<f64>| {
            let gap: Vec<f64> = draw.iter().zip(&mean).map(|(x, mean)| x - mean).collect();
            dot(&precision.iter().map(|row| dot(row, &gap)).collect::<Vec<_>>(), &gap)
        };
        let count = (DRAWS * mean.len()) as f64;
        let total: f64 = draws.iter().map(distance).sum();
        assert!(
            (total - count).abs() < 4.5 * (2.0 * count).sqrt(),
            "{}: {total} of {count}",
            self.name
        );
        self
    }

    /// Checks the density of the first and the last number of `y` that is present, given the
    /// others. The model must mask those that are missing.
    pub fn check_left_out(&mut self) -> &mut Self {
        let y = self.data.get("y").unwrap().to_vec();
        let kept = held_at(&mut self.marked, &self.position, 1);
        let mut posterior =
            kept.posterior(|m: &Trace| (self.model)(m, Mark(true)), self.data).unwrap();
        let actual = posterior.log_likelihood("y").unwrap();
        let whole = self.dense.answer(&self.position).log_density;
        let present = || (0..y.len()).filter(|&at| !y[at].is_nan());
        for at in [present().next().unwrap(), present().next_back().unwrap()] {
            let mut without = y.clone();
            without[at] = f64::NAN;
            let mut dense =
                Dense::new(self.model, &self.data.clone().with("y", without), &self.marked);
            let expected = whole - dense.answer(&self.position).log_density;
            assert_close(&format!("{}: row {at}", self.name), &actual[at..=at], &[expected], 1e-8);
        }
        self
    }
}
