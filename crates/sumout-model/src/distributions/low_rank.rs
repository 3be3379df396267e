//! The normal vector whose covariance is a diagonal plus a few factors.

use std::f64::consts::TAU;

use super::macros::parameters;
use super::multivariate::without_stand_ins;
use super::{Distribution, Noise, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::{Dim, Value};

/// A normal vector with mean `loc` and covariance W Wᵀ + diag(d), in time linear in its length.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let rank = m.dim("rank", 1);
///     let factor = m.constant((rows, rank), [1.0, 1.0]);
///     LowRankMultivariateNormal::new(0.0, factor, 1.0, rows, rank).log_prob(m.input("x", rows))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [1.0, 1.0]))?.value()[0];
/// // The covariance is [[2, 1], [1, 2]], with determinant 3; x has the squared distance 2 / 3.
/// let expected = f64::exp(-1.0 / 3.0) / (TAU * f64::sqrt(3.0));
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LowRankMultivariateNormal {
    loc: Value,
    cov_factor: Value,
    cov_diag: Value,
    rows: Dim,
    rank: Dim,
}

impl LowRankMultivariateNormal {
    /// A vector along `rows`. W is `cov_factor`, over `rows` and `rank`, and d is `cov_diag`.
    #[track_caller]
    pub fn new(
        loc: impl Into<Value>,
        cov_factor: Value,
        cov_diag: impl Into<Value>,
        rows: impl Into<Dim>,
        rank: impl Into<Dim>,
    ) -> Self {
        Self {
            loc: loc.into(),
            cov_factor,
            cov_diag: cov_diag.into(),
            rows: rows.into(),
            rank: rank.into(),
        }
    }

    /// The same around 0, with an independent standard normal in the place of each number that is
    /// not `present`.
    fn filled(&self, present: Value) -> Self {
        Self {
            loc: 0.0.into(),
            cov_factor: present.select(self.cov_factor, 0.0),
            cov_diag: present.select(self.cov_diag, 1.0),
            ..*self
        }
    }

    /// The Cholesky factor of I + Wᵀ W / d, over the rank and `other`.
    fn capacitance_factor(&self, other: Dim) -> Value {
        let Self { cov_factor, cov_diag, rows, rank, .. } = *self;
        let gram = (cov_factor / cov_diag).dot(cov_factor.rename(rank, other), rows);
        let identity = rank.positions().eq(other.positions());
        (gram + identity).cholesky(rank, other)
    }
}

impl Distribution for LowRankMultivariateNormal {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.rows]
    }

    fn log_density(&self, x: Value) -> Value {
        let Self { loc, cov_factor, cov_diag, rows, rank } = *self;
        let other = self.rank.hidden_alias("column");
        let weighted = cov_factor / cov_diag;
        let root = self.capacitance_factor(other);
        let solve = |b: Value| {
            b.solve_lower(root, rank, other).solve_lower_transposed(root, rank, other).detach()
        };
        // The Mahalanobis distance is a minimum over the factors' scores. In that form it is a sum
        // of squares, which cannot cancel, and the scores need no gradient. A second solve corrects
        // the rounding of the first.
        let scores = solve(weighted.dot(x - loc, rows));
        let rough = (x - loc) - cov_factor.dot(scores, rank);
        let correction = solve(weighted.dot(rough, rows) - scores);
        let residual = rough - cov_factor.dot(correction, rank);
        let by_row = residual.square() / cov_diag + cov_diag.ln() + TAU.ln();
        -0.5 * by_row.sum(rows)
            - (0.5 * (scores + correction).square() + root.rename(other, rank).ln()).sum(rank)
    }

    fn parameters(&self) -> Vec<Parameter> {
        parameters!(self; loc: Real, cov_factor: Real, cov_diag: Positive)
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let scores = noise.without(self.rows).and(self.rank).normal();
        let mean = self.loc + self.cov_factor.dot(scores, self.rank);
        Some(mean + self.cov_diag.sqrt() * noise.normal())
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(without_stand_ins(&self.filled(present), x - self.loc, present, self.rows))
    }

    /// Matheron's rule, in which the data reach the other numbers only through the factors.
    fn draw_given(&self, x: Value, present: Value, draw: Value, _: &Noise) -> Value {
        let Self { rows, rank, .. } = *self;
        let other = rank.hidden_alias("column");
        let filled = self.filled(present);
        let root = filled.capacitance_factor(other);
        let miss = present.select(x - draw, 0.0);
        let pull = (filled.cov_factor / filled.cov_diag).dot(miss, rows);
        let scores = pull.solve_lower(root, rank, other).solve_lower_transposed(root, rank, other);
        draw + self.cov_factor.dot(scores, rank)
    }
}
