//! The relatives of Student's t: its absolute value, and the vector.

use std::f64::consts::{LN_2, TAU};

use super::cdf::standard;
use super::macros::{distribution, family, parameters};
use super::sampling::{ENDLESS, ln_standard_gamma};
use super::{Distribution, LogTails, MultivariateNormal, Noise, Parameter, StudentT};
use crate::Constraint::{self, NonNegative, Positive, Real};
use crate::value::Sides;
use crate::{Dim, Value};

distribution! {
    /// The absolute value of a [`StudentT`] centred on 0, on 0 and above. `df` may be infinite.
    ///
    /// ```
    /// use sumout::{Expression, prelude::*};
    ///
    /// let log_prob = Expression::new(|m| HalfStudentT::new(2.0, 3.0).log_prob(m.input("x", ())));
    /// let found = log_prob.evaluate(&Data::new().with("x", 3.0))?.value()[0];
    /// // With 2 degrees of freedom, 2 (2 + z²)^(-3/2) / scale, with z = 3 / 3.
    /// let expected = 2.0 * f64::powf(3.0, -1.5) / 3.0;
    /// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    HalfStudentT(df: Positive, scale: Positive) on NonNegative,
    |x| StudentT::new(df, 0.0, scale).log_density(x) + LN_2,
    |noise| StudentT::new(df, 0.0, scale).draw(noise)?.abs();

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        Some(standard::half_student_tails(self.df, x / self.scale))
    }
}

/// A normal vector with covariance L Lᵀ, divided by the root of one χ² draw over its `df`, and
/// moved to `loc`. `df` may be infinite.
///
/// ```
/// use std::f64::consts::TAU;
/// use sumout::{Expression, prelude::*};
///
/// let log_prob = Expression::new(|m| {
///     let rows = m.dim("rows", 2);
///     let columns = rows.alias("columns");
///     let factor = m.constant((rows, columns), [[2.0, 0.0], [1.0, 3.0]]);
///     MultivariateStudentT::new(4.0, 0.0, factor, rows, columns).log_prob(m.input("x", rows))
/// });
/// let found = log_prob.evaluate(&Data::new().with("x", [2.0, 1.0]))?.value()[0];
/// // x is L (1, 0), and the determinant of L is 2 × 3.
/// let expected = f64::powf(1.0 + 1.0 / 4.0, -3.0) / (TAU * 2.0 * 3.0);
/// approx::assert_relative_eq!(found.exp(), expected, max_relative = 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MultivariateStudentT {
    df: Value,
    loc: Value,
    scale_tril: Value,
    sides: Sides,
}

impl MultivariateStudentT {
    /// A vector along `rows`. L is the lower triangle of `scale_tril`, whose `columns` are an alias
    /// of `rows`.
    #[track_caller]
    pub fn new(
        df: impl Into<Value>,
        loc: impl Into<Value>,
        scale_tril: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Self {
        Self { df: df.into(), loc: loc.into(), scale_tril, sides: Sides::new(rows, columns) }
    }

    fn normal(&self, loc: impl Into<Value>) -> MultivariateNormal {
        MultivariateNormal::new(loc, self.scale_tril, self.sides.rows, self.sides.columns)
    }

    fn half_df(&self) -> Value {
        0.5 * self.df.minimum(ENDLESS)
    }

    /// Half the squared length of `residual`, in the units of `factor`.
    fn half_distance(&self, residual: Value, factor: Value) -> Value {
        let Sides { rows, columns } = self.sides;
        0.5 * residual.broadcast(rows).solve_lower(factor, rows, columns).square().sum(rows)
    }

    /// The log density of a `residual` that has `count` numbers, under `factor`.
    fn density_of(&self, residual: Value, factor: Value, count: Value) -> Value {
        let shape: Value = self.half_df();
        let half_count: Value = 0.5 * count;
        let constant: Value = shape.ln_gamma_rise(half_count) - half_count * (TAU * shape).ln();
        let log_volume: Value = self.sides.diagonal(factor).ln().sum(self.sides.rows);
        let spread: Value = (self.half_distance(residual, factor) / shape).ln_1p();
        constant - log_volume - (shape + half_count) * spread
    }

    /// The stretch of a normal whose precision is gamma with `shape` and `rate`.
    fn stretch(&self, shape: Value, rate: Value, noise: &Noise) -> Value {
        (0.5 * (rate.ln() - ln_standard_gamma(shape, &noise.without(self.sides.rows)))).exp()
    }

    fn count(&self, present: Value) -> Value {
        present.broadcast(self.sides.rows).sum(self.sides.rows)
    }
}

impl Distribution for MultivariateStudentT {
    fn support(&self) -> Constraint {
        Real
    }

    fn event_dims(&self) -> Vec<Dim> {
        vec![self.sides.rows]
    }

    fn log_density(&self, x: Value) -> Value {
        self.density_of(x - self.loc, self.scale_tril, self.sides.rows.size())
    }

    fn parameters(&self) -> Vec<Parameter> {
        [parameters!(self; df: Positive), self.normal(self.loc).parameters()].concat()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        let normal: Value = self.normal(0.0).draw(noise)?;
        Some(self.loc + normal * self.stretch(self.half_df(), self.half_df(), noise))
    }

    fn log_marginal(&self, x: Value, present: Value) -> Option<Value> {
        let factor: Value = self.normal(0.0).factor_of_present(present);
        Some(self.density_of(present.select(x - self.loc, 0.0), factor, self.count(present)))
    }

    /// Draws the stretch given the numbers that are present, and then conditions that normal.
    fn draw_given(&self, x: Value, present: Value, _: Value, noise: &Noise) -> Value {
        let normal: MultivariateNormal = self.normal(0.0);
        let residual: Value = present.select(x - self.loc, 0.0);
        let shape: Value = self.half_df() + 0.5 * self.count(present);
        let rate: Value =
            self.half_df() + self.half_distance(residual, normal.factor_of_present(present));
        let plain: Value = normal.draw(noise).expect("a normal has a sampler");
        let stretched: Value = plain * self.stretch(shape, rate, noise);
        self.loc + normal.draw_given(residual, present, stretched, noise)
    }
}
