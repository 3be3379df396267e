//! One column of a CSV file as it is being read.

use rustc_hash::FxHashMap;

use super::numbers::{Ambiguity, Marks, Numbers, is_missing};
use crate::table::Column;

pub enum Cells {
    Numbers(Numbers),
    Labels {
        /// Each row's position among the labels, or NaN.
        codes: Vec<f64>,
        positions: FxHashMap<String, usize>,
    },
}

/// `cause` with the place of its cell.
pub fn at_cell(line: u64, name: &str, cause: &str) -> String {
    format!("line {line}, column `{name}`: {cause}")
}

impl Cells {
    pub fn push(&mut self, cell: &str, line: u64) -> Result<(), String> {
        match self {
            Self::Numbers(numbers) => numbers.push(cell, line)?,
            Self::Labels { codes, .. } if is_missing(cell) => codes.push(f64::NAN),
            Self::Labels { .. } if cell.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(format!("`{cell}` is not UTF-8; save the file as UTF-8"));
            }
            Self::Labels { codes, positions } => {
                let code = positions.get(cell).copied().unwrap_or(positions.len());
                if code == positions.len() {
                    positions.insert(cell.into(), code);
                }
                codes.push(code as f64);
            }
        }
        Ok(())
    }

    /// The column called `name`; see [`Numbers::finish`].
    pub fn finish(self, name: &str, marks: Marks, expects_points: bool) -> Result<Column, String> {
        match self {
            Self::Numbers(numbers) => match numbers.finish(marks, expects_points) {
                Ok(cells) => Ok(Column { name: name.into(), cells, labels: None }),
                Err(Ambiguity { cell, line }) => {
                    let cause = format!(
                        "`{cell}` could have a decimal mark or a thousands mark; say which mark \
                         is decimal with `Csv::decimal_comma`"
                    );
                    Err(at_cell(line, name, &cause))
                }
            },
            Self::Labels { codes, positions } => {
                let mut labels = vec![String::new(); positions.len()];
                for (label, position) in positions {
                    labels[position] = label;
                }
                Ok(Column { name: name.into(), cells: codes, labels: Some(labels.into()) })
            }
        }
    }
}
