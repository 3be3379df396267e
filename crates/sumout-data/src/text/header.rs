//! Finds the header, and with it the separator, below any title.

use std::cmp::Reverse;

use csv::StringRecord;
use sumout_model::record::quoted;

use super::numbers::is_number;
use super::rows::{Dialect, Row, Rows, tidy};
use super::settings::Csv;

/// On a tie the first wins. The comma comes late, so that a file of one column keeps its decimal
/// commas.
const SEPARATORS: [u8; 5] = *b";\t|, ";

pub struct Header {
    pub dialect: Dialect,
    /// The data come after this line.
    pub last_line: u64,
    /// Those of all the columns. That of R's row names is empty.
    pub names: Row,
    /// Whether spaces line its columns up, so that none can show an empty cell.
    pub is_aligned: bool,
    /// The field of each wanted column.
    pub fields: Vec<usize>,
}

/// The start of a file, in one dialect.
struct Sample<'a> {
    lines: &'a [&'a [u8]],
    dialect: Dialect,
    /// Those that are not blank.
    rows: Vec<Row>,
}

/// A row that may be the header.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    sample: &'a Sample<'a>,
    position: usize,
}

/// The better header is the greater, by these in turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    named: usize,
    /// It has several cells, and the next row as many.
    heads_a_table: bool,
    /// The words of any sentence would pass for cells.
    has_a_separator: bool,
    is_no_comment: bool,
    stands_out: bool,
    width: usize,
    position: Reverse<usize>,
}

/// The fields called `name`: exactly, or else apart from letter case, spaces, underscores and single
/// quotes.
fn fields_called(row: &Row, name: &str) -> Vec<usize> {
    let loose = |text: &str| {
        let text: String = text.trim_start_matches('#').trim_matches('\'').to_lowercase();
        text.replace(|letter: char| letter.is_whitespace() || letter == '_', "")
    };
    let matching = |same: &dyn Fn(&str) -> bool| {
        (0..row.width()).filter(|&at| same(tidy(&row.cells[at]))).collect::<Vec<_>>()
    };
    let exact = matching(&|cell| cell == name);
    let wanted: String = loose(name);
    if exact.is_empty() { matching(&|cell| loose(cell) == wanted) } else { exact }
}

/// The one field of `header` that is called `name`.
fn field(header: &Row, name: &str) -> Result<usize, String> {
    let names = || header.cells.iter().take(header.width()).map(tidy);
    match fields_called(header, name)[..] {
        [field] => Ok(field),
        [] => {
            let fix: &str = match names().any(is_number) {
                true => "; if it has no header, give one with `Csv::column_names`",
                false => "",
            };
            Err(format!("it has no column `{name}`; its columns are {}{fix}", quoted(names())))
        }
        [first, second, ..] => Err(format!(
            "columns {} and {} are both called `{name}`; rename one",
            first + 1,
            second + 1
        )),
    }
}

impl<'a> Sample<'a> {
    fn new(start: &[u8], lines: &'a [&'a [u8]], separator: u8, csv: &Csv) -> Self {
        // Without escapes, a cell's closing quote comes before a separator or another quote.
        let is_escape = |bytes: &[u8]| {
            bytes.starts_with(b"\\\"")
                && (separator == b' ' || ![separator, b'"', b'\n'].contains(&bytes[2]))
        };
        let has_quotes: bool = csv.has_quotes != Some(false);
        let dialect =
            Dialect { separator, has_quotes, has_escapes: start.windows(3).any(is_escape) };
        let mut reader = Rows::new(start, dialect);
        let mut rows: Vec<Row> = Vec::new();
        let mut row: Row = Row::empty();
        while reader.next(&mut row) == Ok(true) {
            if dialect.is_spaced() {
                row.close_gaps();
            }
            if row.width() > 0 && row.line() > csv.skipped_lines.unwrap_or(0) {
                rows.push(row.clone());
            }
        }
        Self { lines, dialect, rows }
    }

    fn text_of(&self, row: &Row) -> &[u8] {
        self.lines.get(row.line() as usize - 1).map_or(&[], |line| line.trim_ascii())
    }

    /// Any row may be the header, unless the user has said where the table starts.
    fn candidates(&'a self, csv: &Csv) -> impl Iterator<Item = Candidate<'a>> {
        let is_placed: bool = csv.skipped_lines.is_some() || csv.column_names.is_some();
        let first: Option<usize> = self.rows.iter().position(|row| !row.has_hash());
        let end: usize = first.filter(|_| is_placed).map_or(self.rows.len(), |at| at + 1);
        (0..end).map(|position| Candidate { sample: self, position })
    }
}

impl<'a> Candidate<'a> {
    fn row(self) -> &'a Row {
        &self.sample.rows[self.position]
    }

    /// The first row below it that is no comment.
    fn next(self) -> Option<&'a Row> {
        let mut below = self.sample.rows[self.position + 1..].iter().take(64);
        below.clone().find(|row| !row.has_hash()).or(below.next())
    }

    /// Whether the rows start with a name that it has no cell for, as R writes them. A cell that is
    /// cut in two looks the same, so a comma or a space must have more to show.
    fn lacks_row_names(self) -> bool {
        let Some(next) = self.next().filter(|next| next.width() == self.row().width() + 1) else {
            return false;
        };
        let is_quoted: bool = self.sample.text_of(next).starts_with(b"\"")
            && self.sample.text_of(self.row()).starts_with(b"\"");
        let is_counted: bool = self.row().width() > 1 && next.first().parse::<u64>().is_ok();
        match self.sample.dialect.separator {
            b',' => is_quoted,
            b' ' => is_quoted || is_counted,
            _ => true,
        }
    }

    /// Its cells, one for each column.
    fn names(self) -> Row {
        let row: &Row = self.row();
        let is_marked: bool = self.sample.dialect.is_spaced() && row.first() == "#";
        let own = row.cells.iter().skip(is_marked.into());
        let first: Option<&str> = self.lacks_row_names().then_some("");
        Row { cells: first.into_iter().chain(own).collect(), lines: row.lines.clone() }
    }

    /// Whether it has no number, and the next row has some.
    fn stands_out(self) -> bool {
        let has_number = |row: &Row| row.cells.iter().map(tidy).any(is_number);
        !has_number(self.row()) && self.next().is_some_and(has_number)
    }

    fn count_named(self, csv: &Csv) -> usize {
        csv.wanted.iter().filter(|own| !fields_called(self.row(), &own.name).is_empty()).count()
    }

    fn rank(self, named: usize) -> Rank {
        let width: usize = self.names().width();
        let fits = |next: &Row| (next.width()..=next.cells.len()).contains(&width);
        Rank {
            named,
            heads_a_table: width > 1 && self.next().is_some_and(fits),
            has_a_separator: !self.sample.dialect.is_spaced(),
            is_no_comment: !self.row().has_hash(),
            stands_out: self.stands_out(),
            width,
            position: Reverse(self.position),
        }
    }

    /// Refuses it if it may be one of the rows of a table that starts further up.
    fn check_is_no_row(self) -> Result<(), String> {
        let width: usize = self.row().width();
        let rows: &[Row] = &self.sample.rows[..=self.position];
        let continues = |pair: &&[Row]| {
            pair[0].lines.end() + 1 == pair[1].line()
                && pair[0].width() == width
                && !pair[0].has_hash()
        };
        let count: usize = rows.windows(2).rev().take_while(continues).count();
        let above: &[Row] = &rows[self.position - count..self.position];
        let has_number = |row: &Row| row.cells.iter().map(tidy).any(is_number);
        let Some((top, rest)) = above.split_first() else { return Ok(()) };
        if self.stands_out() && (has_number(top) || !rest.iter().any(has_number)) {
            return Ok(());
        }
        Err(format!(
            "line {} has the names that are asked for, but looks like a row of the table that starts \
             on line {}, whose columns are {}; ask for those, or if it is the header, say \
             `Csv::skip_lines({})`",
            self.row().line(),
            top.line(),
            quoted(top.cells.iter().take(width).map(tidy)),
            self.row().line() - 1
        ))
    }

    fn into_header(self, names: Row, last_line: u64, csv: &Csv) -> Result<Header, String> {
        let text: &[u8] = self.sample.text_of(self.row());
        Ok(Header {
            dialect: self.sample.dialect,
            last_line,
            is_aligned: text.contains(&b'\t') || text.windows(2).any(|pair| pair == b"  "),
            fields: csv
                .wanted
                .iter()
                .map(|own| field(&names, &own.name))
                .collect::<Result<_, _>>()?,
            names,
        })
    }
}

/// The row of `start`, under any separator, that names the most of what `csv` wants.
pub fn find(start: &[u8], csv: &Csv) -> Result<Header, String> {
    let lines: Vec<&[u8]> = start.split(|&byte| byte == b'\n').collect();
    let samples: [Sample; 5] =
        SEPARATORS.map(|separator| Sample::new(start, &lines, separator, csv));
    let candidates: Vec<Candidate> = samples.iter().flat_map(|own| own.candidates(csv)).collect();
    if candidates.is_empty() {
        return Err("it is empty; it needs a header and rows".into());
    }
    if let Some(names) = &csv.column_names {
        return without_header(&candidates, names, csv);
    }
    let counts: Vec<usize> = candidates.iter().map(|own| own.count_named(csv)).collect();
    let most: usize = counts.iter().copied().max().unwrap_or(0);
    let fullest = candidates.iter().zip(&counts).filter(|&(_, &named)| named == most);
    let (&best, _) = fullest.rev().max_by_key(|(own, _)| own.rank(most)).expect("there are some");
    let header: Header = best.into_header(best.names(), *best.row().lines.end(), csv)?;
    if csv.skipped_lines.is_none() {
        best.check_is_no_row()?;
    }
    Ok(header)
}

/// The user's `names` as the header, under the separator that gives the first row as many cells.
fn without_header(candidates: &[Candidate], names: &[String], csv: &Csv) -> Result<Header, String> {
    let is_first = |own: &&Candidate| !own.row().has_hash();
    let fits =
        |own: &&Candidate| (own.row().width()..=own.row().cells.len()).contains(&names.len());
    let Some(first) = candidates.iter().filter(is_first).find(fits) else {
        let line: u64 = candidates.iter().find(is_first).map_or(1, |own| own.row().line());
        return Err(format!(
            "line {line} does not have {} cells; name every column, or pass over a title with \
             `Csv::skip_lines`",
            names.len()
        ));
    };
    let names = Row { cells: StringRecord::from(names), ..Row::empty() };
    first.into_header(names, csv.skipped_lines.unwrap_or(0), csv)
}
