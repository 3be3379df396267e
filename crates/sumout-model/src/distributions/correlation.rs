//! The distribution of a correlation matrix.

use std::f64::consts::{LN_2, PI};

use super::macros::parameters;
use super::sampling::ln_standard_gamma;
use super::{Distribution, Noise, Parameter};
use crate::Constraint::{self, Positive};
use crate::{Dim, Value};

/// The Cholesky factor of a correlation matrix whose density is its determinant to the power
/// `concentration - 1` (Lewandowski, Kurowicka and Joe, 2009).
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let columns = rows.alias("columns");
///     LkjCholesky::new(2.0, rows, columns).log_prob(m.input("x", (rows, columns)))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [[1.0, 0.0], [0.6, 0.8]]))?.value()[0];
/// // Two variables have one correlation r, here 0.6, whose density is 3 (1 - r²) / 4.
/// approx::assert_relative_eq!(found.exp(), 0.75 * (1.0 - 0.6 * 0.6), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LkjCholesky {
    concentration: Value,
    rows: Dim,
    columns: Dim,
}

impl LkjCholesky {
    /// A lower triangular factor over `rows` and its alias `columns`.
    #[track_caller]
    pub fn new(
        concentration: impl Into<Value>,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        Self { concentration: concentration.into(), rows: rows.into(), columns: columns.into() }
    }

    /// For each row, the shape of the gamma variable behind its diagonal element.
    fn shapes(&self) -> Value {
        self.concentration + 0.5 * (self.rows.size() - 1.0 - self.rows.positions())
    }
}

impl Distribution for LkjCholesky {
    fn support(&self) -> Constraint {
        Constraint::CholeskyCorrelation(self.rows, self.columns)
    }

    fn log_density(&self, x: Value) -> Value {
        let row = self.rows.positions();
        let shapes = self.shapes();
        let by_row = (2.0 * shapes - 2.0).mul_or_zero(x.rename(self.columns, self.rows).ln())
            + shapes.ln_gamma_rise(0.5 * row)
            - 0.5 * PI.ln() * row;
        row.gt(0.0).select(by_row, 0.0).sum(self.rows)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; concentration: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let row = self.rows.positions();
        let column = self.columns.positions();
        let diagonal =
            (0.5 * (ln_standard_gamma(self.shapes(), &noise.without(self.columns)) + LN_2)).exp();
        let unscaled = column.lt(row).select(noise.normal(), column.eq(row).select(diagonal, 0.0));
        Some(unscaled / unscaled.square().sum(self.columns).sqrt())
    }
}
