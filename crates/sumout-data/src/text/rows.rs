//! Splits text into rows of cells, each with its line.

use std::io::{self, Chain, Read};
use std::ops::RangeInclusive;

use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

/// The parser lets a quote stay open to the end of its input. This last row then shows up in a cell.
const END: &str = "\n\0\n";

/// How cells are written.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub separator: u8,
    pub has_quotes: bool,
    /// Whether a backslash comes before a quote within quotes, as in R's `write.table`.
    pub has_escapes: bool,
}

impl Dialect {
    pub fn is_spaced(self) -> bool {
        self.separator == b' '
    }
}

/// Text whose lines all end in a line feed, since the parser counts those alone.
pub struct Plain<R> {
    source: R,
    turns_tabs: bool,
    is_after_return: bool,
}

impl<R> Plain<R> {
    /// With `turns_tabs`, each tab becomes a space.
    pub fn new(source: R, turns_tabs: bool) -> Self {
        Self { source, turns_tabs, is_after_return: false }
    }
}

impl<R: Read> Read for Plain<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len: usize = self.source.read(buffer)?;
        if !self.turns_tabs && !self.is_after_return && !buffer[..len].contains(&b'\r') {
            return Ok(len);
        }
        let mut kept: usize = 0;
        for at in 0..len {
            let byte: u8 = buffer[at];
            buffer[kept] = match byte {
                b'\r' => b'\n',
                b'\t' if self.turns_tabs => b' ',
                other => other,
            };
            kept += usize::from(!(self.is_after_return && byte == b'\n'));
            self.is_after_return = byte == b'\r';
        }
        if kept == 0 && len > 0 { self.read(buffer) } else { Ok(kept) }
    }
}

/// A cell without the spaces around it, nor its quotes, which the parser leaves if a space comes
/// before them.
pub fn tidy(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

#[derive(Clone)]
pub struct Row {
    pub cells: StringRecord,
    /// Counted from 1.
    pub lines: RangeInclusive<u64>,
}

impl Row {
    pub fn empty() -> Self {
        Self { cells: StringRecord::new(), lines: 0..=0 }
    }

    pub fn line(&self) -> u64 {
        *self.lines.start()
    }

    /// The cells up to the last that holds anything.
    pub fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }

    pub fn first(&self) -> &str {
        self.cells.get(0).unwrap_or_default().trim()
    }

    /// Whether it starts as a comment does.
    pub fn has_hash(&self) -> bool {
        self.first().starts_with('#') && !self.first().eq_ignore_ascii_case("#n/a")
    }

    /// Drops the empty cells that a run of spaces leaves.
    pub fn close_gaps(&mut self) {
        if self.cells.iter().any(str::is_empty) {
            self.cells = self.cells.iter().filter(|cell| !cell.is_empty()).collect();
        }
    }
}

pub struct Rows<R>(Reader<Chain<Plain<R>, &'static [u8]>>);

pub fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("it cannot be read: {cause}")
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.separator).has_headers(false).flexible(true);
        builder.quoting(dialect.has_quotes).escape(dialect.has_escapes.then_some(b'\\'));
        Self(builder.from_reader(Plain::new(text, dialect.is_spaced()).chain(END.as_bytes())))
    }

    /// Makes `row` the next one, and reuses its memory. Returns false at the end.
    pub fn next(&mut self, row: &mut Row) -> Result<bool, String> {
        let mut bytes: ByteRecord = std::mem::take(&mut row.cells).into_byte_record();
        let has_row: bool = self.0.read_byte_record(&mut bytes).map_err(unreadable)?;
        let next_line: u64 = self.0.position().line();
        let breaks: u64 = bytes.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        if bytes.as_slice().ends_with(&END.as_bytes()[1..]) {
            return Err(format!(
                "line {} opens a quote that is never closed; close it, or read quotes as plain \
                 text with `Csv::quotes(false)`",
                next_line - breaks
            ));
        }
        let is_end: bool = !has_row || (bytes.as_slice() == b"\0" && bytes.len() == 1);
        row.lines = next_line - 1 - breaks..=next_line - 1;
        row.cells = StringRecord::from_byte_record_lossy(bytes);
        Ok(!is_end)
    }
}
