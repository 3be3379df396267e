//! One factor of a term, with what it has learnt.

use std::f64::consts::TAU;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sumout_model::labels::{in_numeric_order, not_one_of};
use sumout_model::{
    Data, Error, ErrorKind, Outline, Result, column_of, new_error, numbers_of, unknown_name,
};

use super::spline::Spline;
use super::term::{Factor, Recipe};

const MOST_FUNCTIONS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Basis {
    column: String,
    learnt: Learnt,
}

#[derive(Clone, Debug)]
enum Learnt {
    Number,
    Standardized {
        mean: f64,
        deviation: f64,
    },
    /// The baseline comes first.
    Indicators(Vec<String>),
    /// Its first function is left out, since all add up to 1.
    Spline(Spline),
    Fourier {
        period: f64,
        harmonics: usize,
        /// The last sine is left out if it is 0 at every whole number, and the data are whole.
        has_last_sine: bool,
    },
}

/// A column of some data.
struct Cells<'a> {
    rows: usize,
    number: &'a dyn Fn(usize) -> f64,
    labels: Option<&'a Arc<[String]>>,
}

fn refusal(column: &str, kind: ErrorKind, message: impl Into<String>) -> Error {
    new_error(kind, message).site(column).into()
}

impl<'a> Cells<'a> {
    fn of(data: &'a Data, name: &str, has_labels: bool) -> Result<Self> {
        let Some(column) = column_of(data, name) else {
            let mut known: Vec<&str> =
                Outline::of(data).lengths.keys().map(String::as_str).collect();
            known.sort_unstable();
            return unknown_name(name, "column of the data", known.into_iter()).fail();
        };
        let (rows, number) = numbers_of(column);
        let labels: Option<&Arc<[String]>> = Outline::of(data).coded.get(name);
        let message: &str = match (has_labels, labels) {
            (true, None) => "it holds numbers, and indicators need labels; read it as labels",
            (false, Some(_)) => "it holds labels, not numbers; use `Term::indicators`",
            _ => return Ok(Self { rows, number, labels }),
        };
        Err(refusal(name, ErrorKind::InvalidInput, message))
    }

    /// Those that are not missing, in rising order. There are at least two distinct ones.
    fn sorted(&self, name: &str) -> Result<Vec<f64>> {
        let mut numbers: Vec<f64> =
            (0..self.rows).map(self.number).filter(|x| !x.is_nan()).collect();
        numbers.sort_unstable_by(f64::total_cmp);
        let message: &str = match numbers[..] {
            [low, .., high] if low.is_infinite() || high.is_infinite() => {
                "it has an infinite number; correct that, or make it missing"
            }
            [low, .., high] if low < high => return Ok(numbers),
            _ => "it does not vary in these data; leave it out",
        };
        Err(refusal(name, ErrorKind::InvalidInput, message))
    }
}

fn standardized(numbers: &[f64]) -> Learnt {
    let count: f64 = numbers.len() as f64;
    let mean: f64 = numbers.iter().sum::<f64>() / count;
    let squares: f64 = numbers.iter().map(|x| (x - mean).powi(2)).sum();
    Learnt::Standardized { mean, deviation: (squares / (count - 1.0)).sqrt() }
}

fn indicators(cells: &Cells, column: &str, baseline: &str) -> Result<Learnt> {
    let mut codes: Vec<f64> = cells.sorted(column)?;
    codes.dedup();
    let all: &[String] = cells.labels.map_or(&[], |own| own);
    let mut labels: Vec<String> = codes.iter().map(|&code| all[code as usize].clone()).collect();
    // The order of the rows must not change that of the columns.
    labels.sort_unstable();
    if let Some(numeric) = in_numeric_order(&Vec::from_iter(&labels)) {
        labels = numeric.to_vec();
    }
    let Some(at) = labels.iter().position(|own| own == baseline) else {
        let message: String =
            format!("{}; choose one as the baseline", not_one_of(baseline, column, &labels));
        return Err(refusal(column, ErrorKind::UnknownName, message));
    };
    labels[..=at].rotate_right(1);
    Ok(Learnt::Indicators(labels))
}

impl Basis {
    pub fn learn(Factor { column, recipe }: Factor, data: &Data) -> Result<Self> {
        let cells = Cells::of(data, &column, matches!(recipe, Recipe::Indicators { .. }))?;
        let refuse = |message: String| refusal(&column, ErrorKind::InvalidSetting, message);
        let learnt: Learnt = match recipe {
            Recipe::Number => Learnt::Number,
            Recipe::Standardized => standardized(&cells.sorted(&column)?),
            Recipe::Indicators { baseline } => indicators(&cells, &column, &baseline)?,
            Recipe::Spline { columns: count @ 3..=MOST_FUNCTIONS } => {
                let message = || {
                    format!("too many of its numbers are equal for {count} splines; ask for fewer")
                };
                Learnt::Spline(
                    Spline::new(&cells.sorted(&column)?, count + 1)
                        .ok_or_else(|| refuse(message()))?,
                )
            }
            Recipe::Spline { columns } => {
                return Err(refuse(format!(
                    "{columns} splines are asked for; ask for 3 to {MOST_FUNCTIONS}"
                )));
            }
            Recipe::Fourier { period, harmonics: harmonics @ 1..=MOST_FUNCTIONS }
                if period.is_normal() && period > 0.0 =>
            {
                let has_fractions: bool =
                    (0..cells.rows).any(|row| (cells.number)(row).fract().abs() > 0.0);
                let has_last_sine: bool = has_fractions || 2.0 * harmonics as f64 != period;
                Learnt::Fourier { period, harmonics, has_last_sine }
            }
            Recipe::Fourier { period, harmonics } => {
                return Err(refuse(format!(
                    "{harmonics} harmonics of the period {period} are asked for; ask for 1 to \
                     {MOST_FUNCTIONS}, of a positive period"
                )));
            }
        };
        Ok(Self { column, learnt })
    }

    /// How many columns it gives.
    pub fn width(&self) -> usize {
        match &self.learnt {
            Learnt::Number | Learnt::Standardized { .. } => 1,
            Learnt::Indicators(labels) => labels.len() - 1,
            Learnt::Spline(spline) => spline.count() - 1,
            Learnt::Fourier { harmonics, has_last_sine, .. } => {
                2 * harmonics - usize::from(!has_last_sine)
            }
        }
    }

    pub fn names(&self) -> Vec<String> {
        let column: &str = &self.column;
        let name = |at: usize| match &self.learnt {
            Learnt::Number | Learnt::Standardized { .. } => column.into(),
            Learnt::Indicators(labels) => format!("{column}={}", labels[at + 1]),
            Learnt::Spline(_) => format!("{column}.spline{}", at + 1),
            Learnt::Fourier { period, .. } => {
                let wave: &str = if at % 2 == 1 || at + 1 == self.width() { "cos" } else { "sin" };
                format!("{column}.{wave}{}({period})", at / 2 + 1)
            }
        };
        (0..self.width()).map(name).collect()
    }

    pub fn standardization(&self) -> Option<(&str, [f64; 2])> {
        let Learnt::Standardized { mean, deviation } = self.learnt else { return None };
        Some((&self.column, [mean, deviation]))
    }
}

/// A basis on some data.
pub struct Reading<'a> {
    basis: &'a Basis,
    cells: Cells<'a>,
    /// For each label of those data, its position among the learnt ones.
    positions: Vec<Option<usize>>,
}

impl<'a> Reading<'a> {
    pub fn all(bases: &'a [Basis], data: &'a Data) -> Result<Vec<Self>> {
        let read = |basis: &'a Basis| {
            let learnt: &[String] =
                if let Learnt::Indicators(labels) = &basis.learnt { labels } else { &[] };
            let cells = Cells::of(data, &basis.column, !learnt.is_empty())?;
            let known: FxHashMap<&String, usize> = learnt.iter().zip(0..).collect();
            let labels = cells.labels.into_iter().flat_map(|own| own.iter());
            Ok(Self {
                basis,
                positions: labels.map(|own| known.get(own).copied()).collect(),
                cells,
            })
        };
        bases.iter().map(read).collect()
    }

    /// Its number of rows, which all the `others` must have.
    pub fn rows_with<'o>(
        &self,
        mut others: impl Iterator<Item = &'o Reading<'o>>,
    ) -> Result<usize> {
        let rows: usize = self.cells.rows;
        let Some(other) = others.find(|other| other.cells.rows != rows) else { return Ok(rows) };
        let message: String = format!(
            "it has {} elements, but `{}` has {rows}; give each column one for every row",
            other.cells.rows, self.basis.column
        );
        Err(refusal(&other.basis.column, ErrorKind::InvalidInput, message))
    }

    /// Replaces `values` by its columns at `row`.
    pub fn at(&self, row: usize, values: &mut Vec<f64>) -> Result<()> {
        let x: f64 = (self.cells.number)(row);
        values.clear();
        match self.basis.learnt {
            _ if x.is_nan() => values.resize(self.basis.width(), f64::NAN),
            Learnt::Number => values.push(x),
            Learnt::Standardized { mean, deviation } => values.push((x - mean) / deviation),
            Learnt::Indicators(ref labels) => {
                let position: usize =
                    self.positions[x as usize].ok_or_else(|| self.unseen(row, labels))?;
                values.extend((1..labels.len()).map(|at| f64::from(at == position)));
            }
            Learnt::Spline(ref spline) => {
                values.resize(spline.count(), 0.0);
                spline.evaluate(x, values);
                values.remove(0);
            }
            Learnt::Fourier { period, harmonics, has_last_sine } => {
                let phase: f64 = TAU * (x.rem_euclid(period) / period);
                let angles = (1..=harmonics).map(|harmonic| harmonic as f64 * phase);
                values.extend(angles.flat_map(|angle| [angle.sin(), angle.cos()]));
                if !has_last_sine {
                    values.swap_remove(2 * harmonics - 2);
                }
            }
        }
        Ok(())
    }

    fn unseen(&self, row: usize, learnt: &[String]) -> Error {
        let column: &str = &self.basis.column;
        let label: &str =
            self.cells.labels.map_or("", |own| &own[(self.cells.number)(row) as usize]);
        let message: String = format!(
            "{}; correct it, or give the column to `m.indices`, whose groups may be new",
            not_one_of(label, column, learnt)
        );
        new_error(ErrorKind::InvalidInput, message)
            .site(column)
            .row(vec![("row".into(), row)])
            .into()
    }
}
