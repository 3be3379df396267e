//! What is remembered of one file. Its footer is read again when its rows are, since those of
//! thousands of files would not fit in memory.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::RowGroupMetaData;
use sumout_data::refusal;
use sumout_model::{Error, Result};

use crate::leaves::{Leaf, leaves};

/// What decoding one column holds at most, with pages of the usual megabyte: a page as it is stored,
/// the same unpacked, and the dictionary.
const BYTES_OF_A_COLUMN: usize = 3 << 20;

/// The name and the value of a folder `key=value`. There is no value for rows that lack one.
pub type Key = (String, Option<String>);

#[derive(Debug)]
pub struct File {
    pub path: PathBuf,
    /// The rows of each of its row groups.
    pub groups: Vec<usize>,
    pub leaves: Arc<[Leaf]>,
    /// Those of the folders that it is in.
    pub keys: Vec<Key>,
    /// For each column of its schema, the memory that decoding it takes.
    pub decoding_bytes: Vec<usize>,
    /// That of its footer.
    pub footer_bytes: usize,
    len: u64,
}

/// The outcome of `read`, which meets the bytes of the file at `path`.
pub fn guarded<T, E: ToString>(path: &Path, read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    // The decoder trusts some of the lengths that it reads, and panics if they are wrong.
    let cause: String = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(found)) => return Ok(found),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "its pages make no sense".into(),
    };
    Err(refusal(
        path,
        format!(
            "it is cut short, corrupted or no Parquet file; write it again, or take it out of the \
         folder. The reader says: {cause}"
        ),
    ))
}

pub fn unreadable(path: &Path, cause: impl ToString) -> Error {
    refusal(path, format!("it cannot be read: {}", cause.to_string()))
}

fn footer(path: &Path) -> Result<(fs::File, u64, ArrowReaderMetadata)> {
    let handle = fs::File::open(path).map_err(|cause| unreadable(path, cause))?;
    let len: u64 = handle.metadata().map_err(|cause| unreadable(path, cause))?.len();
    let footer = guarded(path, || ArrowReaderMetadata::load(&handle, ArrowReaderOptions::new()))?;
    Ok((handle, len, footer))
}

fn rows_of_groups(footer: &ArrowReaderMetadata) -> Vec<usize> {
    let rows = |group: &RowGroupMetaData| usize::try_from(group.num_rows()).unwrap_or(usize::MAX);
    footer.metadata().row_groups().iter().map(rows).collect()
}

impl File {
    /// Reads its footer. It shares the leaves of the file `before` if it has the same.
    pub fn open(path: PathBuf, keys: Vec<Key>, before: Option<&File>) -> Result<Self> {
        let (_, len, footer) = footer(&path)?;
        let own: Arc<[Leaf]> = leaves(footer.schema()).into();
        let leaves =
            before.map(|file| file.leaves.clone()).filter(|known| *known == own).unwrap_or(own);
        let groups: Vec<usize> = rows_of_groups(&footer);
        let rows: Option<usize> =
            groups.iter().try_fold(0, |all: usize, &own| all.checked_add(own));
        let stated = usize::try_from(footer.metadata().file_metadata().num_rows()).ok();
        guarded(&path, || rows.filter(|_| rows == stated).ok_or("its counts of rows disagree"))?;

        let schema = footer.parquet_schema();
        let mut decoding_bytes: Vec<usize> = vec![0; footer.schema().fields().len()];
        for column in 0..schema.num_columns() {
            let chunks =
                footer.metadata().row_groups().iter().filter_map(|own| own.columns().get(column));
            let bytes =
                chunks.map(|own| own.compressed_size().saturating_add(own.uncompressed_size()));
            let most: usize = usize::try_from(bytes.max().unwrap_or(0)).unwrap_or(usize::MAX);
            if let Some(total) = decoding_bytes.get_mut(schema.get_column_root_idx(column)) {
                *total += most.min(BYTES_OF_A_COLUMN);
            }
        }
        let footer_bytes: usize = footer.metadata().memory_size();
        Ok(Self { path, groups, leaves, keys, decoding_bytes, footer_bytes, len })
    }

    /// Opens it again, unless it is no longer what it was.
    pub fn reopen(&self) -> Result<(fs::File, ArrowReaderMetadata)> {
        let (handle, len, footer) = footer(&self.path)?;
        let is_same: bool = len == self.len
            && rows_of_groups(&footer) == self.groups
            && leaves(footer.schema())[..] == self.leaves[..];
        if is_same { Ok((handle, footer)) } else { Err(self.changed()) }
    }

    pub fn changed(&self) -> Error {
        refusal(
            &self.path,
            "it has changed since it was opened; put it back, or open the files again".into(),
        )
    }
}
