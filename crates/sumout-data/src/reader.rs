//! The CSV reader.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::{ByteRecord, StringRecord};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;
use sumout_model::{ErrorKind, Result, new_error};

use crate::cells::{Cells, at_cell};
use crate::error::refusal;
use crate::header::{self, Header, tidy};
use crate::numbers::Numbers;
use crate::table::{Column, Table};

/// The header must lie within this many bytes of the start.
const HEADER_BYTES: u64 = 1 << 18;

/// Words that start a row of totals.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// Which columns to read from a CSV file. Only those are held in memory.
///
/// It reads UTF-8, and UTF-16 with a byte-order mark; commas, semicolons, tabs or bars between
/// cells; decimal points or commas; and a title above the header. It passes over blank rows, spaces
/// around cells, and letter case in column names. An empty cell, `NA`, `N/A`, `NaN` or `null` is
/// missing. Whatever is ambiguous is an error that gives the line and the column.
///
/// ```
/// use sumout::prelude::*;
///
/// let text = "Trees of the park\n\nSpecies;Height;Notes\noak;21,5;\nash;NA;felled\n";
/// let table = Csv::new().labels(["species"]).numbers(["height"]).read_from(text.as_bytes())?;
/// assert_eq!(table.labels("species")?, ["oak", "ash"]);
/// assert_eq!(table.column("height")?[0], 21.5);
/// assert!(table.column("height")?[1].is_nan());
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Csv {
    wanted: Vec<Wanted>,
    decimal: Option<char>,
}

#[derive(Clone, Debug)]
struct Wanted {
    name: String,
    has_labels: bool,
}

impl Csv {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads these columns as numbers. `true` and `false` are 1 and 0.
    pub fn numbers<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.wanted.extend(
            columns.into_iter().map(|name| Wanted { name: name.into(), has_labels: false }),
        );
        self
    }

    /// Reads these columns as labels of groups, numbered from 0 as they first appear.
    pub fn labels<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.wanted
            .extend(columns.into_iter().map(|name| Wanted { name: name.into(), has_labels: true }));
        self
    }

    /// Says whether the decimal mark is a comma, for a column that does not show it.
    pub fn decimal_comma(self, is_comma: bool) -> Self {
        Self { decimal: Some(if is_comma { ',' } else { '.' }), ..self }
    }

    /// Reads the file at `path`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        let path = path.as_ref();
        let file = File::open(path)
            .map_err(|cause| refusal(path, format!("it cannot be opened: {cause}")))?;
        self.parse(file).map_err(|cause| refusal(path, cause))
    }

    /// Reads any source of bytes.
    pub fn read_from(&self, source: impl Read) -> Result<Table> {
        self.parse(source).map_err(|cause| new_error(ErrorKind::File, cause).site("CSV").into())
    }

    fn new_cells(&self, wanted: &Wanted) -> Cells {
        if wanted.has_labels {
            Cells::Labels { codes: Vec::new(), positions: FxHashMap::default() }
        } else {
            Cells::Numbers(Numbers::new(self.decimal))
        }
    }

    fn parse(&self, source: impl Read) -> Result<Table, String> {
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut start: Vec<u8> = Vec::new();
        text.by_ref().take(HEADER_BYTES).read_to_end(&mut start).map_err(unreadable)?;
        let names: Vec<&str> = self.wanted.iter().map(|wanted| wanted.name.as_str()).collect();
        let header = header::find(&start, &names)?;

        let mut all_cells: Vec<Cells> = self.wanted.iter().map(|own| self.new_cells(own)).collect();
        let mut reader = header::reader(header.separator).from_reader(start.chain(text));
        let mut bytes = ByteRecord::new();
        let mut records: usize = 0;
        // How many rows start with a word such as "Total", and the line of the last row if it does.
        let mut summaries: usize = 0;
        let mut final_summary: Option<u64> = None;
        while reader.read_byte_record(&mut bytes).map_err(unreadable)? {
            let line = bytes.position().map_or(0, csv::Position::line);
            let record = StringRecord::from_byte_record_lossy(bytes);
            let width = header::width(&record);
            records += 1;
            if records > header.records && width > 0 {
                check_width(&record, width, &header, line)?;
                final_summary = is_summary(&record).then_some(line);
                summaries += usize::from(final_summary.is_some());
                for (at, cells) in all_cells.iter_mut().enumerate() {
                    let cell = tidy(&record[header.fields[at]]);
                    cells.push(cell, line).map_err(|cause| at_cell(line, names[at], &cause))?;
                }
            }
            // The next record reuses the allocation.
            bytes = record.into_byte_record();
        }
        // If several rows start with such a word, it is a label like any other.
        if summaries == 1
            && let Some(line) = final_summary
        {
            return Err(format!(
                "line {line} looks like a summary of the rows above it; delete it, or rename it \
                 if it is data"
            ));
        }

        // Spreadsheets that write decimal commas part their cells with semicolons.
        let expects_points = header.separator != b';' || header.width == 1;
        let mut columns: Vec<Column> = Vec::new();
        for (cells, name) in all_cells.into_iter().zip(names) {
            columns.push(cells.finish(name, expects_points)?);
        }
        Ok(Table { columns })
    }
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("it cannot be read: {cause}")
}

/// Refuses a row that lacks cells of the header, or has text beyond them. `width` is the row's own.
fn check_width(
    record: &StringRecord,
    width: usize,
    header: &Header,
    line: u64,
) -> Result<(), String> {
    let expected = header.width;
    if width <= expected && record.len() >= expected {
        return Ok(());
    }
    let cells = if width > expected { width } else { record.len() };
    Err(format!(
        "line {line} has {cells} cells, but the header has {expected}; correct it, or quote a \
         cell that holds the separator"
    ))
}

/// Whether `record` starts with a word such as "Total".
fn is_summary(record: &StringRecord) -> bool {
    let first = record.iter().map(tidy).find(|cell| !cell.is_empty()).unwrap_or_default();
    let first = first.trim_end_matches(':');
    SUMMARIES.iter().any(|word| first.eq_ignore_ascii_case(word))
}
