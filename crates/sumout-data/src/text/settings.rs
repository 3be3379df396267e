//! What a user says of a table.

/// Which columns to read from a table of text. Only those are held in memory.
///
/// It reads what R, pandas, spreadsheets and CmdStan write, plain or as `.gz`, with no settings: any
/// usual separator, decimal points or commas, a title, comments, and R's row names. It passes over
/// blank rows, spaces around cells, and letter case in column names. Whatever is ambiguous is an error
/// that gives the line, and the setting that settles it.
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
    pub(super) wanted: Vec<Wanted>,
    pub(super) decimal: Option<char>,
    pub(super) missing: Vec<String>,
    pub(super) column_names: Option<Vec<String>>,
    pub(super) skipped_lines: Option<u64>,
    pub(super) has_quotes: Option<bool>,
}

#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub name: String,
    pub has_labels: bool,
}

impl Csv {
    /// No columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads these columns as numbers. `true` and `yes` are 1, `false` and `no` are 0, and a date such
    /// as 2026-01-31 is its days since 1970.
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

    /// Says whether the decimal mark is a comma, for a file that does not show it.
    pub fn decimal_comma(self, is_comma: bool) -> Self {
        Self { decimal: Some(if is_comma { ',' } else { '.' }), ..self }
    }

    /// Takes these cells for missing, such as `?` or `-999`. An empty cell, `NA`, `N/A`, `#N/A`, `NaN`
    /// and `null` always are.
    pub fn missing<'a>(mut self, marks: impl IntoIterator<Item = &'a str>) -> Self {
        self.missing.extend(marks.into_iter().map(String::from));
        self
    }

    /// Names all the columns of a file that has no header.
    pub fn column_names<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { column_names: Some(names.into_iter().map(String::from).collect()), ..self }
    }

    /// Says how many lines come before the header, or before the rows if there is none.
    pub fn skip_lines(self, lines: usize) -> Self {
        Self { skipped_lines: Some(lines as u64), ..self }
    }

    /// Says whether `"` encloses cells, or is plain text, as in a ditto mark.
    pub fn quotes(self, enclose_cells: bool) -> Self {
        Self { has_quotes: Some(enclose_cells), ..self }
    }
}
