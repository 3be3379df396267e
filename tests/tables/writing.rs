//! Files for the tests to read.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use sumout::arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, StringArray};
use sumout::prelude::*;
use sumout::{Expression, Result};

pub fn column(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

pub fn floats(numbers: impl IntoIterator<Item = f64>) -> ArrayRef {
    column(Float64Array::from_iter_values(numbers))
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, own)| (name, own, true))).unwrap()
}

/// Writes `rows` in row groups of `group` rows.
pub fn write(path: &Path, rows: &RecordBatch, group: usize) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group))
        .set_compression(Compression::SNAPPY);
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// The one batch of a small file.
pub fn read(path: &Path) -> RecordBatch {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    builder.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
}

/// The numbers of the input `name`, which has so many dimensions. A missing one is -1.
pub fn numbers(data: &Data, name: &str, dims: usize) -> Result<Vec<f64>> {
    let input = Expression::new(|m| {
        let dims: Vec<Dim> = (0..dims).map(|at| m.dim(&format!("d{at}"), ..)).collect();
        m.present(name, &dims[..]).select(m.input(name, &dims[..]), -1.0)
    });
    Ok(input.evaluate(data)?.value().to_vec())
}

pub const SHOPS: [&str; 3] = ["west", "east", "north"];

/// Sales that are sorted by shop, so that no stretch of the rows is like the whole.
pub fn sales(rows: Range<usize>, all: usize) -> RecordBatch {
    let shop = |row: usize| 3 * row / all;
    let noise = crate::common::normals(all, 5);
    batch([
        ("shop", column(StringArray::from_iter_values(rows.clone().map(|row| SHOPS[shop(row)])))),
        ("y", floats(rows.clone().map(|row| 2.0 * shop(row) as f64 + noise[row]))),
        ("id", floats(rows.map(|row| row as f64))),
    ])
}

/// A folder of so many sales, in three files of unequal sizes.
pub fn folder_of_sales(rows: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, part) in [0, rows / 7, rows / 2, rows].windows(2).enumerate() {
        let path = folder.path().join(format!("part-{number}.parquet"));
        write(&path, &sales(part[0]..part[1], rows), rows.div_ceil(20));
    }
    folder
}

pub fn by_shop(m: &Trace) {
    let shops = m.plate("shops", ..);
    let rows = m.plate("rows", ..);
    let mean = shops.sample("mean", Normal::new(0.0, 10.0)).at(m.indices("shop", rows, shops));
    rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
}
