//! A frame as Arrow's columns.

use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, DictionaryArray, FixedSizeListArray, Float64Array, Int32Array, Int64Array,
    RecordBatch, RecordBatchOptions, StringArray,
};
use arrow_schema::{Field, Schema};
use sumout_arrow::Writer;
use sumout_model::Result;

use super::{Axis, Frame, Values, position};

fn column_of_axis(axis: &Axis, positions: impl Iterator<Item = usize>) -> ArrayRef {
    let Some(labels) = &axis.labels else {
        return Arc::new(Int64Array::from_iter_values(
            positions.map(|at| (axis.first + at) as i64),
        ));
    };
    let keys = Int32Array::from_iter_values(positions.map(|at| at as i32));
    Arc::new(DictionaryArray::<Int32Type>::new(
        keys,
        Arc::new(StringArray::from_iter_values(labels)),
    ))
}

fn column_of_values(values: &Values) -> ArrayRef {
    let numbers = values.numbers.iter().map(|&number| (!number.is_nan()).then_some(number));
    if let Some(labels) = &values.labels {
        let texts = numbers.map(|code| code.map(|code| &labels[code as usize]));
        return Arc::new(texts.collect::<StringArray>());
    }
    let innermost: ArrayRef = match values.is_whole {
        true => {
            Arc::new(numbers.map(|own| own.map(|number| number as i64)).collect::<Int64Array>())
        }
        false => Arc::new(numbers.collect::<Float64Array>()),
    };
    values.inner.iter().rfold(innermost, |items, axis| {
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Arc::new(FixedSizeListArray::new(field, axis.len() as i32, items, None))
    })
}

impl Frame {
    /// As one record batch. It needs the feature `arrow`.
    pub fn to_arrow(&self) -> RecordBatch {
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (number, axis) in self.axes.iter().enumerate() {
            let positions = (0..self.rows()).map(|row| position(&self.axes, number, row));
            columns.push((&axis.name, column_of_axis(axis, positions)));
        }
        columns.extend(self.columns.iter().map(|own| (&*own.name, column_of_values(own))));
        let field =
            |(name, own): &(&str, ArrayRef)| Field::new(*name, own.data_type().clone(), true);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<Field>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows()));
        let arrays: Vec<ArrayRef> = columns.into_iter().map(|(_, own)| own).collect();
        RecordBatch::try_new_with_options(schema, arrays, &options)
            .expect("every column has all the rows")
    }

    /// Writes it as a Parquet file. A failure leaves any older file as it was. It needs the feature
    /// `arrow`.
    pub fn write_parquet(&self, path: impl AsRef<Path>) -> Result<()> {
        let batch: RecordBatch = self.to_arrow();
        let mut writer = Writer::new(path.as_ref(), batch.schema())?;
        writer.write(&batch)?;
        writer.finish()
    }
}
