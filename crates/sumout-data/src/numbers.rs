//! Numbers with a decimal point or a decimal comma. One cell such as 1,234 could have either, so
//! the whole column decides.

const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "nan", "null"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// `cell` with `decimal` as its decimal mark, and perhaps other marks between groups of three digits.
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
    let point = if cell.contains(decimal) { "." } else { "" };
    (groups.len() == 1 || is_grouped)
        .then(|| format!("{}{point}{fraction}", groups.concat()).parse().ok())?
}

/// A column of numbers as it is being read.
pub struct Numbers {
    /// The cells before `readings`, on which all of those agree.
    settled: Vec<f64>,
    /// The later cells under each decimal mark that fits all of them so far.
    readings: Vec<(char, Vec<f64>)>,
    /// The first cell on which the readings differ, with its line.
    doubt: Option<(String, u64)>,
}

impl Numbers {
    pub fn new(decimal: Option<char>) -> Self {
        let readings = decimal
            .map_or(vec!['.', ','], |mark| vec![mark])
            .into_iter()
            .map(|mark| (mark, Vec::new()))
            .collect();
        Self { settled: Vec::new(), readings, doubt: None }
    }

    pub fn push(&mut self, cell: &str, line: u64) -> Result<(), String> {
        let flag = || {
            ["false", "true"]
                .iter()
                .position(|word| cell.eq_ignore_ascii_case(word))
                .map(|flag| flag as f64)
        };
        let unmarked = if cell.contains('.') { None } else { cell.parse().ok() };
        let word = unmarked.or_else(flag).or_else(|| is_missing(cell).then_some(f64::NAN));
        self.readings.retain_mut(|(mark, cells)| {
            word.or_else(|| parse(cell, *mark)).map(|number| cells.push(number)).is_some()
        });
        match &self.readings[..] {
            [] if ['.', ','].into_iter().any(|mark| parse(cell, mark).is_some()) => {
                return Err(format!(
                    "`{cell}` does not have the column's decimal mark; use one mark throughout"
                ));
            }
            [] => {
                return Err(format!(
                    "`{cell}` is not a number; correct it, or leave it empty or NA if it is missing"
                ));
            }
            [(_, first), (_, second)] if word.is_none() && first.last() != second.last() => {
                self.doubt.get_or_insert_with(|| (cell.into(), line));
            }
            _ => {}
        }
        if self.doubt.is_none() || self.readings.len() == 1 {
            self.settled.extend(&self.readings[0].1);
            self.readings.iter_mut().for_each(|(_, cells)| cells.clear());
        }
        Ok(())
    }

    /// `expects_points` says that nothing about the file suggests decimal commas.
    pub fn finish(mut self, expects_points: bool) -> Result<Vec<f64>, (String, u64)> {
        match self
            .doubt
            .filter(|(cell, _)| self.readings.len() > 1 && (cell.contains(',') || !expects_points))
        {
            Some((cell, line)) => Err((
                format!(
                    "`{cell}` could have a decimal mark or a thousands mark; say which mark is decimal"
                ),
                line,
            )),
            None => {
                self.settled.extend(&self.readings[0].1);
                self.settled.shrink_to_fit();
                Ok(self.settled)
            }
        }
    }
}
