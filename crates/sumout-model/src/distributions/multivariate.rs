//! The normal vector with a full covariance.

use std::f64::consts::TAU;

use super::{Distribution, Hints, Noise, Parameter};
use crate::Constraint::{self, Positive, Real};
use crate::gaussian::GaussianParts;
use crate::value::Sides;
use crate::{Dim, Value};

const NOT_TRIANGULAR: &str = "its `scale_tril` has numbers above the diagonal, which are ignored; \
    if it is a covariance pass its `cholesky`, and if it is an upper factor swap its dimensions";
const NOT_SYMMETRIC: &str = "its matrix is not symmetric, and only the lower triangle is read; \
    if it is a Cholesky factor, use `MultivariateNormal::new`";

/// How far from symmetric a matrix may be, as a share of the largest that an element can be.
const SYMMETRY_TOLERANCE: f64 = 1e-3;
/// Up to this many rows, the adjoint of a factorisation costs too little to be worth avoiding.
const SMALL_MATRIX: usize = 32;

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
    /// The lower Cholesky factor of the covariance, or of the precision.
    factor: Value,
    given: Given,
    sides: Sides,
}

/// What the user has given for the spread.
#[derive(Clone, Copy, Debug)]
enum Given {
    Factor,
    Covariance(Value),
    Precision(Value),
}

impl MultivariateNormal {
    /// A vector along `rows`. L is the lower triangle of `scale_tril`, whose `columns` are an alias
    /// of `rows`. A fit warns of any number above the diagonal.
    #[track_caller]
    pub fn new(
        loc: impl Into<Value>,
        scale_tril: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        let sides = Sides::new(rows, columns);
        Self { loc: loc.into(), factor: scale_tril, given: Given::Factor, sides }
    }

    /// The same from a positive definite `covariance`. A fit warns if it is not symmetric.
    #[track_caller]
    pub fn from_covariance(
        loc: impl Into<Value>,
        covariance: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        let sides = Sides::new(rows, columns);
        let factor: Value = covariance.cholesky(sides.rows, sides.columns);
        Self { loc: loc.into(), factor, given: Given::Covariance(covariance), sides }
    }

    /// The same from the inverse of the covariance.
    #[track_caller]
    pub fn from_precision(
        loc: impl Into<Value>,
        precision: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        let given = Given::Precision(precision);
        Self { given, ..Self::from_covariance(loc, precision, rows, columns) }
    }

    fn covariance(&self) -> Value {
        let Self { factor, sides, .. } = *self;
        if let Given::Precision(_) = self.given {
            return sides.solve_twice(factor, sides.is_diagonal());
        }
        if let Some(matrix) = sides.factorised(factor) {
            return sides.is_lower().select(matrix, sides.transposed(matrix));
        }
        sides.times_its_transpose(sides.is_lower().select(factor, 0.0))
    }

    /// The Cholesky factor of the covariance, with an independent standard normal in the place of
    /// each number that is not `present`. So all patterns of gaps have one shape.
    pub(super) fn factor_of_present(&self, present: Value) -> Value {
        let Sides { rows, columns } = self.sides;
        let present: Value = present.broadcast(rows);
        let are_present: Value = present & present.rename(rows, columns);
        are_present.select(self.covariance(), self.sides.is_diagonal()).cholesky(rows, columns)
    }

    /// The log density of `residual`, from a `factor` of the covariance.
    fn whitened_density(&self, residual: Value, factor: Value) -> Value {
        let Sides { rows, columns } = self.sides;
        let standard: Value = residual.solve_lower(factor, rows, columns);
        let log_scales: Value = self.sides.diagonal(factor).ln();
        (-0.5 * standard.square() - (log_scales + 0.5 * TAU.ln())).sum(rows)
    }

    /// The covariance K, if it is large and has one vector r. The gradient in K is then
    /// (α αᵀ - K⁻¹) / 2 for α = K⁻¹ r, at a quarter of the cost of the factorisation's adjoint.
    fn large_covariance(&self, residual: Value) -> Option<Value> {
        let is_small: bool = self.sides.rows.fixed_size().is_some_and(|size| size <= SMALL_MATRIX);
        let is_shared: bool = !residual.dims_without(&self.factor.dims_without(&[])).is_empty();
        self.sides.factorised(self.factor).filter(|_| !is_small && !is_shared)
    }

    fn density_from_precision(&self, residual: Value, precision: Value) -> Value {
        let Self { factor, sides, .. } = *self;
        let Sides { rows, columns } = sides;
        let residual: Value = residual.broadcast(rows);
        let distance: Value = factor.detach().dot(residual, rows).square().sum(columns);
        let held: Value = residual.detach();
        let change: Value =
            sides.half(precision).dot(held, rows).dot(held.rename(rows, columns), columns);
        let constant: Value = precision.log_determinant(rows, columns) - TAU.ln() * rows.size();
        0.5 * (constant - distance) - change.tangent()
    }

    pub(super) fn gaussian_form(&self, present: Option<Value>) -> GaussianParts {
        let Sides { rows, columns } = self.sides;
        let scale: Value = match (present, self.given) {
            (Some(present), _) => self.factor_of_present(present),
            (None, Given::Precision(_)) => self.covariance().cholesky(rows, columns),
            (None, _) => self.factor,
        };
        GaussianParts { sides: Some(self.sides), ..GaussianParts::new(self.loc, scale) }
    }
}

impl Distribution for MultivariateNormal {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.sides.rows]
    }

    fn log_density(&self, x: Value) -> Value {
        let sides: Sides = self.sides;
        let Sides { rows, columns } = sides;
        let residual: Value = x - self.loc;
        if let Given::Precision(precision) = self.given {
            return self.density_from_precision(residual, precision);
        }
        let Some(covariance) = self.large_covariance(residual) else {
            return self.whitened_density(residual, self.factor);
        };
        let factor: Value = self.factor.detach();
        let alpha: Value = sides.solve_twice(factor, residual.detach());
        let slope: Value = alpha * alpha.rename(rows, columns) - sides.inverse_of_product(factor);
        let of_covariance: Value = sides.half(covariance).dot(slope, (rows, columns));
        let of_residual: Value = (alpha * residual).sum(rows);
        self.whitened_density(residual.detach(), factor) + (of_covariance - of_residual).tangent()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let sides: Sides = self.sides;
        let diagonal: Value = sides.diagonal(self.factor);
        let (name, shape): (&str, Parameter) = match self.given {
            Given::Factor => {
                let is_ignored: Value = !sides.is_lower() & self.factor.abs().gt(0.0);
                let shape = Parameter::new("scale_tril", 1.0 - is_ignored, Positive);
                ("diagonal of scale_tril", shape.or_warn(NOT_TRIANGULAR))
            }
            Given::Covariance(matrix) | Given::Precision(matrix) => {
                let scales: Value = sides.diagonal(matrix).sqrt();
                let largest: Value = scales * scales.rename(sides.rows, sides.columns);
                let gap: Value = (matrix - sides.transposed(matrix)).abs();
                let differs: Value = gap.gt(SYMMETRY_TOLERANCE * largest);
                let shape = Parameter::new("matrix", 1.0 - differs, Positive);
                ("diagonal of the Cholesky factor", shape.or_warn(NOT_SYMMETRIC))
            }
        };
        let has_pivots: bool = sides.factorised(self.factor).is_some();
        let diagonal = Parameter { has_pivots, ..Parameter::new(name, diagonal, Positive) };
        vec![Parameter::new("loc", self.loc, Real), diagonal, shape]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let Sides { rows, columns } = self.sides;
        if let Given::Precision(_) = self.given {
            return Some(
                self.loc + noise.normal().solve_lower_transposed(self.factor, rows, columns),
            );
        }
        let lower: Value = self.sides.is_lower().select(self.factor, 0.0);
        Some(self.loc + lower.dot(noise.normal().rename(rows, columns), columns))
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let Sides { rows, columns } = self.sides;
        let filled = Self::new(0.0, self.factor_of_present(present), rows, columns);
        Some(without_stand_ins(&filled, x - self.loc, present, rows))
    }

    /// Matheron's rule: the plain draw, plus the regression on how far it misses the data.
    fn draw_given(&self, x: Value, present: Value, draw: Value, _: &Noise) -> Value {
        let Sides { rows, columns } = self.sides;
        let miss: Value = present.select(x - draw, 0.0);
        let weights: Value = self.sides.solve_twice(self.factor_of_present(present), miss);
        draw + self.covariance().dot(weights.rename(rows, columns), columns)
    }

    fn hints(&self) -> Hints {
        Hints::gaussian(*self, Self::gaussian_form)
    }
}

/// The log density of the `residuals` that are `present`, from a distribution in which standard
/// normals stand in for the others.
pub(super) fn without_stand_ins(
    filled: &dyn Distribution,
    residuals: Value,
    present: Value,
    rows: Dim,
) -> Value {
    let stand_ins = (!present).broadcast(rows).sum(rows);
    filled.log_density(present.select(residuals, 0.0)) + 0.5 * TAU.ln() * stand_ins
}
