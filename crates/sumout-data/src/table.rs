//! Columns that have been read.

use std::sync::Arc;

use sumout_model::record::quoted;
use sumout_model::{Data, ErrorKind, Result, coded, new_error};

/// The columns that a [`Csv`](crate::Csv) has read, under the names that it was given.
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
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let read = quoted(self.columns.iter().map(|column| column.name.as_str()));
            new_error(
                ErrorKind::UnknownName,
                format!("this column was not read; those that were are {read}"),
            )
            .site(name)
            .into()
        })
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
        let numbers = |name: &str| match self.find(name)? {
            Column { cells, labels: None, .. } => Ok(cells),
            _ => new_error(
                ErrorKind::InvalidInput,
                "it holds labels, not numbers; leave it out, and declare it with `indices`",
            )
            .site(name)
            .fail(),
        };
        let columns: Vec<&Vec<f64>> = names.into_iter().map(numbers).collect::<Result<_>>()?;
        Ok((0..self.rows()).flat_map(|row| columns.iter().map(move |cells| cells[row])).collect())
    }

    /// Every column as the input of its name. A text column is for `indices`, and labels their dimension.
    pub fn data(&self) -> Data<'_> {
        self.columns.iter().fold(Data::new(), |data, Column { name, cells, labels }| match labels {
            Some(labels) => data.with(name, coded(cells, labels.clone())),
            None => data.with(name, cells),
        })
    }
}
