//! The Wishart distribution, by Bartlett's decomposition: a draw is L A Aᵀ Lᵀ, where the triangle A
//! has standard normals below its diagonal, and the roots of χ² draws on it.

use super::{Chi2, Distribution, MultivariateNormal, Noise, Normal, Parameter};
use crate::Constraint::{self, Positive};
use crate::membership::triangle;
use crate::value::Sides;
use crate::{Dim, Value};

/// A positive definite matrix with the mean `df` × L Lᵀ. `df` must exceed its size less 1.
///
/// ```
/// use std::f64::consts::PI;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let columns = rows.alias("columns");
///     let identity = m.constant((rows, columns), [[1.0, 0.0], [0.0, 1.0]]);
///     Wishart::new(3.0, identity, rows, columns).log_prob(m.input("x", (rows, columns)))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [[2.0, 1.0], [1.0, 4.0]]))?.value()[0];
/// // With 3 degrees of freedom, exp(-trace / 2) / 4π.
/// approx::assert_relative_eq!(found.exp(), f64::exp(-3.0) / (4.0 * PI), max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Wishart {
    df: Value,
    scale_tril: Value,
    sides: Sides,
}

impl Wishart {
    /// A matrix over `rows` and its alias `columns`. L is the lower triangle of `scale_tril`.
    #[track_caller]
    pub fn new(
        df: impl Into<Value>,
        scale_tril: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        Self { df: df.into(), scale_tril, sides: Sides::new(rows, columns) }
    }

    /// The distribution of the squares of A's diagonal.
    fn pivots(&self) -> Chi2 {
        Chi2::new(self.df - self.sides.rows.positions())
    }
}

impl Distribution for Wishart {
    fn support(&self) -> Constraint {
        Constraint::PositiveDefinite(self.sides.rows, self.sides.columns)
    }

    /// The density of A, with the Jacobian. The textbook terms would cancel at a large `df`.
    fn log_density(&self, x: Value) -> Value {
        let sides: Sides = self.sides;
        let Sides { rows, columns } = sides;
        let vectors: Dim = rows.hidden_alias("vector");
        let factor: Value = x.cholesky(rows, columns);
        let bartlett: Value =
            factor.rename(columns, vectors).solve_lower(self.scale_tril, rows, columns);
        let is_below: Value = vectors.positions().lt(rows.positions());
        let of_normals: Value = is_below.select(Normal::new(0.0, 1.0).log_density(bartlett), 0.0);

        let scales: Value = sides.diagonal(self.scale_tril);
        let roots: Value = sides.diagonal(factor);
        let of_pivots: Value = self.pivots().log_density((roots / scales).square());
        let row: Value = rows.positions();
        let log_jacobian: Value =
            (row + 2.0) * scales.ln() + (rows.size() - row - 1.0) * roots.ln();
        (of_normals.sum(vectors) + of_pivots - log_jacobian).sum(rows)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let Sides { rows, columns } = self.sides;
        let mut all: Vec<Parameter> =
            MultivariateNormal::new(0.0, self.scale_tril, rows, columns).parameters();
        all.push(Parameter::new("df - size + 1", self.df - rows.size() + 1.0, Positive));
        all
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let sides: Sides = self.sides;
        let Sides { rows, columns } = sides;
        let diagonal: Value = self.pivots().draw(&noise.without(columns))?.sqrt();
        let bartlett: Value = triangle(rows, columns, noise.normal(), diagonal, 0.0);
        let inner: Dim = rows.hidden_alias("inner");
        let lower: Value = sides.is_lower().select(self.scale_tril, 0.0).rename(columns, inner);
        Some(sides.times_its_transpose(lower.dot(bartlett.rename(rows, inner), inner)))
    }
}
