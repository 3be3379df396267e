//! Kernels against their formulas, and each way to use one against exact regression.

use std::f64::consts::{PI, TAU};

use sumout::Expression;
use sumout::gp::Kernel;
use sumout::prelude::*;

use crate::common::{device, device_for, normals};
use crate::dense::{assert_close, density, dot, evaluate, invert};

fn value_of(function: impl Fn(&Trace) -> Value) -> Vec<f64> {
    let expression = Expression::new(function).precision(Precision::F64);
    expression.device(device_for(Precision::F64)).evaluate(&Data::new()).unwrap().value().to_vec()
}

fn matern52(r: f64) -> f64 {
    (1.0 + 5f64.sqrt() * r + 5.0 * r * r / 3.0) * (-5f64.sqrt() * r).exp()
}

#[test]
fn kernels_have_their_formulas() {
    let r = f64::hypot(1.5 / 2.0, 0.75 / 0.5);
    let sines = (PI * 1.5 / 4.0).sin().powi(2) / 4.0 + (PI * 0.75 / 4.0).sin().powi(2) / 0.25;
    type Case = (fn(Value, Dim) -> Kernel, f64);
    let cases: [Case; 9] = [
        (|l, _| Kernel::squared_exponential(l), (-0.5 * r * r).exp()),
        (|l, _| Kernel::matern12(l), (-r).exp()),
        (|l, _| Kernel::matern32(l), (1.0 + 3f64.sqrt() * r) * (-3f64.sqrt() * r).exp()),
        (|l, _| Kernel::matern52(l), matern52(r)),
        (|l, _| Kernel::periodic(4.0, l), (-2.0 * sines).exp()),
        (|_, _| Kernel::linear().scaled(2.0), 4.0 * (2.0 * 0.5 + 0.5 * 1.25)),
        (|l, _| Kernel::matern12(l) + Kernel::white(3.0), (-r).exp()),
        (|l, _| Kernel::matern12(l) * Kernel::matern52(l), (-r).exp() * matern52(r)),
        (|_, features| Kernel::matern12(3.0).on_feature(features, 1), f64::exp(-0.25)),
    ];
    for (number, (kernel, expected)) in cases.into_iter().enumerate() {
        let found = value_of(|m| {
            let features = m.dim("features", 2);
            let [a, b] = [[2.0, -0.5], [0.5, -1.25]].map(|own| m.constant(features, own));
            kernel(m.constant(features, [2.0, 0.5]), features).over(features).between(a, b)
        });
        assert_close(&number.to_string(), &found, &[expected], 1e-12);
    }
}

#[test]
fn a_hilbert_basis_converges_to_its_kernel() {
    let kernels: [fn(Value) -> Kernel; 3] = [
        |l| Kernel::squared_exponential(l).scaled(1.5),
        |l| Kernel::matern52(l) + Kernel::squared_exponential(0.7 * l).scaled(0.5),
        Kernel::matern32,
    ];
    for (kernel, count) in kernels.into_iter().flat_map(|own| [(own, 1), (own, 2)]) {
        let gaps = value_of(|m| {
            let features = m.dim("features", count);
            let basis = m.dim("basis", 60usize.pow(count as u32));
            let kernel = kernel(1.0 + 0.3 * features.positions()).over(features);
            let a = 0.4 * m.dim("points", 4).positions() - 0.3 * features.positions();
            let b = Value::from(-0.2).broadcast(features);
            let [left, right] = [a, b].map(|own| kernel.hilbert_basis(own, 6.0, basis));
            left.dot(right, basis) - kernel.between(a, b)
        });
        assert_close(&count.to_string(), &gaps, &[0.0; 4], 2e-3);
    }
}

const NOISE: f64 = 0.3;
const NEW: [f64; 3] = [-2.2, 0.3, 3.4];

/// Exact regression with a Matérn kernel, by the textbook.
struct Textbook {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Textbook {
    fn new(count: usize) -> Self {
        let x: Vec<f64> = normals(count, 1).iter().map(|x| 3.0 * (0.7 * x).tanh()).collect();
        let y = x.iter().zip(normals(count, 2)).map(|(x, own)| x.sin() + NOISE * own).collect();
        Self { x, y }
    }

    fn data(&self) -> Data<'_> {
        Data::new().with("x", &self.x).with("y", &self.y)
    }

    fn covariances(&self, point: f64, length: f64) -> Vec<f64> {
        self.x.iter().map(|x| matern52((x - point).abs() / length)).collect()
    }

    fn inverse(&self, length: f64) -> (Vec<Vec<f64>>, f64) {
        let mut matrix: Vec<Vec<f64>> =
            self.x.iter().map(|&x| self.covariances(x, length)).collect();
        (0..self.x.len()).for_each(|at| matrix[at][at] += NOISE * NOISE);
        invert(matrix)
    }

    fn log_density(&self, length: f64) -> f64 {
        let (inverse, log_determinant) = self.inverse(length);
        let weights: Vec<f64> = inverse.iter().map(|row| dot(row, &self.y)).collect();
        -0.5 * (dot(&weights, &self.y) + log_determinant + self.x.len() as f64 * TAU.ln())
    }

    /// Checks the predictions of a fit with a length of 1.5, to `tolerance` standard deviations.
    fn check(&self, fit: &mut Fit, tolerance: f64) {
        let prediction =
            fit.posterior().with_draws(4000).predict("rows", &Data::new().with("x", NEW));
        let drawn = prediction.unwrap().predictive("y").unwrap();
        let (inverse, _) = self.inverse(1.5);
        for (at, point) in NEW.into_iter().enumerate() {
            let own = self.covariances(point, 1.5);
            let weights: Vec<f64> = inverse.iter().map(|row| dot(row, &own)).collect();
            let spread = (1.0 + NOISE * NOISE - dot(&weights, &own)).sqrt();
            let gaps =
                drawn.iter().skip(at).step_by(3).map(|y| (y - dot(&weights, &self.y)) / spread);
            let gaps: Vec<f64> = gaps.collect();
            let found = [gaps.iter().sum::<f64>() / 4000.0, (dot(&gaps, &gaps) / 4000.0).sqrt()];
            assert_close(&point.to_string(), &found, &[0.0, 1.0], tolerance);
        }
    }
}

fn exact(m: &Trace, length: Value) {
    let rows = m.dim("rows", ..);
    let kernel = Kernel::matern52(length) + Kernel::white(NOISE);
    m.observe("y", kernel.process(0.0, m.input("x", rows), rows), m.input("y", rows));
}

#[test]
fn an_exact_process_has_the_textbooks_density_at_any_size() {
    for count in [1, 7, 33, 150] {
        let textbook = Textbook::new(count);
        let model = |m: &Trace, _| exact(m, m.sample("length", Flat::new(Constraint::Real)));
        let found = evaluate(&mut density(&model, true, &textbook.data()), &[1.5]);
        let [below, at, above] = [-1e-5, 0.0, 1e-5].map(|step| textbook.log_density(1.5 + step));
        assert_close("value", &found[..1], &[at], 1e-10);
        assert_close("slope", &found[1..], &[(above - below) / 2e-5], 1e-6);
    }
}

#[test]
fn a_batch_of_processes_may_have_anything_in_its_gaps() {
    let model = |m: &Trace, _| {
        let curves = m.plate("curves", 20);
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern52(m.sample("length", Flat::new(Constraint::Real)));
        let y = (kernel + Kernel::white(NOISE)).process(0.0, m.input("x", (curves, rows)), rows);
        curves.mask(m.present("y", (curves, rows))).observe("y", y, m.input("y", (curves, rows)));
    };
    let textbook = Textbook::new(11);
    let with_gaps = |all: &[f64]| {
        let row = |gap: usize| [&all[..gap % 12], &[f64::NAN], &all[gap % 12..]].concat();
        (0..20).flat_map(row).collect::<Vec<f64>>()
    };
    let data = Data::new().with("x", with_gaps(&textbook.x)).with("y", with_gaps(&textbook.y));
    let found = evaluate(&mut density(&model, true, &data), &[1.5]);
    let [below, at, above] = [-1e-5, 0.0, 1e-5].map(|step| 20.0 * textbook.log_density(1.5 + step));
    assert_close("it", &found, &[at, (above - below) / 2e-5], 1e-6);
}

#[test]
fn threads_change_no_bit_of_a_factorisation() {
    let textbook = Textbook::new(613);
    let [alone, two, five] = [1, 2, 5].map(|threads| {
        let model = |m: &Trace| exact(m, m.param("length", (), 1.5));
        let mut fit = Svi::new(model, ()).threads(threads).build(&textbook.data()).unwrap();
        crate::common::loss_and_gradients(&mut fit)
    });
    assert_eq!([&alone, &alone], [&two, &five]);
}

#[test]
fn an_exact_process_predicts() {
    let textbook = Textbook::new(40);
    let svi = Svi::new(|m: &Trace| exact(m, 1.5.into()), ()).device(device());
    textbook.check(&mut svi.build(&textbook.data()).unwrap(), 0.06);
}

#[test]
fn a_latent_process_that_is_summed_out_predicts() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern52(1.5) + Kernel::white(0.6 * NOISE);
        let f = m.sample("f", kernel.process(0.0, m.input("x", rows), rows).summed_out());
        m.observe("y", Normal::new(f, 0.8 * NOISE).over(rows), m.input("y", rows));
    };
    let textbook = Textbook::new(40);
    textbook
        .check(&mut Svi::new(model, ()).device(device()).build(&textbook.data()).unwrap(), 0.06);
}

#[test]
fn new_rows_are_scored_without_the_fitted_ones() {
    let latent = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern52(1.5) + Kernel::white(0.6 * NOISE);
        let f = m.sample("f", kernel.process(0.0, m.input("x", rows), rows).summed_out());
        m.observe("y", Normal::new(f, 0.8 * NOISE).over(rows), m.input("y", rows));
    };
    let all = Textbook::new(21);
    let fitted = Textbook { x: all.x[..20].to_vec(), y: all.y[..20].to_vec() };
    let new = Data::new().with("x", &all.x[20..]).with("y", &all.y[20..]);
    let models: [&dyn Fn(&Trace); 2] = [&latent, &|m| exact(m, 1.5.into())];
    for model in models {
        let mut fit = Svi::new(model, ()).build(&fitted.data()).unwrap();
        let mut prediction = fit.posterior().with_draws(4000).predict("rows", &new).unwrap();
        let expected = all.log_density(1.5) - fitted.log_density(1.5);
        assert_close("it", &prediction.log_predictive_density("y").unwrap(), &[expected], 0.05);
    }
}

#[test]
fn new_numbers_of_a_vector_under_a_class_have_no_score() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let trend = m.sample("is_rising", Bernoulli::new(0.5)) * m.input("x", rows).cumsum(rows);
        m.observe("y", Normal::new(trend, 1.0).over(rows), m.input("y", rows));
    };
    let data = Data::new().with("x", [1, 1]).with("y", [1, 2]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let error = fit.posterior().predict("rows", &data).unwrap().log_predictive_density("y");
    assert!(error.unwrap_err().to_string().contains("observe it in a plate"));
}

#[test]
fn a_hilbert_basis_predicts() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let basis = m.dim("basis", 50);
        let weights = m.sample("weights", Normal::new(0.0, 1.0).over(basis).summed_out());
        let f =
            Kernel::matern52(1.5).hilbert_basis(m.input("x", rows), 9.0, basis).dot(weights, basis);
        rows.observe("y", Normal::new(f, NOISE), m.input("y", rows));
    };
    let textbook = Textbook::new(40);
    textbook
        .check(&mut Svi::new(model, ()).device(device()).build(&textbook.data()).unwrap(), 0.06);
}

#[test]
fn inducing_points_predict_from_minibatches_and_bound_the_evidence() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let knots = m.dim("knots", 16);
        let weights = m.sample("weights", Normal::new(0.0, 1.0).over(knots));
        let batch = rows.subsample("batch", 25);
        let x = m.input("x", rows).at(batch);
        let f = Kernel::matern52(1.5).inducing(x, 0.4 * knots.positions() - 3.0, weights, knots);
        batch.observe("y", Normal::new(f.draw(), NOISE), m.input("y", rows).at(batch));
    };
    let textbook = Textbook::new(100);
    let svi = Svi::new(model, AutoMultivariateNormal::new()).device(device());
    let svi = svi.optimizer(Adam::new(0.02).decay_to(2e-4, 20_000));
    let mut fit = svi.build(&textbook.data()).unwrap();
    fit.run(20_000).unwrap();
    textbook.check(&mut fit, 0.15);
    let gap = textbook.log_density(1.5) - fit.posterior().with_draws(1000).elbo().unwrap();
    assert!((0.0..1.5).contains(&gap), "{gap}");
}

#[test]
fn an_exact_process_of_4000_points_plans_four_matrices() {
    let model = |m: &Trace| exact(m, m.sample("length", LogNormal::new(0.0, 1.0)));
    let report = Svi::new(model, AutoNormal::new()).forecast(&Textbook::new(4000).data()).unwrap();
    assert!(report.peak_bytes < 270_000_000, "{report}");
}
