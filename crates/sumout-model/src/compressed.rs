//! The inputs that a sparse matrix is made of, and the lengths of its rows.

use std::collections::BTreeMap;

/// What ends the name of the input that has the entries' values,
pub(crate) const VALUES: &str = " (entries)";
/// their rows,
pub(crate) const ROWS: &str = " (rows of entries)";
/// and their columns.
pub(crate) const COLUMNS: &str = " (columns of entries)";
/// The same for a 0 in each row, by which the data size the rows and say which they have.
pub(crate) const ZEROS: &str = " (rows)";

pub(crate) const PARTS: [&str; 4] = [VALUES, ROWS, COLUMNS, ZEROS];

/// The sparse matrix that the input `name` is a part of, if any.
pub fn matrix_of(name: &str) -> Option<&str> {
    PARTS.iter().find_map(|part| name.strip_suffix(part))
}

/// How many rows have each number of entries.
#[derive(Clone, Debug, Default)]
pub struct RowLengths(BTreeMap<usize, usize>);

impl RowLengths {
    /// Counts one more row, of `len` entries.
    pub fn add(&mut self, len: usize) {
        *self.0.entry(len).or_default() += 1;
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.0.values().sum()
    }

    /// The most entries in a batch of so many `rows`. One that spans two shuffles may have a row
    /// twice.
    pub fn most_entries(&self, mut rows: usize) -> usize {
        let mut entries: usize = 0;
        for (&len, &count) in self.0.iter().rev() {
            let taken: usize = rows.min(2 * count);
            entries += taken * len;
            rows -= taken;
        }
        entries
    }
}
