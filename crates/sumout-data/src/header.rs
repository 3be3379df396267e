//! Finds the header, and with it the separator, below any title.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord};
use sumout_model::record::quoted;

/// On a tie the first wins. The comma is last, so that a file of one column keeps its decimal
/// commas.
const SEPARATORS: [u8; 4] = *b";\t|,";

pub struct Header {
    pub separator: u8,
    /// How many records come before the data.
    pub records: usize,
    pub width: usize,
    /// The field of each wanted column.
    pub fields: Vec<usize>,
}

pub fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// A cell without the spaces around it, nor its quotes, which the parser leaves if a space comes
/// before them.
pub fn tidy(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

/// The fields up to the last that holds anything.
pub fn width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

/// The fields called `name`: exactly, or else apart from letter case, spaces and underscores.
fn fields_called(record: &StringRecord, name: &str) -> Vec<usize> {
    let loose = |text: &str| {
        text.to_lowercase().replace(|letter: char| letter.is_whitespace() || letter == '_', "")
    };
    let matching = |same: &dyn Fn(&str) -> bool| {
        (0..record.len()).filter(|&at| same(tidy(&record[at]))).collect::<Vec<_>>()
    };
    let exact = matching(&|cell| cell == name);
    if exact.is_empty() { matching(&|cell| loose(cell) == loose(name)) } else { exact }
}

/// A row that may be the header.
struct Candidate {
    separator: u8,
    /// How many records come before it.
    position: usize,
    record: StringRecord,
}

/// The rows of `start`, if its cells are parted by `separator`.
fn candidates(start: &[u8], separator: u8) -> impl Iterator<Item = Candidate> {
    let records = reader(separator).from_reader(start).into_byte_records().map_while(Result::ok);
    records.enumerate().map(move |(position, record)| {
        let record = StringRecord::from_byte_record_lossy(record);
        Candidate { separator, position, record }
    })
}

/// The one field of `header` that is called `name`.
fn field(header: &StringRecord, name: &str) -> Result<usize, String> {
    match fields_called(header, name)[..] {
        [field] => Ok(field),
        [] => {
            let columns = quoted(header.iter().take(width(header)).map(tidy));
            Err(format!("it has no column `{name}`; its columns are {columns}"))
        }
        [first, second, ..] => Err(format!(
            "columns {} and {} are both called `{name}`; rename one",
            first + 1,
            second + 1
        )),
    }
}

/// The row of `start`, under any separator, that names the most of `wanted`. Of several, the widest
/// wins, and then the earliest.
pub fn find(start: &[u8], wanted: &[&str]) -> Result<Header, String> {
    let rank = |row: &Candidate| {
        let named = wanted.iter().filter(|name| !fields_called(&row.record, name).is_empty());
        (Reverse(named.count()), Reverse(width(&row.record)), row.position)
    };
    let rows = SEPARATORS.into_iter().flat_map(|separator| candidates(start, separator));
    let best = rows.min_by_key(rank).ok_or("it is empty; it needs a header and rows")?;
    Ok(Header {
        separator: best.separator,
        records: best.position + 1,
        width: width(&best.record),
        fields: wanted.iter().map(|name| field(&best.record, name)).collect::<Result<_, _>>()?,
    })
}
