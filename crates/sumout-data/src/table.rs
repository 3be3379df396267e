//! Columns that have been read.

use sumout_model::record::quoted;
use sumout_model::{Data, ErrorKind, Result, new_error};

/// The columns that a [`Csv`](crate::Csv) has read, under the names that it was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    pub name: String,
    pub cells: Vec<f64>,
    pub labels: Vec<String>,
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
        Ok(&self.find(name)?.labels)
    }

    /// Every column as the input of its name.
    pub fn data(&self) -> Data<'_> {
        self.columns.iter().fold(Data::new(), |data, column| data.with(&column.name, &column.cells))
    }
}
