//! A line with known noise, whose posterior is a normal in closed form.

use sumout::prelude::*;

use crate::common::normals;

pub struct Line {
    /// What the response is measured in.
    pub unit: f64,
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

/// Of the intercept and the slope.
pub struct Exact {
    pub means: [f64; 2],
    pub sds: [f64; 2],
    /// Each given the other, which is what independent normals find.
    pub conditional_sds: [f64; 2],
}

impl Line {
    /// The predictor lies around `offset`, which correlates the two coefficients.
    pub fn new(rows: usize, offset: f64, unit: f64) -> Self {
        let x: Vec<f64> = normals(rows, 1).iter().map(|x| offset + x).collect();
        let y = x.iter().zip(normals(rows, 2)).map(|(x, e)| unit * (50.0 + 10.0 * x + e)).collect();
        Self { unit, x, y }
    }

    pub fn data(&self) -> Data<'_> {
        Data::new().with("x", &self.x).with("y", &self.y)
    }

    pub fn model(&self) -> impl Fn(&Trace) + Clone + use<> {
        self.model_in_batches(None)
    }

    pub fn model_in_batches(&self, batch: Option<usize>) -> impl Fn(&Trace) + Clone + use<> {
        let unit = self.unit;
        move |m: &Trace| {
            let rows = m.plate("rows", ..);
            let a = m.sample("a", Normal::new(0.0, 100.0 * unit));
            let b = m.sample("b", Normal::new(0.0, 100.0 * unit));
            let (x, y) = (m.input("x", rows), m.input("y", rows));
            match batch.map(|size| rows.subsample("batch", size)) {
                Some(own) => own.observe("y", Normal::new(a + b * x.at(own), unit), y.at(own)),
                None => rows.observe("y", Normal::new(a + b * x, unit), y),
            };
        }
    }

    pub fn exact(&self) -> Exact {
        let sum = |term: &dyn Fn(usize) -> f64| (0..self.x.len()).map(term).sum::<f64>();
        let aa = 1e-4 + self.x.len() as f64;
        let ab = sum(&|at| self.x[at]);
        let bb = 1e-4 + sum(&|at| self.x[at].powi(2));
        let ya = sum(&|at| self.y[at]);
        let yb = sum(&|at| self.x[at] * self.y[at]);
        let determinant = aa * bb - ab * ab;
        Exact {
            means: [(bb * ya - ab * yb) / determinant, (aa * yb - ab * ya) / determinant],
            sds: [bb, aa].map(|other| self.unit * (other / determinant).sqrt()),
            conditional_sds: [aa, bb].map(|own| self.unit / own.sqrt()),
        }
    }
}

impl Exact {
    /// The larger error of the two centres, in standard deviations.
    pub fn error_of(&self, fit: &mut Fit) -> f64 {
        let mut error = |at: usize, name| {
            let error = (fit.value(name).unwrap()[0] - self.means[at]).abs() / self.sds[at];
            if error.is_nan() { f64::INFINITY } else { error }
        };
        error(0, "a").max(error(1, "b"))
    }
}

/// Asserts that the first sites' spreads are `sds`. 4,000 draws give them within 1.1%.
#[track_caller]
pub fn assert_spreads(fit: &mut Fit, sds: &[f64], tolerance: f64) {
    let summary = fit.posterior().with_draws(4000).summary().unwrap();
    for (row, sd) in summary.rows.iter().zip(sds) {
        assert!((row.sd / sd - 1.0).abs() < tolerance, "{}: {} for {sd}", row.name, row.sd);
    }
}
