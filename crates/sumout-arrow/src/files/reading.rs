//! Decodes stretches of row groups, a record batch at a time.

use std::fs;
use std::ops::Range;

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use sumout_model::Result;

use super::choice::Origin;
use super::file::{File, guarded, unreadable};
use crate::cells::Cells;
use crate::scalars::Coder;

/// Some neighbouring rows of one row group.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub file: usize,
    pub group: usize,
    /// The rows of the group that come before it.
    pub skipped: usize,
    pub len: usize,
    /// The number of its first row in the table.
    pub first: usize,
}

impl Piece {
    /// These of its own `rows`.
    pub fn part(self, rows: Range<usize>) -> Self {
        Self {
            skipped: self.skipped + rows.start,
            len: rows.len(),
            first: self.first + rows.start,
            ..self
        }
    }
}

/// The pieces of a table that has these `rows` of the `files`. None is empty.
pub fn pieces(files: &[File], rows: &Range<usize>) -> Vec<Piece> {
    let mut found: Vec<Piece> = Vec::new();
    let mut passed: usize = 0;
    for (number, file) in files.iter().enumerate() {
        for (group, &len) in file.groups.iter().enumerate() {
            let own: Range<usize> = passed.max(rows.start)..(passed + len).min(rows.end);
            if !own.is_empty() {
                let skipped: usize = own.start - passed;
                found.push(Piece {
                    file: number,
                    group,
                    skipped,
                    len: own.len(),
                    first: own.start - rows.start,
                });
            }
            passed += len;
        }
    }
    found
}

/// A record batch of one file, with the columns that some inputs need.
pub struct Decoded<'a> {
    pub file: &'a File,
    batch: RecordBatch,
    /// The position that each of those has in the file's schema.
    roots: &'a [usize],
}

impl Decoded<'_> {
    pub fn rows(&self) -> usize {
        self.batch.num_rows()
    }

    /// The cells of the input that the file has at `origin`.
    pub fn cells(&self, origin: &Origin, code: Option<Coder>) -> Cells {
        match *origin {
            Origin::Leaf(at) => {
                let leaf = &self.file.leaves[at];
                let column: usize = self.roots.binary_search(&leaf.root).expect("it was asked for");
                Cells::open(leaf, self.batch.column(column), code)
            }
            Origin::Key(at) => {
                let number = |text: &String| {
                    code.map_or_else(|| text.parse().unwrap_or(f64::NAN), |code| code(text))
                };
                Cells::constant(self.rows(), self.file.keys[at].1.as_ref().map_or(f64::NAN, number))
            }
        }
    }
}

/// Reads one piece after another, and keeps a file open for as long as they are in it.
#[derive(Default)]
pub struct Reader {
    /// The position of that file, with its footer.
    open: Option<(usize, fs::File, ArrowReaderMetadata)>,
    roots: Vec<usize>,
    batches: Option<ParquetRecordBatchReader>,
    /// The rows of the piece that are still to come.
    left: usize,
}

impl Reader {
    /// Starts on `piece`, for the inputs that have these `origins`, in batches of at most `len` rows.
    pub fn begin<'a>(
        &mut self,
        files: &[File],
        piece: Piece,
        origins: impl Iterator<Item = &'a Vec<Origin>>,
        len: usize,
    ) -> Result<()> {
        let file: &File = &files[piece.file];
        self.batches = None;
        self.open.take_if(|(number, ..)| *number != piece.file);
        let (_, handle, footer) = match &mut self.open {
            Some(open) => open,
            closed => {
                let (handle, footer) = file.reopen()?;
                closed.insert((piece.file, handle, footer))
            }
        };
        let root = |own: &Vec<Origin>| match own[piece.file] {
            Origin::Leaf(at) => Some(file.leaves[at].root),
            Origin::Key(_) => None,
        };
        self.roots = origins.filter_map(root).collect();
        self.roots.sort_unstable();
        self.roots.dedup();
        let handle: fs::File = handle.try_clone().map_err(|cause| unreadable(&file.path, cause))?;
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(handle, footer.clone())
                .with_projection(ProjectionMask::roots(
                    footer.parquet_schema(),
                    self.roots.iter().copied(),
                ))
                .with_row_groups(vec![piece.group])
                .with_batch_size(len);
        if piece.len < file.groups[piece.group] {
            builder = builder.with_offset(piece.skipped).with_limit(piece.len);
        }
        self.batches = Some(guarded(&file.path, || builder.build())?);
        self.left = piece.len;
        Ok(())
    }

    /// The next rows of the piece, unless it has ended.
    pub fn next<'a>(&'a mut self, files: &'a [File]) -> Result<Option<Decoded<'a>>> {
        let open = self.open.as_ref().zip(self.batches.as_mut()).filter(|_| self.left > 0);
        let Some((&(number, ..), batches)) = open else { return Ok(None) };
        let file: &File = &files[number];
        let batch: Option<RecordBatch> = guarded(&file.path, || batches.next().transpose())?;
        let batch = batch.filter(|own| (1..=self.left).contains(&own.num_rows()));
        let batch: RecordBatch =
            guarded(&file.path, || batch.ok_or("it has other rows than its footer says"))?;
        self.left -= batch.num_rows();
        Ok(Some(Decoded { file, batch, roots: &self.roots }))
    }
}
