//! Distributions of correlated vectors, and of their correlations.

use std::f64::consts::{LN_2, PI, TAU};

use super::macros::parameters;
use super::sampling::ln_standard_gamma;
use super::{Distribution, Noise, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::{Dim, Value};

const NOT_TRIANGULAR: &str = "its `scale_tril` has numbers above the diagonal, which are ignored; \
    if it is a covariance pass its `cholesky`, and if it is an upper factor swap its dimensions";

/// A normal vector with mean `loc` and covariance L Lᵀ.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let columns = rows.alias("columns");
///     let factor = m.constant((rows, columns), [[2.0, 0.0], [1.0, 3.0]]);
///     MultivariateNormal::new(0.0, factor, rows, columns).log_prob(m.input("x", rows))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [2.0, 1.0]))?.value()[0];
/// // x is L (1, 0), and the determinant of L is 2 × 3.
/// let expected = f64::exp(-0.5) / (TAU * 2.0 * 3.0);
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MultivariateNormal {
    loc: Value,
    scale_tril: Value,
    rows: Dim,
    columns: Dim,
}

impl MultivariateNormal {
    /// A vector along `rows`. L is the lower triangle of `scale_tril`, whose `columns` are an alias
    /// of `rows`; [`Value::cholesky`] makes it from a covariance. A fit warns of any number above
    /// the diagonal.
    #[track_caller]
    pub fn new(
        loc: impl Into<Value>,
        scale_tril: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        Self { loc: loc.into(), scale_tril, rows: rows.into(), columns: columns.into() }
    }

    fn diagonal(&self) -> Value {
        self.scale_tril.rename(self.columns, self.rows)
    }

    fn is_lower(&self) -> Value {
        self.columns.positions().le(self.rows.positions())
    }

    fn covariance(&self) -> Value {
        let Self { scale_tril, rows, columns, .. } = *self;
        let inner = rows.hidden_alias("inner");
        let lower = self.is_lower().select(scale_tril, 0.0).rename(columns, inner);
        lower.dot(lower.rename(rows, columns), inner)
    }

    /// The Cholesky factor of the covariance, with an independent standard normal in the place of
    /// each number that is not `present`. So all patterns of gaps have one shape.
    fn factor_of_present(&self, present: Value) -> Value {
        let Self { rows, columns, .. } = *self;
        let present = present.broadcast(rows);
        let are_present = present & present.rename(rows, columns);
        let identity = rows.positions().eq(columns.positions());
        are_present.select(self.covariance(), identity).cholesky(rows, columns)
    }
}

impl Distribution for MultivariateNormal {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.rows]
    }

    fn log_density(&self, x: Value) -> Value {
        let standard = (x - self.loc).solve_lower(self.scale_tril, self.rows, self.columns);
        (-0.5 * standard.square() - (self.diagonal().ln() + 0.5 * TAU.ln())).sum(self.rows)
    }

    fn parameters(&self) -> Vec<Parameter> {
        let is_ignored = !self.is_lower() & self.scale_tril.abs().gt(0.0);
        vec![
            Parameter::new("loc", self.loc, Real),
            Parameter::new("diagonal of scale_tril", self.diagonal(), Positive),
            Parameter::new("scale_tril", 1.0 - is_ignored, Positive).or_warn(NOT_TRIANGULAR),
        ]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let lower = self.is_lower().select(self.scale_tril, 0.0);
        Some(self.loc + lower.dot(noise.normal().rename(self.rows, self.columns), self.columns))
    }

    fn has_marginals(&self) -> bool {
        true
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let filled = Self::new(0.0, self.factor_of_present(present), self.rows, self.columns);
        Some(without_stand_ins(&filled, x - self.loc, present, self.rows))
    }

    /// Matheron's rule: the plain draw, plus the regression on how far it misses the data.
    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
        let Self { rows, columns, .. } = *self;
        let factor = self.factor_of_present(present);
        let miss = present.select(x - draw, 0.0);
        let halfway = miss.solve_lower(factor, rows, columns);
        let weights = halfway.solve_lower_transposed(factor, rows, columns);
        draw + self.covariance().dot(weights.rename(rows, columns), columns)
    }
}

/// The log density of the `residuals` that are `present`, from a distribution in which standard
/// normals stand in for the others.
fn without_stand_ins(
    filled: &dyn Distribution,
    residuals: Value,
    present: Value,
    rows: Dim,
) -> Value {
    let stand_ins = (!present).broadcast(rows).sum(rows);
    filled.log_density(present.select(residuals, 0.0)) + 0.5 * TAU.ln() * stand_ins
}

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

    fn has_marginals(&self) -> bool {
        true
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        Some(without_stand_ins(&self.filled(present), x - self.loc, present, self.rows))
    }

    /// Matheron's rule, in which the data reach the other numbers only through the factors.
    fn draw_given(&self, x: Value, present: Value, draw: Value) -> Value {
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
