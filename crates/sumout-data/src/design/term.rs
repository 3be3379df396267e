//! What a user asks of a design.

use std::ops::Mul;

/// Some columns of a [`Design`](crate::Design), made from a column of the data. `a * b` is their
/// interaction: each column of one times each of the other, and neither alone.
///
/// ```
/// use sumout::{Design, Term, prelude::*};
///
/// let data = Data::new().with("day", Vec::from_iter(0..730));
/// let design = Design::learn([Term::spline("day", 4), Term::fourier("day", 365.25, 1)], &data)?;
/// assert_eq!(design.names()[3..], ["day.spline4", "day.sin1(365.25)", "day.cos1(365.25)"]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Term {
    pub(super) factors: Vec<Factor>,
}

#[derive(Clone, Debug)]
pub(super) struct Factor {
    pub column: String,
    pub recipe: Recipe,
}

#[derive(Clone, Debug)]
pub(super) enum Recipe {
    Number,
    Standardized,
    Indicators { baseline: String },
    Spline { columns: usize },
    Fourier { period: f64, harmonics: usize },
}

impl Term {
    fn of(column: &str, recipe: Recipe) -> Self {
        Self { factors: vec![Factor { column: column.into(), recipe }] }
    }

    /// The `column` as it is.
    pub fn number(column: &str) -> Self {
        Self::of(column, Recipe::Number)
    }

    /// The `column` less its mean, over its standard deviation, which divides by n - 1 as R's does.
    pub fn standardized(column: &str) -> Self {
        Self::of(column, Recipe::Standardized)
    }

    /// A column of 0 and 1 for each label of `column` but the `baseline`. A label that the training
    /// data lack is an error.
    pub fn indicators(column: &str, baseline: &str) -> Self {
        Self::of(column, Recipe::Indicators { baseline: baseline.into() })
    }

    /// So many `columns` of cubic B-splines, at least 3, with knots at quantiles, as R's `bs` gives.
    /// The model supplies the intercept. Beyond the training data, each goes on in a straight line.
    pub fn spline(column: &str, columns: usize) -> Self {
        Self::of(column, Recipe::Spline { columns })
    }

    /// A sine and a cosine for each of so many `harmonics` of a `period`, in the units of `column`.
    pub fn fourier(column: &str, period: f64, harmonics: usize) -> Self {
        Self::of(column, Recipe::Fourier { period, harmonics })
    }
}

impl Mul for Term {
    type Output = Self;

    fn mul(mut self, other: Self) -> Self {
        self.factors.extend(other.factors);
        self
    }
}
