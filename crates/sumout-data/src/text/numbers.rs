//! Numbers with a decimal point or a decimal comma. One cell such as 1,234 could have either, so
//! the whole column decides, or else the other columns do.
//!
//! ```text
//! 1,234  and  5,6    are 1.234 and 5.6
//! 1,234  and  5.6    are 1234 and 5.6
//! ```

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

const SECONDS_IN_A_DAY: f64 = 86_400.0;
const MARKS: [char; 2] = ['.', ','];
const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "nan", "null"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// `cell` with `decimal` as its decimal mark, and perhaps other marks between groups of three
/// digits.
fn parse(cell: &str, decimal: char) -> Option<f64> {
    let is_grouping = |mark: char| {
        mark != decimal && (matches!(mark, '.' | ',' | '\'' | '’') || mark.is_whitespace())
    };
    if decimal == '.'
        && let Ok(plain) = cell.parse()
    {
        return Some(plain);
    }
    let cell = cell.replace('−', "-");
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
    let groups: Vec<&str> = whole.split(is_grouping).collect();
    let leading = groups[0].trim_start_matches(['+', '-']);
    let is_grouped = (1..=3).contains(&leading.len())
        && !leading.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped {
        return None;
    }
    let point = if cell.contains(decimal) { "." } else { "" };
    format!("{}{point}{fraction}", groups.concat()).parse().ok()
}

/// The value of a cell that reads the same under either mark: a whole number, a flag or a gap.
fn unmarked(cell: &str) -> Option<f64> {
    if !cell.contains('.')
        && let Ok(number) = cell.parse()
    {
        return Some(number);
    }
    let flags = [("false", 0.0), ("true", 1.0), ("no", 0.0), ("yes", 1.0)];
    let flag = flags.into_iter().find(|(word, _)| cell.eq_ignore_ascii_case(word));
    flag.map(|(_, number)| number).or(is_missing(cell).then_some(f64::NAN))
}

/// The days since 1970 of a date or a time as ISO 8601 writes it. A time with no zone is in UTC.
fn days(cell: &str) -> Option<f64> {
    if cell.as_bytes().get(4) != Some(&b'-') || cell.len() < "2026-01-31".len() {
        return None;
    }
    let (date, rest) = NaiveDate::parse_and_remainder(cell, "%Y-%m-%d").ok()?;
    let time: NaiveDateTime = match rest.strip_prefix(['T', ' ']) {
        None => rest.is_empty().then_some(date.into())?,
        Some(clock) => match clock.parse::<NaiveTime>() {
            Ok(clock) => date.and_time(clock),
            Err(_) => DateTime::parse_from_rfc3339(cell).ok()?.naive_utc(),
        },
    };
    Some(time.and_utc().timestamp_micros() as f64 / (1e6 * SECONDS_IN_A_DAY))
}

/// Whether `cell` is a number or a date in any reading.
pub fn is_number(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
        && (MARKS.into_iter().any(|mark| parse(cell, mark).is_some()) || days(cell).is_some())
}

/// The decimal marks that some cells are seen to have.
#[derive(Clone, Copy, Default)]
pub struct Marks([bool; 2]);

impl Marks {
    /// Takes note of `cell`, if it has one mark, which can only be decimal.
    pub fn note(&mut self, cell: &str) {
        let fits: [bool; 2] = MARKS.map(|mark| parse(cell, mark).is_some());
        if cell.matches(MARKS).count() == 1 && fits[0] != fits[1] {
            self.0[usize::from(fits[1])] = true;
        }
    }
}

/// Some cells, read with one decimal mark.
struct Reading {
    mark: char,
    cells: Vec<f64>,
}

/// A cell that is one number with a decimal point and another with a decimal comma.
pub struct Ambiguity {
    pub cell: String,
    pub line: u64,
}

/// A column of numbers as it is being read.
pub struct Numbers {
    /// The first cells, on which all the readings agree.
    settled: Vec<f64>,
    /// The later cells, under each decimal mark that fits all cells so far.
    readings: Vec<Reading>,
    /// The first cell on which the readings differ.
    ambiguity: Option<Ambiguity>,
    /// Whether its cells are dates, once one is not missing.
    has_dates: Option<bool>,
}

impl Numbers {
    pub fn new(decimal: Option<char>) -> Self {
        let marks = decimal.map_or(MARKS.to_vec(), |mark| vec![mark]);
        let readings = marks.into_iter().map(|mark| Reading { mark, cells: Vec::new() }).collect();
        Self { settled: Vec::new(), readings, ambiguity: None, has_dates: None }
    }

    pub fn push(&mut self, cell: &str, line: u64) -> Result<(), String> {
        let date: Option<f64> = days(cell);
        let plain: Option<f64> = date.or_else(|| unmarked(cell));
        if !plain.is_some_and(f64::is_nan)
            && *self.has_dates.get_or_insert(date.is_some()) != date.is_some()
        {
            return Err(format!(
                "the column mixes dates with other cells, as at `{cell}`; write each as 2026-01-31, or \
                 name a mark for missing with `Csv::missing`"
            ));
        }
        // A reading that cannot take this cell is dropped.
        self.readings.retain_mut(|reading| {
            let Some(number) = plain.or_else(|| parse(cell, reading.mark)) else { return false };
            reading.cells.push(number);
            true
        });
        match &self.readings[..] {
            [] if MARKS.into_iter().any(|mark| parse(cell, mark).is_some()) => {
                return Err(format!(
                    "`{cell}` does not have the column's decimal mark; use one mark throughout"
                ));
            }
            [] if looks_like_a_date(cell) => {
                return Err(format!(
                    "`{cell}` is not a number; if it is a date, save it as 2026-01-31 is written, \
                     which has only one reading, or read the column with `Csv::labels`"
                ));
            }
            [] => {
                return Err(format!(
                    "`{cell}` is not a number; correct it, read the column with `Csv::labels`, or if \
                     it is missing, say `Csv::missing([{cell:?}])`"
                ));
            }
            [first, second] if plain.is_none() && first.cells.last() != second.cells.last() => {
                self.ambiguity.get_or_insert_with(|| Ambiguity { cell: cell.into(), line });
            }
            _ => {}
        }
        if self.ambiguity.is_none() || self.readings.len() == 1 {
            self.settled.extend(&self.readings[0].cells);
            for reading in &mut self.readings {
                reading.cells.clear();
            }
        }
        Ok(())
    }

    /// Adds its decimal mark to `marks`, if its cells have shown one.
    pub fn show(&self, marks: &mut Marks) {
        if let [only] = &self.readings[..] {
            marks.0[usize::from(only.mark == MARKS[1])] = true;
        }
    }

    /// `marks` are those of the whole file. `expects_points` says that its separator suggests no
    /// decimal commas.
    pub fn finish(mut self, marks: Marks, expects_points: bool) -> Result<Vec<f64>, Ambiguity> {
        let mut chosen: usize = 0;
        if let Some(ambiguity) = self.ambiguity.filter(|_| self.readings.len() > 1) {
            let is_plain: bool = expects_points && !ambiguity.cell.contains(',');
            chosen = match marks.0 {
                [true, false] => 0,
                [_, false] | [true, true] if is_plain => 0,
                [false, true] if !is_plain => 1,
                _ => return Err(ambiguity),
            };
        }
        self.settled.extend(&self.readings[chosen].cells);
        self.settled.shrink_to_fit();
        Ok(self.settled)
    }
}

/// Whether `cell` has three parts, and starts and ends with a digit, as 31/01/2026 and 31 Jan 2026 do.
fn looks_like_a_date(cell: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    cell.split(['/', '.', '-', ' ']).count() == 3
        && cell.starts_with(is_digit)
        && cell.ends_with(is_digit)
}
