//! The CSV reader.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use csv::{ByteRecord, StringRecord};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;
use sumout_model::{ErrorKind, Result, new_error};

use crate::header::{self, tidy};
use crate::numbers::{Numbers, is_missing};
use crate::table::{Column, Table};

/// The header must lie within this many bytes of the start.
const HEADER_BYTES: u64 = 1 << 18;

const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// Which columns to read from a CSV file. Only those are held in memory.
///
/// It reads UTF-8, and UTF-16 with a byte-order mark; commas, semicolons, tabs or bars between
/// cells; decimal points or commas; and a title above the header. It passes over blank rows, spaces
/// around cells, and letter case in column names. An empty cell, `NA`, `N/A`, `NaN` or `null` is
/// missing. Whatever is ambiguous is an error that gives the line and the column.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Csv {
    /// Each name, with whether its cells are labels.
    wanted: Vec<(String, bool)>,
    decimal: Option<char>,
}

enum Cells {
    Numbers(Numbers),
    Labels(Vec<f64>, FxHashMap<String, usize>),
}

impl Csv {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads these columns as numbers. `true` and `false` are 1 and 0.
    pub fn numbers<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.wanted.extend(columns.into_iter().map(|name| (name.into(), false)));
        self
    }

    /// Reads these columns as labels of groups, numbered from 0 as they first appear.
    pub fn labels<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.wanted.extend(columns.into_iter().map(|name| (name.into(), true)));
        self
    }

    /// Says whether the decimal mark is a comma, for a column that does not show it.
    pub fn decimal_comma(self, is_comma: bool) -> Self {
        Self { decimal: Some(if is_comma { ',' } else { '.' }), ..self }
    }

    /// Reads the file at `path`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        let table = File::open(&path)
            .map_err(|cause| format!("it cannot be opened: {cause}"))
            .and_then(|file| self.parse(file));
        table.map_err(|cause| {
            new_error(ErrorKind::File, cause).site(&path.as_ref().display().to_string()).into()
        })
    }

    /// Reads any source of bytes.
    pub fn read_from(&self, source: impl Read) -> Result<Table> {
        self.parse(source).map_err(|cause| new_error(ErrorKind::File, cause).site("CSV").into())
    }

    fn parse(&self, source: impl Read) -> Result<Table, String> {
        let unreadable = |cause: &dyn std::fmt::Display| format!("it cannot be read: {cause}");
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut start = Vec::new();
        text.by_ref()
            .take(HEADER_BYTES)
            .read_to_end(&mut start)
            .map_err(|cause| unreadable(&cause))?;
        let names: Vec<&str> = self.wanted.iter().map(|(name, _)| name.as_str()).collect();
        let header = header::find(&start, &names)?;
        let at_cell =
            |line: u64, name: &str, cause: String| format!("line {line}, column `{name}`: {cause}");

        let new_cells = |&(_, is_text): &(String, bool)| {
            if is_text {
                Cells::Labels(Vec::new(), FxHashMap::default())
            } else {
                Cells::Numbers(Numbers::new(self.decimal))
            }
        };
        let mut columns: Vec<Cells> = self.wanted.iter().map(new_cells).collect();
        let mut reader = header::reader(header.separator).from_reader(start.chain(text));
        let mut bytes = ByteRecord::new();
        let mut records = 0;
        // How many rows start with a word such as "Total", and the line of the last row if it does.
        let mut summaries = 0;
        let mut final_summary = None;
        while reader.read_byte_record(&mut bytes).map_err(|cause| unreadable(&cause))? {
            let line = bytes.position().map_or(0, csv::Position::line);
            let record = StringRecord::from_byte_record_lossy(bytes);
            let width = header::width(&record);
            records += 1;
            if records > header.records && width > 0 {
                if width > header.width || record.len() < header.width {
                    let cells = if width > header.width { width } else { record.len() };
                    return Err(format!(
                        "line {line} has {cells} cells, but the header has {}; correct it, or quote a cell that holds the separator",
                        header.width
                    ));
                }
                let first = record
                    .iter()
                    .map(tidy)
                    .find(|cell| !cell.is_empty())
                    .unwrap_or_default()
                    .trim_end_matches(':');
                final_summary =
                    SUMMARIES.iter().any(|word| first.eq_ignore_ascii_case(word)).then_some(line);
                summaries += usize::from(final_summary.is_some());
                for ((cells, &field), name) in columns.iter_mut().zip(&header.fields).zip(&names) {
                    cells
                        .push(tidy(&record[field]), line)
                        .map_err(|cause| at_cell(line, name, cause))?;
                }
            }
            bytes = record.into_byte_record();
        }

        if let (1, Some(line)) = (summaries, final_summary) {
            return Err(format!(
                "line {line} looks like a summary of the rows above it; delete it, or rename it if it is data"
            ));
        }

        let column = |(cells, name): (Cells, &str)| match cells {
            Cells::Numbers(numbers) => {
                let cells = numbers
                    .finish(header.separator != b';' || header.width == 1)
                    .map_err(|(cause, line)| at_cell(line, name, cause))?;
                Ok(Column { name: name.into(), cells, labels: None })
            }
            Cells::Labels(cells, positions) => {
                let mut labels = vec![String::new(); positions.len()];
                positions.into_iter().for_each(|(label, position)| labels[position] = label);
                Ok(Column { name: name.into(), cells, labels: Some(labels.into()) })
            }
        };
        Ok(Table {
            columns: columns
                .into_iter()
                .zip(names.iter().copied())
                .map(column)
                .collect::<Result<_, String>>()?,
        })
    }
}

impl Cells {
    fn push(&mut self, cell: &str, line: u64) -> Result<(), String> {
        match self {
            Self::Numbers(numbers) => return numbers.push(cell, line),
            Self::Labels(cells, _) if is_missing(cell) => cells.push(f64::NAN),
            Self::Labels(..) if cell.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(format!("`{cell}` is not UTF-8; save the file as UTF-8"));
            }
            Self::Labels(cells, positions) => {
                let new = positions.len();
                cells.push(
                    positions
                        .get(cell)
                        .copied()
                        .unwrap_or_else(|| *positions.entry(cell.into()).or_insert(new))
                        as f64,
                );
            }
        }
        Ok(())
    }
}
