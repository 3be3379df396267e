//! Design matrices: the steps between a table's columns and a model's predictors.
//!
//! ```text
//! Term ─learn, on the training data→ Basis ─apply, to any data→ some columns
//! ```

mod basis;
mod spline;
mod term;

use rustc_hash::FxHashSet;
use sumout_model::{Column, Data, ErrorKind, Result, computed, new_error, unknown_name};

use self::basis::{Basis, Reading};
pub use self::term::Term;

/// A matrix with more numbers is refused.
const MOST_CELLS: usize = 1 << 31;
const MOST_COLUMNS: usize = 1 << 20;

/// Some [`Term`]s, with what they have learnt from the training data: means, labels and knots. It
/// applies just that to any other data, so a new row gets the predictors that it would have had then.
///
/// ```
/// use sumout::{Design, Term, prelude::*};
///
/// let data = Data::new().with("age", [20, 30, 40]).with("diet", Column::of_labels(["a", "b", "a"]));
/// let age = Term::standardized("age");
/// let diet = Term::indicators("diet", "a");
/// let design = Design::learn([age.clone(), diet.clone(), age * diet], &data)?;
/// assert_eq!(design.names(), ["age", "diet=b", "age:diet=b"]);
///
/// let new = Data::new().with("age", [50]).with("diet", Column::of_labels(["b"]));
/// assert_eq!(design.matrix(&new)?.to_vec(), [2.0, 1.0, 2.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Design {
    /// The factors of each term.
    terms: Vec<Vec<Basis>>,
    names: Vec<String>,
}

fn too_large<T>(what: &str) -> Result<T> {
    let message: String = format!(
        "the design has more than {what}; give a column of many labels to `m.indices` instead"
    );
    new_error(ErrorKind::TooLarge, message).fail()
}

impl Design {
    /// Has each of `terms` look at its columns in `data`.
    pub fn learn(terms: impl IntoIterator<Item = Term>, data: &Data) -> Result<Self> {
        let mut design = Self { terms: Vec::new(), names: Vec::new() };
        for term in terms {
            let bases = term.factors.into_iter().map(|factor| Basis::learn(factor, data));
            let bases: Vec<Basis> = bases.collect::<Result<_>>()?;
            let count: usize = bases.iter().map(Basis::width).fold(1, usize::saturating_mul);
            if count > MOST_COLUMNS - design.names.len() {
                return too_large("2²⁰ columns");
            }
            let crossed = |left: Vec<String>, right: Vec<String>| {
                left.iter().flat_map(|a| right.iter().map(move |b| format!("{a}:{b}"))).collect()
            };
            design.names.extend(bases.iter().map(Basis::names).reduce(crossed).unwrap_or_default());
            design.terms.push(bases);
        }
        let mut seen: FxHashSet<&String> = FxHashSet::default();
        if let Some(name) = design.names.iter().find(|&name| !seen.insert(name)) {
            let message: &str = "two terms give a column of this name; leave one out";
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        if design.terms.is_empty() {
            return new_error(ErrorKind::InvalidSetting, "a design has no terms; give it one")
                .fail();
        }
        Ok(design)
    }

    /// The name of each of its columns, for [`Data::labels`].
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The mean and the standard deviation by which `column` is standardised, to turn results back.
    pub fn standardization(&self, column: &str) -> Result<[f64; 2]> {
        let known = || self.terms.iter().flatten().filter_map(Basis::standardization);
        match known().find(|&(name, _)| name == column) {
            Some((_, moments)) => Ok(moments),
            None => {
                unknown_name(column, "standardised column", known().map(|(name, _)| name)).fail()
            }
        }
    }

    /// An input over the rows of `data` and its columns. Where a cell is missing, so is each column
    /// that is made from it.
    pub fn matrix(&self, data: &Data) -> Result<Column<'static>> {
        let read = |bases| Reading::all(bases, data);
        let terms: Vec<Vec<Reading>> =
            self.terms.iter().map(|own| read(own)).collect::<Result<_>>()?;
        let rows: usize = terms[0][0].rows_with(terms.iter().flatten())?;
        if rows.saturating_mul(self.names.len()) > MOST_CELLS {
            return too_large("2³¹ numbers");
        }
        let mut cells: Vec<f64> = Vec::new();
        if cells.try_reserve_exact(rows * self.names.len()).is_err() {
            return too_large("memory holds");
        }
        let mut factor: Vec<f64> = Vec::new();
        let mut product: Vec<f64> = Vec::new();
        for (row, readings) in (0..rows).flat_map(|row| terms.iter().map(move |own| (row, own))) {
            let first: usize = cells.len();
            cells.push(1.0);
            for reading in readings {
                reading.at(row, &mut factor)?;
                product.clear();
                product
                    .extend(cells.drain(first..).flat_map(|a| factor.iter().map(move |b| a * b)));
                cells.extend(&product);
            }
        }
        Ok(computed(vec![rows, self.names.len()], move |at| cells[at]))
    }
}
