//! A table in Parquet files.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sumout_model::{Batches, Data, Result, Source, Stream, Wanted, streaming};

use crate::cells::Cells;
use crate::files::{Choice, Chosen, File, Piece, Reader, list, pieces};
use crate::stream::{Table, Windows};
use crate::whole::joined;

/// The rows that are decoded at a time, outside a stream's buffer.
const BATCH_ROWS: usize = 1 << 16;
/// The same while a stream is surveyed, whose rows may be wide.
const SURVEYED_ROWS: usize = 1 << 10;

/// A Parquet file, or a folder of them, whose rows can be [read](Parquet::read) into memory or
/// [streamed](Parquet::stream). It needs the feature `arrow`.
///
/// Columns become inputs as in [`from_arrow`](crate::from_arrow), and are matched in any letter case.
/// So do the keys of folders such as `year=2026`.
///
/// ```
/// use sumout::{Frame, Parquet, prelude::*};
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("rows.parquet");
/// # let ys = sumout::Expression::new(|m| 3.0 + m.noise(m.dim("rows", 5000)).normal());
/// # Frame::along(["rows"]).with("y", ys.evaluate(&Data::new())?.value())?.write_parquet(&path)?;
/// let data = Parquet::open(&path)?.stream("rows", 500);
/// let mut fit = Svi::new(model, AutoDelta::new()).fit(&data)?;
/// assert!((fit.value("mean")?[0] - 3.0).abs() < 0.1);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Parquet {
    files: Arc<[File]>,
    /// Those of the files that it has.
    rows: Range<usize>,
    labels: Vec<String>,
    buffer_bytes: Option<usize>,
}

impl fmt::Debug for Parquet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parquet")
            .field("files", &self.files.len())
            .field("rows", &self.rows)
            .finish_non_exhaustive()
    }
}

impl Parquet {
    /// Reads the footer of the file at `path`, or of each in and below that folder. Files follow each
    /// other in the order of their names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let files: Vec<File> = list(path.as_ref())?;
        let rows: usize =
            files.iter().flat_map(|file| &file.groups).fold(0, |all, &own| own.saturating_add(all));
        Ok(Self { files: files.into(), rows: 0..rows, labels: Vec::new(), buffer_bytes: None })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Only these of its `rows`, as far as it has them: a rank's share, or a part to hold out.
    pub fn slice(self, rows: Range<usize>) -> Self {
        let end: usize = rows.end.min(self.rows.len());
        Self { rows: self.rows.start + rows.start.min(end)..self.rows.start + end, ..self }
    }

    /// Reads these columns as labels, though they hold numbers, as postcodes do.
    pub fn labels<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.labels.extend(columns.into_iter().map(String::from));
        self
    }

    /// The most memory in which a stream decodes and mixes rows. By default that is 256 MiB, or half
    /// of a fit's budget if that is less. It takes only what it can use.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }

    /// All the rows of some `columns`, in memory.
    pub fn read<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Result<Data<'static>> {
        let choice: Choice = self.choice();
        let names: Vec<String> = columns.into_iter().flat_map(|name| choice.within(name)).collect();
        let mut chosen: Chosen =
            choice.choose(&Vec::from_iter(names.iter().map(String::as_str)), &[])?;
        let mut parts: Vec<Vec<Cells>> = names.iter().map(|_| Vec::new()).collect();
        let all: Vec<usize> = (0..names.len()).collect();
        self.look_through(&mut chosen, &all, BATCH_ROWS, |input, cells| parts[input].push(cells))?;
        let inputs = chosen.extents.iter().zip(parts);
        Ok(inputs
            .fold(Data::new(), |data, (extent, own)| data.with(&extent.name, joined(extent, own))))
    }

    /// Data in which the rows of the model's `plate` come from the files, so many to a `batch`, and
    /// count as all of them. Each input along that plate is the column of its name. Add any others
    /// with [`Data::with`].
    pub fn stream(&self, plate: &str, batch: usize) -> Data<'static> {
        let source: Arc<dyn Source> = Arc::new(Files(self.clone()));
        streaming(Stream { plate: plate.into(), batch, source })
    }

    fn choice(&self) -> Choice<'_> {
        Choice { files: &self.files, labels: &self.labels }
    }

    /// Shows every row to the extents of some `inputs`, and gives `take` their cells, `len` rows at a
    /// time.
    fn look_through(
        &self,
        chosen: &mut Chosen,
        inputs: &[usize],
        len: usize,
        mut take: impl FnMut(usize, Cells),
    ) -> Result<()> {
        let Chosen { extents, origins } = chosen;
        let mut reader = Reader::default();
        for piece in pieces(&self.files, &self.rows).into_iter().filter(|_| !inputs.is_empty()) {
            reader.begin(&self.files, piece, inputs.iter().map(|&input| &origins[input]), len)?;
            while let Some(decoded) = reader.next(&self.files)? {
                for &input in inputs {
                    take(
                        input,
                        extents[input]
                            .widen(|code| decoded.cells(&origins[input][piece.file], code)),
                    );
                }
            }
        }
        Ok(())
    }
}

/// A [`Parquet`] as a fit sees it, so that users do not.
#[derive(Debug)]
struct Files(Parquet);

impl Source for Files {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn paths(&self) -> Vec<PathBuf> {
        let path = |file: &File| file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        self.0.files.iter().map(path).collect()
    }

    fn first_row(&self) -> usize {
        self.0.rows.start
    }

    fn survey(&self, wanted: &Wanted) -> Result<Arc<dyn Batches>> {
        let Self(table) = self;
        let mut chosen: Chosen = table.choice().choose(&wanted.required, &wanted.optional)?;
        let unknown: Vec<usize> =
            (0..chosen.extents.len()).filter(|&at| !chosen.extents[at].is_known).collect();
        table.look_through(&mut chosen, &unknown, SURVEYED_ROWS, |_, _| {})?;
        let pieces: Vec<Piece> = pieces(&table.files, &table.rows);
        let most_bytes: usize = table.buffer_bytes.unwrap_or(wanted.most_bytes);
        let surveyed = Table::new(table.files.clone(), pieces, chosen);
        Ok(Arc::new(Windows::new(surveyed, wanted.batch, wanted.seed, most_bytes)))
    }
}
