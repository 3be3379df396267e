//! Finds the header, and with it the separator, below any title.

use csv::{ReaderBuilder, StringRecord};
use sumout_model::record::quoted;

/// A file of one column has no separator; with the first of these its commas stay in its cells.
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

/// A cell without the spaces around it, nor the quotes that a space before them has hidden.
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
    Some(matching(&|cell| cell == name))
        .filter(|exact| !exact.is_empty())
        .unwrap_or_else(|| matching(&|cell| loose(cell) == loose(name)))
}

/// The widest row of `start`, under any separator, that names the most of `wanted`.
pub fn find(start: &[u8], wanted: &[&str]) -> Result<Header, String> {
    let rows = SEPARATORS.into_iter().flat_map(|separator| {
        let records =
            reader(separator).from_reader(start).into_byte_records().map_while(Result::ok);
        records
            .enumerate()
            .map(move |(at, record)| (separator, at, StringRecord::from_byte_record_lossy(record)))
    });
    let named = |record: &StringRecord| {
        wanted.iter().filter(|name| !fields_called(record, name).is_empty()).count()
    };
    let best =
        rows.min_by_key(|(_, at, record)| (std::cmp::Reverse((named(record), width(record))), *at));
    let (separator, at, record) = best.ok_or("it is empty; it needs a header and rows")?;
    let field = |name: &&str| match fields_called(&record, name)[..] {
        [field] => Ok(field),
        [] => Err(format!(
            "it has no column `{name}`; its columns are {}",
            quoted(record.iter().take(width(&record)).map(tidy))
        )),
        [first, second, ..] => Err(format!(
            "columns {} and {} are both called `{name}`; rename one",
            first + 1,
            second + 1
        )),
    };
    Ok(Header {
        separator,
        records: at + 1,
        width: width(&record),
        fields: wanted.iter().map(field).collect::<Result<_, _>>()?,
    })
}
