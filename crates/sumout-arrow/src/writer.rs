//! Writes record batches to a Parquet file, which appears whole or not at all.

use std::fs::File;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use sumout_data::{Replacement, refusal};
use sumout_model::{Error, Result};

/// A row group is held until it ends, which it does at about this size.
const GROUP_BYTES: usize = 16 << 20;

/// A file that is being written. If it is dropped first, any older one stays.
pub struct Writer<'a> {
    path: &'a Path,
    schema: SchemaRef,
    writer: ArrowWriter<File>,
    replacement: Replacement<'a>,
}

fn unwritable(path: &Path, cause: impl ToString) -> Error {
    refusal(path, format!("it cannot be written, and is as it was: {}", cause.to_string()))
}

impl<'a> Writer<'a> {
    /// Begins the file at `path`, for batches of this `schema`.
    pub fn new(path: &'a Path, schema: SchemaRef) -> Result<Self> {
        let replacement = Replacement::sweeping(path).map_err(|cause| unwritable(path, cause))?;
        let file: File = replacement.file().try_clone().map_err(|cause| unwritable(path, cause))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = ArrowWriter::try_new(file, schema.clone(), Some(properties));
        Ok(Self {
            path,
            schema,
            writer: writer.map_err(|cause| unwritable(path, cause))?,
            replacement,
        })
    }

    /// Appends the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if *batch.schema_ref() != self.schema {
            let cause: &str = "a batch has other columns than the first; give each the same";
            return Err(unwritable(self.path, cause));
        }
        self.writer.write(batch).map_err(|cause| unwritable(self.path, cause))?;
        if self.writer.memory_size() > GROUP_BYTES {
            self.writer.flush().map_err(|cause| unwritable(self.path, cause))?;
        }
        Ok(())
    }

    /// Ends the file, and gives it its name.
    pub fn finish(self) -> Result<()> {
        let Self { path, writer, replacement, .. } = self;
        writer.close().map_err(|cause| unwritable(path, cause))?;
        replacement
            .file()
            .sync_all()
            .and_then(|()| replacement.commit())
            .map_err(|cause| unwritable(path, cause))
    }
}
