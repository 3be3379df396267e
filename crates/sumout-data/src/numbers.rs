//! Numbers with a decimal point or a decimal comma. One cell such as 1,234 could have either, so
//! the whole column decides.
//!
//! ```text
//! 1,234  and  5,6    are 1.234 and 5.6
//! 1,234  and  5.6    are 1234 and 5.6
//! ```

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
    if cell.eq_ignore_ascii_case("false") {
        return Some(0.0);
    }
    if cell.eq_ignore_ascii_case("true") {
        return Some(1.0);
    }
    is_missing(cell).then_some(f64::NAN)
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
}

impl Numbers {
    pub fn new(decimal: Option<char>) -> Self {
        let marks = decimal.map_or(MARKS.to_vec(), |mark| vec![mark]);
        let readings = marks.into_iter().map(|mark| Reading { mark, cells: Vec::new() }).collect();
        Self { settled: Vec::new(), readings, ambiguity: None }
    }

    pub fn push(&mut self, cell: &str, line: u64) -> Result<(), String> {
        let plain = unmarked(cell);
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
            [] => {
                return Err(format!(
                    "`{cell}` is not a number; correct it, or leave it empty or NA if it is missing"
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

    /// `expects_points` says that nothing about the file suggests decimal commas.
    pub fn finish(mut self, expects_points: bool) -> Result<Vec<f64>, Ambiguity> {
        if let Some(ambiguity) = self.ambiguity
            && self.readings.len() > 1
            && (ambiguity.cell.contains(',') || !expects_points)
        {
            return Err(ambiguity);
        }
        self.settled.extend(&self.readings[0].cells);
        self.settled.shrink_to_fit();
        Ok(self.settled)
    }
}
