//! Decoded rows, as plain numbers.

use std::ops::Range;

use sumout_model::{Batch, Column, Data, computed};

use super::table::Table;
use crate::cells::Cells;
use crate::extent::{Extent, labelled};

/// One input.
#[derive(Debug, Default)]
struct Stored {
    /// The padded rows, or the values of sparse ones,
    numbers: Vec<f64>,
    /// which also have keys, and where each row's entries start.
    keys: Vec<f64>,
    starts: Vec<usize>,
}

#[derive(Debug)]
pub struct Rows {
    inputs: Vec<Stored>,
    len: usize,
    /// The number of each in its table, if those are wanted.
    numbers: Option<Vec<u32>>,
}

impl Rows {
    /// None yet, with room for `len`.
    pub fn new(table: &Table, len: usize, is_numbered: bool) -> Self {
        let room = |extent: &Extent| match extent.lengths {
            Some(_) => Stored { starts: vec![0], ..Stored::default() },
            None => {
                Stored { numbers: Vec::with_capacity(len * extent.width()), ..Stored::default() }
            }
        };
        Self {
            inputs: table.chosen.extents.iter().map(room).collect(),
            len: 0,
            numbers: is_numbered.then(|| Vec::with_capacity(len)),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
        self.numbers.iter_mut().for_each(Vec::clear);
        for Stored { numbers, keys, starts } in &mut self.inputs {
            numbers.clear();
            keys.clear();
            starts.truncate(1);
        }
    }

    /// Appends some `rows` of each input's `cells`. The first has this `number`.
    pub fn append(&mut self, table: &Table, cells: &[Cells], rows: Range<usize>, number: usize) {
        self.len += rows.len();
        if let Some(numbers) = &mut self.numbers {
            numbers.extend(number as u32..(number + rows.len()) as u32);
        }
        for ((own, cells), extent) in self.inputs.iter_mut().zip(cells).zip(&table.chosen.extents) {
            if extent.lengths.is_none() {
                cells.pad(rows.clone(), &extent.widths, &mut own.numbers);
                continue;
            }
            for row in rows.clone() {
                for [key, value] in cells.entries(row) {
                    own.keys.push(key);
                    own.numbers.push(value);
                }
                own.starts.push(own.keys.len());
            }
        }
    }

    /// Appends the `picked` rows of `other`.
    pub fn take_from(&mut self, table: &Table, other: &Self, picked: &[u32]) {
        self.len += picked.len();
        let picked = || picked.iter().map(|&row| row as usize);
        if let Some((own, theirs)) = self.numbers.as_mut().zip(other.numbers.as_deref()) {
            own.extend(picked().map(|row| theirs[row]));
        }
        for ((own, theirs), extent) in
            self.inputs.iter_mut().zip(&other.inputs).zip(&table.chosen.extents)
        {
            match (&extent.lengths, extent.width()) {
                (None, 1) => {
                    let theirs: &[f64] = &theirs.numbers;
                    own.numbers.extend(picked().map(move |row| theirs[row]));
                }
                (None, width) => {
                    picked().for_each(|row| {
                        own.numbers.extend_from_slice(&theirs.numbers[row * width..][..width])
                    });
                }
                (Some(_), _) => {
                    for span in picked().map(|row| theirs.starts[row]..theirs.starts[row + 1]) {
                        own.keys.extend_from_slice(&theirs.keys[span.clone()]);
                        own.numbers.extend_from_slice(&theirs.numbers[span]);
                        own.starts.push(own.keys.len());
                    }
                }
            }
        }
    }

    pub fn into_batch(self, table: &Table) -> Batch {
        let mut data: Data = Data::new();
        let inputs = self.inputs.into_iter().zip(&table.chosen.extents).zip(&table.labels);
        for ((Stored { numbers, keys, starts }, extent), labels) in inputs {
            let column: Column = match extent.lengths {
                Some(_) => Column::sparse(starts, labelled(keys, labels.clone()), numbers),
                None => labelled(
                    computed(extent.shape(self.len), move |at| numbers[at]),
                    labels.clone(),
                ),
            };
            data = data.with(&extent.name, column);
        }
        Batch { data, rows: self.numbers.unwrap_or_default().into() }
    }
}
