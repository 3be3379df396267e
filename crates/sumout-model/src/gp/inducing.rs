//! A process given its values at a few knots.

use std::panic::Location;

use super::kernel::Kernel;
use crate::distributions::Noise;
use crate::tracer::on_behalf_of;
use crate::value::Sides;
use crate::{Dim, Value};

/// The share of each knot's variance that is added to it, so that close knots factorise in f32.
const JITTER: f64 = 1e-4;

/// The distribution of a function at each point, given its knots; made by [`Kernel::inducing`].
///
/// ```
/// use sumout::gp::Kernel;
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let knots = m.dim("knots", 8);
///     let rows = m.plate("rows", ..);
///     let weights = m.sample("weights", Normal::new(0.0, 1.0).over(knots));
///     let batch = rows.subsample("batch", 20);
///     let x = m.input("x", rows).at(batch);
///     let kernel = Kernel::matern52(2.0).scaled(3.0);
///     let f = kernel.inducing(x, knots.positions(), weights, knots).draw();
///     batch.observe("is_high", Bernoulli::logits(f), m.flags("is_high", rows).at(batch));
/// }
///
/// let x: Vec<f64> = (0..70).map(|at| f64::from(at) / 10.0).collect();
/// let is_high: Vec<bool> = x.iter().map(|&x| x > 3.5).collect();
/// let data = Data::new().with("x", &x).with("is_high", &is_high);
/// let svi = Svi::new(model, AutoMultivariateNormal::new()).optimizer(Adam::new(0.02));
/// let mut fit = svi.build(&data)?;
/// fit.run(1000)?;
/// let new = Data::new().with("x", [1.0, 6.0]);
/// let shares = fit.posterior().predict("rows", &new)?.predictive("is_high")?.mean();
/// assert!(shares[0] < 0.2 && shares[1] > 0.8);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Inducing {
    mean: Value,
    variance: Value,
}

impl Kernel {
    /// The function at the points `x`, given its values at the points `at` along `knots`. Those are
    /// stated by `weights`, which should have a standard normal prior: the values are the Cholesky
    /// factor of their covariance times the weights. The knots may be fitted too.
    #[track_caller]
    pub fn inducing(&self, x: Value, at: Value, weights: Value, knots: impl Into<Dim>) -> Inducing {
        let rows: Dim = knots.into();
        on_behalf_of(None, Location::caller(), || {
            let columns: Dim = rows.hidden_alias("column");
            let sides = Sides { rows, columns };
            let matrix: Value = self.matrix(at, sides) * (1.0 + JITTER * sides.is_diagonal());
            let factor: Value = matrix.cholesky(rows, columns);
            // Points that lie along the knots' own dimension must not pair up with them.
            let apart: Option<Dim> = x.varies_along(&[rows]).then(|| rows.hidden_alias("point"));
            let x: Value = apart.map_or(x, |apart| x.rename(rows, apart));
            let back = |value: Value| apart.map_or(value, |apart| value.rename(apart, rows));
            let basis: Value = self.between(at, x).solve_lower(factor, rows, columns);
            let explained: Value = basis.square().sum(rows);
            let variance: Value = (self.variance(x) - explained).maximum(0.0);
            Inducing { mean: back(basis.dot(weights, rows)), variance: back(variance) }
        })
    }
}

impl Inducing {
    /// The function's mean at each point.
    pub fn mean(self) -> Value {
        self.mean
    }

    /// The variance that the knots leave at each point.
    pub fn variance(self) -> Value {
        self.variance
    }

    /// A draw at each point, with new noise at each step. In any likelihood, that makes the loss
    /// the sparse variational bound (Hensman et al., 2015).
    #[track_caller]
    pub fn draw(self) -> Value {
        on_behalf_of(None, Location::caller(), || {
            let noise: Value = Noise::over(&(self.mean + self.variance).dims_without(&[])).normal();
            self.mean + self.variance.eq(0.0).select(0.0, self.variance.sqrt()) * noise
        })
    }
}
