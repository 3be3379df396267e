//! Results as the columns of a table, for Arrow and Parquet.

use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, DictionaryArray, FixedSizeListArray, Float64Array, Int32Array, Int64Array,
    RecordBatch, RecordBatchOptions, StringArray,
};
use arrow_schema::{Field, Schema};
use sumout_arrow::Writer;
use sumout_model::record::quoted;
use sumout_model::{Column, Element, ErrorKind, Result, is_whole, new_error, numbers_of};

use crate::array::Array;
use crate::posterior::{Draws, Summary, SummaryRow};

/// A dimension whose positions are rows.
#[derive(Clone, Debug)]
struct Axis {
    name: String,
    /// It is known once there is a column.
    size: Option<usize>,
    labels: Option<ArrayRef>,
    /// The number that its first position is written as.
    first: usize,
}

/// A table of results, which polars and pandas open. It needs the feature `arrow`.
///
/// It has a row for each position along some dimensions, with a column for each that holds the
/// label or the position. Any other dimension of a result becomes a list in each row. NaN is null.
///
/// ```
/// use sumout::{Frame, prelude::*};
///
/// let model = |m: &Trace| _ = m.plate("farms", ..).sample("level", Normal::new(0.0, 1.0));
/// let data = Data::new().labels("farms", ["north", "south"]);
/// let draws = Svi::new(model, AutoNormal::new()).build(&data)?.posterior().draws("level")?;
///
/// let wide = Frame::along(["farms"]).with("mean", &draws.mean())?.with("draws", &draws)?;
/// assert_eq!(wide.to_arrow().num_rows(), 2);
/// let long = Frame::along(["draws", "farms"]).with("level", &draws)?;
/// assert_eq!(long.to_arrow().num_rows(), 200);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Frame {
    axes: Vec<Axis>,
    columns: Vec<(String, ArrayRef)>,
}

fn floats(numbers: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(numbers.map(|number| (!number.is_nan()).then_some(number)).collect::<Float64Array>())
}

/// The elements of `array` with its axes in this `order`.
fn transposed<T: Element>(array: &Array<T>, order: &[usize]) -> ArrayRef {
    let column: Column = array[..].into();
    let (count, number) = numbers_of(&column);
    let sizes: Vec<usize> = array.dims().iter().map(|&(_, size)| size).collect();
    let strides: Vec<usize> =
        (0..sizes.len()).map(|axis| sizes[axis + 1..].iter().product()).collect();
    let element = |mut rest: usize| {
        let mut at: usize = 0;
        for &axis in order.iter().rev() {
            at += rest % sizes[axis] * strides[axis];
            rest /= sizes[axis];
        }
        number(at)
    };
    match is_whole::<T>() {
        true => Arc::new(Int64Array::from_iter_values((0..count).map(|at| element(at) as i64))),
        false => floats((0..count).map(element)),
    }
}

impl Frame {
    /// One with no results yet, whose rows lie along `dims`. The last changes fastest.
    pub fn along<'a>(dims: impl IntoIterator<Item = &'a str>) -> Self {
        let axis = |name: &str| Axis { name: name.into(), size: None, labels: None, first: 0 };
        Self { axes: dims.into_iter().map(axis).collect(), columns: Vec::new() }
    }

    /// Adds `result` as the column `name`. It must have the dimensions of the rows.
    pub fn with<T: Element>(mut self, name: &str, result: &Array<T>) -> Result<Self> {
        let mut taken =
            self.axes.iter().map(|axis| &axis.name).chain(self.columns.iter().map(|(own, _)| own));
        if taken.any(|own| own == name) {
            let message: &str = "the frame has a column of this name already; choose another";
            return new_error(ErrorKind::RepeatedName, message).site(name).fail();
        }
        let mut order: Vec<usize> = Vec::new();
        for axis in &mut self.axes {
            order.push(axis.find_in(name, result, &order)?);
        }
        let inner: Vec<usize> = (0..result.dims().len()).filter(|at| !order.contains(at)).collect();
        let mut column: ArrayRef = transposed(result, &[&order[..], &inner].concat());
        for (dim, size) in inner.iter().rev().map(|&at| &result.dims()[at]) {
            let Some(size) = i32::try_from(*size).ok().filter(|&size| size > 0) else {
                let message: String = format!(
                    "it has {size} positions along `{dim}`, which no list can; put that among the rows"
                );
                return new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
            };
            let items = Arc::new(Field::new_list_field(column.data_type().clone(), true));
            column = Arc::new(FixedSizeListArray::new(items, size, column, None));
        }
        self.columns.push((name.into(), column));
        Ok(self)
    }

    /// As one record batch.
    pub fn to_arrow(&self) -> RecordBatch {
        let rows: usize = self.columns.first().map_or(0, |(_, column)| column.len());
        let mut inner: usize = rows;
        let mut columns: Vec<(String, ArrayRef)> = Vec::new();
        for axis in &self.axes {
            let size: usize = axis.size.unwrap_or(0).max(1);
            inner /= size;
            columns.push((axis.name.clone(), axis.column((0..rows).map(|row| row / inner % size))));
        }
        columns.extend(self.columns.iter().cloned());
        let field = |(name, column): &(String, ArrayRef)| {
            Field::new(name, column.data_type().clone(), true)
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<Field>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(
            schema,
            columns.into_iter().map(|(_, own)| own).collect(),
            &options,
        )
        .expect("every column has all the rows")
    }

    /// Writes it as a Parquet file. A failure leaves any older file as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let batch: RecordBatch = self.to_arrow();
        let mut writer = Writer::new(path.as_ref(), batch.schema())?;
        writer.write(&batch)?;
        writer.finish()
    }

    /// With the positions along `plate` counted from `first`. It must be the outermost of the rows.
    pub(crate) fn of_batch(mut self, plate: &str, first: usize) -> Result<Self> {
        let Some(axis) = self.axes.first_mut().filter(|axis| axis.name == plate) else {
            let message: String = format!(
                "each batch gives rows of it, so start the frame with `Frame::along([{plate:?}])`"
            );
            return new_error(ErrorKind::DimensionMismatch, message).site(plate).fail();
        };
        axis.first = first;
        Ok(self)
    }
}

impl Axis {
    /// Its position among the dimensions of `result`, but for those that are `taken`.
    fn find_in<T>(&mut self, name: &str, result: &Array<T>, taken: &[usize]) -> Result<usize> {
        let dims: &[(String, usize)] = result.dims();
        let refuse =
            |message: String| new_error(ErrorKind::DimensionMismatch, message).site(name).fail();
        let Some(at) = (0..dims.len()).find(|at| dims[*at].0 == self.name && !taken.contains(at))
        else {
            return refuse(format!(
                "it lacks `{}`, along which the frame's rows lie, and has {}; give it a frame of its own",
                self.name,
                quoted(dims.iter().map(|(own, _)| &**own))
            ));
        };
        let labels = result
            .labels(&self.name)
            .map(|own| Arc::new(StringArray::from_iter_values(own)) as ArrayRef);
        let has_other_labels: bool =
            self.labels.as_ref().zip(labels.as_ref()).is_some_and(|(a, b)| a != b);
        if *self.size.get_or_insert(dims[at].1) != dims[at].1 || has_other_labels {
            return refuse(format!(
                "it has other positions along `{}` than the columns before it; take all from the same data",
                self.name
            ));
        }
        self.labels = self.labels.take().or(labels);
        Ok(at)
    }

    fn column(&self, positions: impl Iterator<Item = usize>) -> ArrayRef {
        match &self.labels {
            Some(labels) => {
                let keys = Int32Array::from_iter_values(positions.map(|at| at as i32));
                Arc::new(DictionaryArray::<Int32Type>::new(keys, labels.clone()))
            }
            None => {
                Arc::new(Int64Array::from_iter_values(positions.map(|at| (self.first + at) as i64)))
            }
        }
    }
}

impl Draws {
    /// A row for each draw of each chain, and a column for each site. It needs the feature `arrow`.
    pub fn to_frame(&self) -> Result<Frame> {
        let start = Frame::along(["chains", "draws"]);
        self.names().try_fold(start, |frame, name| frame.with(name, &self.get(name)?))
    }
}

impl Summary {
    /// Its rows, under the names of their fields. It needs the feature `arrow`.
    pub fn to_frame(&self) -> Frame {
        let names: ArrayRef =
            Arc::new(StringArray::from_iter_values(self.rows.iter().map(|row| &row.name)));
        let of = |name: &str, field: fn(&SummaryRow) -> f64| {
            (name.to_owned(), floats(self.rows.iter().map(field)))
        };
        let columns: Vec<(String, ArrayRef)> = vec![
            ("name".into(), names),
            of("mean", |row| row.mean),
            of("sd", |row| row.sd),
            of("hdi_low", |row| row.hdi[0]),
            of("hdi_high", |row| row.hdi[1]),
            of("mcse", |row| row.mcse),
            of("ess_bulk", |row| row.ess_bulk),
            of("ess_tail", |row| row.ess_tail),
            of("r_hat", |row| row.r_hat),
        ];
        Frame { axes: Vec::new(), columns }
    }
}
