//! Takes the rows below the header. Only blank rows and comments are passed over, and whatever could
//! be either a row or something else is refused.

use rustc_hash::FxHashMap;

use super::cells::{Cells, at_cell};
use super::header::Header;
use super::numbers::{Marks, Numbers, is_missing, is_number};
use super::rows::{Row, tidy};
use super::settings::{Csv, Wanted};
use crate::table::{Column, Table};

/// Words that start a row of totals.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];
/// The decimal mark is looked for in so many cells of all the columns.
const SAMPLED_CELLS: usize = 10_000;

/// The rows that start with `#`.
#[derive(Default)]
struct Hashes {
    taken: usize,
    /// The first line that was taken though a space follows its mark,
    spaced_row: Option<u64>,
    /// and the first that was passed over though none does.
    tight_comment: Option<u64>,
}

pub struct Body<'a> {
    csv: &'a Csv,
    header: &'a Header,
    width: usize,
    columns: Vec<Cells>,
    rows: usize,
    hashes: Hashes,
    /// How many rows start with a word such as "Total", and the line of the last row if it does.
    summaries: usize,
    final_summary: Option<u64>,
    /// The decimal marks that the first cells show.
    marks: Marks,
}

impl<'a> Body<'a> {
    pub fn new(csv: &'a Csv, header: &'a Header) -> Self {
        let cells = |wanted: &Wanted| match wanted.has_labels {
            true => Cells::Labels { codes: Vec::new(), positions: FxHashMap::default() },
            false => Cells::Numbers(Numbers::new(csv.decimal)),
        };
        Self {
            csv,
            header,
            width: header.names.width(),
            columns: csv.wanted.iter().map(cells).collect(),
            rows: 0,
            hashes: Hashes::default(),
            summaries: 0,
            final_summary: None,
            marks: Marks::default(),
        }
    }

    pub fn take(&mut self, row: &mut Row) -> Result<(), String> {
        let Header { dialect, is_aligned, .. } = *self.header;
        if dialect.is_spaced() && (is_aligned || row.cells.len() != self.width) {
            row.close_gaps();
        }
        // The parser passes over an empty line, but not over the `""` that pandas writes for a gap.
        let is_gap: bool = self.width == 1 && row.cells.len() == 1 && row.cells[0].is_empty();
        if (row.width() == 0 && !is_gap) || (row.has_hash() && self.is_comment(row)) {
            return Ok(());
        }
        self.check_is_one_row(row)?;
        self.check_width(row)?;
        self.final_summary = is_summary(row).then_some(row.line());
        self.summaries += usize::from(self.final_summary.is_some());
        if dialect.separator == b';' && self.rows * self.width < SAMPLED_CELLS {
            row.cells.iter().for_each(|cell| self.marks.note(tidy(cell)));
        }
        self.rows += 1;
        for at in 0..self.columns.len() {
            let cell: &str = self.cell(row, at);
            let pushed = self.columns[at].push(cell, row.line());
            pushed.map_err(|cause| at_cell(row.line(), &self.csv.wanted[at].name, &cause))?;
        }
        Ok(())
    }

    /// That of wanted column number `at`; empty if the user has called it missing.
    fn cell<'r>(&self, row: &'r Row, at: usize) -> &'r str {
        let cell: &str = tidy(&row.cells[self.header.fields[at]]);
        if self.csv.missing.iter().any(|mark| mark == cell) { "" } else { cell }
    }

    fn fits(&self, row: &Row) -> bool {
        (row.width()..=row.cells.len()).contains(&self.width)
    }

    /// Whether `row`, which starts with `#`, cannot be one of the table's.
    fn is_comment(&mut self, row: &Row) -> bool {
        let is_bare: bool =
            row.first() == "#" && (self.header.dialect.is_spaced() || row.width() == 1);
        let is_spaced: bool = is_bare || row.first().starts_with("# ");
        let is_readable = |(at, wanted): (usize, &Wanted)| {
            wanted.has_labels || is_number(self.cell(row, at)) || is_missing(self.cell(row, at))
        };
        let is_row: bool =
            self.fits(row) && (!is_spaced || self.csv.wanted.iter().enumerate().all(is_readable));
        self.hashes.taken += usize::from(is_row);
        match (is_row, is_spaced) {
            (true, true) => _ = self.hashes.spaced_row.get_or_insert(row.line()),
            (false, false) => _ = self.hashes.tight_comment.get_or_insert(row.line()),
            _ => {}
        }
        // A quote that opens in a comment would take the rows below with it.
        !is_row && row.lines.start() == row.lines.end()
    }

    /// Refuses a cell of several lines if those would be rows but for a stray quote.
    fn check_is_one_row(&self, row: &Row) -> Result<(), String> {
        if row.lines.start() == row.lines.end() || self.csv.has_quotes.is_some() {
            return Ok(());
        }
        let separator: char = self.header.dialect.separator.into();
        let text: String = Vec::from_iter(&row.cells).join(&separator.to_string());
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        if lines.filter(|line| line.split(separator).count() >= self.width).count() < 2 {
            return Ok(());
        }
        Err(format!(
            "line {} opens a quote that runs on to line {}, over what look like rows; close it, or \
             say with `Csv::quotes` whether quotes enclose cells",
            row.lines.start(),
            row.lines.end()
        ))
    }

    fn check_width(&self, row: &Row) -> Result<(), String> {
        if self.fits(row) {
            return Ok(());
        }
        let cells: usize = if row.width() > self.width { row.width() } else { row.cells.len() };
        let other_fix: &str = match self.rows == 0 && cells == self.width + 1 {
            true => "; if each row starts with its name, give that column one in the header",
            false => "",
        };
        Err(format!(
            "line {} has {cells} cells, but the header has {}; correct it, or quote a cell that \
             holds the separator{other_fix}",
            row.line(),
            self.width
        ))
    }

    fn check_nothing_is_doubtful(&self) -> Result<(), String> {
        let Hashes { taken, spaced_row, tight_comment } = self.hashes;
        if let Some(line) =
            spaced_row.filter(|_| taken < self.rows).or(tight_comment.filter(|_| taken > 0))
        {
            return Err(format!(
                "line {line} starts with `#`, and could be a comment or a row; delete it, or make it \
                 like the other rows"
            ));
        }
        // If several rows start with such a word, it is a label like any other.
        match self.final_summary.filter(|_| self.summaries == 1) {
            Some(line) => Err(format!(
                "line {line} looks like a summary of the rows above it; delete it, or rename it if \
                 it is data"
            )),
            None => Ok(()),
        }
    }

    pub fn finish(mut self) -> Result<Table, String> {
        self.check_nothing_is_doubtful()?;
        for cells in &self.columns {
            if let Cells::Numbers(numbers) = cells {
                numbers.show(&mut self.marks);
            }
        }
        // Spreadsheets that write decimal commas part their cells with semicolons.
        let expects_points: bool = self.header.dialect.separator != b';' || self.width == 1;
        let mut columns: Vec<Column> = Vec::new();
        for (cells, wanted) in self.columns.into_iter().zip(&self.csv.wanted) {
            columns.push(cells.finish(&wanted.name, self.marks, expects_points)?);
        }
        Ok(Table { columns })
    }
}

/// Whether `row` starts with a word such as "Total".
fn is_summary(row: &Row) -> bool {
    let first = row.cells.iter().map(tidy).find(|cell| !cell.is_empty()).unwrap_or_default();
    let first = first.trim_end_matches(':');
    SUMMARIES.iter().any(|word| first.eq_ignore_ascii_case(word))
}
