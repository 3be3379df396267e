//! A model's inputs, by name, and the streams that give them a batch at a time.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::column::{Column, computed};
use crate::compressed::{COLUMNS, PARTS, ROWS, VALUES, ZEROS};
use crate::outline::{Labels, Outline};
use crate::{Ranks, Result};

/// A model's inputs, by name.
///
/// Each is a flat list with the last of its declared dimensions changing fastest. The sizes that
/// the model leaves open follow from the lists' lengths; where they cannot, [`Data::size`] gives
/// them. Inputs that the model does not declare are ignored, but new data for a fit must have at
/// least one that it does declare, if they have any.
///
/// ```
/// use sumout::{Expression, prelude::*};
///
/// let sums = Expression::new(|m| {
///     let features = m.dim("features", ..);
///     m.input("x", (m.dim("rows", ..), features)).sum(features)
/// });
/// // Six numbers could be 2 × 3 or 3 × 2, so one size must be given.
/// let data = Data::new().with("x", [1, 2, 3, 4, 5, 6]).size("features", 3);
/// assert_eq!(**sums.evaluate(&data)?.value(), [6.0, 15.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Data<'a> {
    columns: FxHashMap<String, Column<'a>>,
    outline: Outline,
    stream: Option<Stream>,
    shard: Option<Shard>,
}

/// Says that some data have one rank's rows.
#[derive(Clone, Debug)]
pub struct Shard {
    /// The plate that they are rows of.
    pub plate: String,
    /// The job.
    pub ranks: Ranks,
    /// Whether the data have the labels and the sizes that the ranks have agreed on.
    pub is_agreed: bool,
    /// Whether they then found that all have the same rows.
    pub is_copied: bool,
}

impl Shard {
    /// That of data on which `ranks` have yet to agree.
    pub fn new(plate: String, ranks: &Ranks) -> Self {
        Self { plate, ranks: ranks.clone(), is_agreed: false, is_copied: false }
    }
}

/// Rows that are read while a fit runs.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The plate that they are the rows of.
    pub plate: String,
    /// How many a batch has.
    pub batch: usize,
    /// Where they are.
    pub source: Arc<dyn Source>,
}

/// Rows that need not fit in memory.
pub trait Source: Debug + Send + Sync {
    /// How many there are.
    fn rows(&self) -> usize;

    /// The files that they are in,
    fn paths(&self) -> Vec<PathBuf>;

    /// and the number of the first among all the rows of those.
    fn first_row(&self) -> usize;

    /// Reads all that must be known in advance of the `wanted` batches.
    fn survey(&self, wanted: &Wanted) -> Result<Arc<dyn Batches>>;
}

/// What is asked of a [`Source`].
pub struct Wanted<'a> {
    /// The inputs that it must have,
    pub required: Vec<&'a str>,
    /// and those that it may.
    pub optional: Vec<&'a str>,
    /// The rows of a batch.
    pub batch: usize,
    /// What shuffles the rows, pass after pass. Without it they come once, in order.
    pub seed: Option<u64>,
    /// The memory to stay within, if that can be done.
    pub most_bytes: usize,
}

/// The batches of a [`Source`], which are quickest to get in turn.
pub trait Batches: Debug + Send + Sync {
    /// Data with the labels of every batch and the sizes of the largest, and no numbers to speak of.
    fn blank(&self) -> Data<'static>;

    /// The most memory that reading takes.
    fn buffer_bytes(&self) -> usize;

    /// The same `number` always gives the same batch.
    fn get(&self, number: u64, is_numbered: bool) -> Result<Batch>;

    /// Where a row of the source is, in words.
    fn locate(&self, row: usize) -> String;
}

/// Some rows of a [`Source`].
#[derive(Clone)]
pub struct Batch {
    /// Their inputs.
    pub data: Data<'static>,
    /// The number of each among all the rows, if those were asked for. They slow a narrow table down.
    pub rows: Column<'static>,
}

impl<'a> Data<'a> {
    /// No inputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input, or replaces it.
    #[must_use]
    pub fn with(mut self, name: &str, elements: impl Into<Column<'a>>) -> Self {
        let mut column: Column = elements.into();
        self.remove(name);
        for part in PARTS {
            self.remove(&format!("{name}{part}"));
        }
        let Some(places) = column.places.take() else {
            self.insert(name.into(), column);
            return self;
        };
        self.insert(format!("{name}{VALUES}"), column);
        self.insert(format!("{name}{ROWS}"), places.rows.clone());
        self.insert(format!("{name}{COLUMNS}"), places.columns.clone());
        self.insert(format!("{name}{ZEROS}"), computed(vec![places.lengths.rows()], |_| 0.0));
        self.outline.row_lengths.insert(name.into(), places.lengths.clone());
        self
    }

    fn insert(&mut self, name: String, column: Column<'a>) {
        self.outline.lengths.insert(name.clone(), column.len);
        if column.shape.len() > 1 {
            self.outline.shapes.insert(name.clone(), column.shape.clone());
        }
        if let Some(labels) = &column.labels {
            self.outline.coded.insert(name.clone(), labels.clone());
        }
        if let Some(fault) = &column.fault {
            self.outline.faults.insert(name.clone(), fault.clone());
        }
        self.columns.insert(name, column);
    }

    fn remove(&mut self, name: &str) {
        self.columns.remove(name);
        self.outline.lengths.remove(name);
        self.outline.shapes.remove(name);
        self.outline.coded.remove(name);
        self.outline.faults.remove(name);
        self.outline.row_lengths.remove(name);
    }

    /// Gives the size of a dimension.
    #[must_use]
    pub fn size(mut self, dim: &str, size: usize) -> Self {
        self.outline.sizes.insert(dim.into(), size);
        self
    }

    /// Names the positions of a dimension, for summaries and for inputs of
    /// [labels](Column::of_labels), which otherwise number their groups themselves. Inputs that lie
    /// along the dimension list their elements in this order.
    #[must_use]
    pub fn labels(mut self, dim: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let labels = labels.into_iter().map(|label| label.as_ref().to_owned()).collect();
        self.outline.labels.insert(dim.into(), labels);
        self
    }

    /// The input of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Column<'a>> {
        self.columns.get(name)
    }
}

/// `data` for something that was fitted with `labels`.
pub fn knowing<'a>(data: &Data<'a>, labels: &Labels) -> Data<'a> {
    let mut known: Data = data.clone();
    known.outline.known = labels.clone();
    known
}

/// `data` without the inputs that `is_dropped` picks by name.
pub fn without<'a>(data: &Data<'a>, is_dropped: impl Fn(&str) -> bool) -> Data<'a> {
    let mut rest: Data = data.clone();
    data.columns.keys().filter(|name| is_dropped(name)).for_each(|name| rest.remove(name));
    rest
}

/// `data` as one rank's `shard`, or as whole data.
pub fn sharded<'a>(data: &Data<'a>, shard: Option<Shard>) -> Data<'a> {
    let mut own: Data = data.clone();
    own.outline.sharded = shard.as_ref().map(|shard| shard.plate.clone());
    Data { shard, ..own }
}

/// What `data` are a shard of, if anything.
pub fn shard_of<'a>(data: &'a Data) -> Option<&'a Shard> {
    data.shard.as_ref()
}

/// The column of the input `name`.
pub fn column_of<'d, 'a>(data: &'d Data<'a>, name: &str) -> Option<&'d Column<'a>> {
    data.columns.get(name)
}

/// `data` with `column` for the input `name`, which may be a part of a sparse matrix.
pub fn replacing<'a>(mut data: Data<'a>, name: &str, column: Column<'a>) -> Data<'a> {
    data.remove(name);
    data.insert(name.into(), column);
    data
}

/// Data whose rows come from `stream`.
pub fn streaming(stream: Stream) -> Data<'static> {
    let mut data: Data = Data::new().size(&stream.plate, stream.batch.min(stream.source.rows()));
    data.outline.streamed = Some((stream.plate.clone(), stream.source.rows()));
    Data { stream: Some(stream), ..data }
}

/// The stream of `data`, if they have one.
pub fn stream_of<'a>(data: &'a Data) -> Option<&'a Stream> {
    data.stream.as_ref()
}

/// `data` with the inputs of one `batch` in the place of their stream.
pub fn with_batch<'a>(data: &Data<'a>, batch: &Data<'static>) -> Data<'a> {
    let mut both = Data { stream: None, ..data.clone() };
    for (name, column) in &batch.columns {
        both.remove(name);
        both.insert(name.clone(), column.clone());
    }
    both.outline.row_lengths.extend(batch.outline.row_lengths.clone());
    both
}

/// The same, as data that know nothing of a stream.
pub fn as_one_batch<'a>(data: &Data<'a>, batch: &Data<'static>) -> Data<'a> {
    let mut both: Data = with_batch(data, batch);
    if let Some((plate, _)) = both.outline.streamed.take() {
        both.outline.sizes.remove(&plate);
    }
    both
}

impl Outline {
    /// The outline of `data`.
    pub fn of<'a>(data: &'a Data) -> &'a Self {
        &data.outline
    }
}
