//! Writes a CSV file, which appears whole or not at all.

use std::fs::File;
use std::path::Path;

use sumout_model::{Error, Result};

use crate::error::refusal;
use crate::replacement::Replacement;

/// A file that is being written, a cell at a time. If it is dropped first, any older one stays.
pub struct CsvWriter<'a> {
    path: &'a Path,
    writer: csv::Writer<File>,
    replacement: Replacement<'a>,
}

fn unwritable(path: &Path, cause: impl ToString) -> Error {
    refusal(path, format!("it cannot be written, and is as it was: {}", cause.to_string()))
}

/// Whether a spreadsheet would evaluate `text`, were it a whole cell.
fn is_formula(text: &str) -> bool {
    let is_number: bool = text.parse().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r'])
        || (text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number)
}

impl<'a> CsvWriter<'a> {
    /// Begins the file at `path`.
    pub fn new(path: &'a Path) -> Result<Self> {
        let replacement = Replacement::sweeping(path).map_err(|cause| unwritable(path, cause))?;
        let file: File = replacement.file().try_clone().map_err(|cause| unwritable(path, cause))?;
        // Quotes also keep a label whole where a spreadsheet parts cells by semicolons.
        let writer =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
        Ok(Self { path, writer, replacement })
    }

    fn cell(&mut self, cell: &str) -> Result<()> {
        self.writer.write_field(cell).map_err(|cause| unwritable(self.path, cause))
    }

    /// Adds a cell of `text`. An apostrophe comes before any that looks like a formula.
    pub fn text(&mut self, text: &str) -> Result<()> {
        if is_formula(text) { self.cell(&format!("'{text}")) } else { self.cell(text) }
    }

    /// Adds a `number`, with all its digits. NaN is an empty cell.
    pub fn number(&mut self, number: f64) -> Result<()> {
        let digits: String = if number.is_nan() { String::new() } else { format!("{number:?}") };
        self.cell(digits.strip_suffix(".0").unwrap_or(&digits))
    }

    /// Ends a row.
    pub fn end_row(&mut self) -> Result<()> {
        self.writer.write_record(None::<&[u8]>).map_err(|cause| unwritable(self.path, cause))
    }

    /// Ends the file, and gives it its name.
    pub fn finish(mut self) -> Result<()> {
        self.writer.flush().map_err(|cause| unwritable(self.path, cause))?;
        self.replacement.commit().map_err(|cause| unwritable(self.path, cause))
    }
}
