//! Columns that have been read.

use std::sync::Arc;

use sumout_model::record::quoted;
use sumout_model::{Data, ErrorKind, Result, coded, new_error};

/// The columns that a [`Csv`](crate::Csv) has read, under the names that it was given.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let text = "width,depth\n2,3\n4,5\n";
/// let table = Csv::new().numbers(["width", "depth"]).read_from(text.as_bytes())?;
/// assert_eq!(table.rows(), 2);
/// assert_eq!(table.matrix(["depth", "width"])?, [3.0, 2.0, 5.0, 4.0]);
///
/// let areas = Expression::new(|m| {
///     let rows = m.dim("rows", ..);
///     m.input("width", rows) * m.input("depth", rows)
/// });
/// assert_eq!(**areas.evaluate(&table.data())?.value(), [6.0, 20.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub name: String,
    pub cells: Vec<f64>,
    /// None for numbers.
    pub labels: Option<Arc<[String]>>,
}

impl Table {
    fn find(&self, name: &str) -> Result<&Column> {
        if let Some(column) = self.columns.iter().find(|column| column.name == name) {
            return Ok(column);
        }
        let read = quoted(self.columns.iter().map(|column| column.name.as_str()));
        let message = format!("this column was not read; those that were are {read}");
        new_error(ErrorKind::UnknownName, message).site(name).fail()
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    /// A column's numbers, or the positions of its labels. A missing cell is NaN.
    pub fn column(&self, name: &str) -> Result<&[f64]> {
        Ok(&self.find(name)?.cells)
    }

    /// A text column's distinct labels, in the order in which they first appear.
    pub fn labels(&self, name: &str) -> Result<&[String]> {
        Ok(self.find(name)?.labels.as_deref().unwrap_or_default())
    }

    /// Several columns of numbers side by side, row after row: an input over rows and features.
    pub fn matrix<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<f64>> {
        let mut columns: Vec<&[f64]> = Vec::new();
        for name in names {
            let column = self.find(name)?;
            if column.labels.is_some() {
                let message =
                    "it holds labels, not numbers; leave it out, and declare it with `indices`";
                return new_error(ErrorKind::InvalidInput, message).site(name).fail();
            }
            columns.push(&column.cells);
        }
        Ok((0..self.rows()).flat_map(|row| columns.iter().map(move |cells| cells[row])).collect())
    }

    /// Every column as the input of its name. A text column is for `indices`, and labels their
    /// dimension.
    pub fn data(&self) -> Data<'_> {
        let mut data = Data::new();
        for Column { name, cells, labels } in &self.columns {
            data = match labels {
                Some(labels) => data.with(name, coded(cells, labels.clone())),
                None => data.with(name, cells),
            };
        }
        data
    }
}
