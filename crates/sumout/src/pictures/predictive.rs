//! The data among data sets that the model has drawn.

use std::path::Path;

use sumout_model::{Column, ErrorKind, Result, new_error};
use sumout_stats::{histogram, kernel_density, quantile};

use super::axis::span;
use super::chart::{Curve, Panel, Style, THICK_BAR, THIN_BAR, write};
use super::distributions::{GRID, finite_and_sorted};
use crate::array::Array;

/// How many data sets have their densities drawn, and their counts compared.
const DENSITIES: usize = 40;
const COUNTED: usize = 400;
/// Whole numbers with no more values than this are counted one by one.
const MOST_VALUES: f64 = 60.0;
/// The share of a data set's tail that the picture may leave out.
const TAIL: f64 = 0.005;

/// Writes an SVG of the distribution of the data `y`, among those of the `predictive` draws. A model
/// that fits makes data sets like the real one. It needs the feature `plots`.
///
/// Where `y` is missing, so are the draws. A few whole numbers are shown by their shares of the rows,
/// and anything else by its density.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     rows.observe("y", Poisson::new(m.sample("rate", HalfNormal::new(5.0))), m.input("y", rows));
/// }
///
/// let y = [0, 3, 1, 1, 4];
/// let mut fit = Svi::new(model, AutoNormal::new()).fit(&Data::new().with("y", y))?;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("check.svg");
/// sumout::plot_predictive_check("Calls", y, &fit.posterior().predictive("y")?, &path)?;
/// # Ok::<(), sumout::Error>(())
/// ```
pub fn plot_predictive_check<'a>(
    title: &str,
    y: impl Into<Column<'a>>,
    predictive: &Array,
    path: impl AsRef<Path>,
) -> Result<()> {
    let y: Vec<f64> = y.into().to_vec();
    let data: Vec<f64> = finite_and_sorted(y.clone());
    if y.len() != predictive.width() || data.is_empty() {
        let message: String = format!(
            "`y` has {} numbers, {} of them present, and each draw has {}; give the data that the \
             draws stand for",
            y.len(),
            data.len(),
            predictive.width()
        );
        return new_error(ErrorKind::DimensionMismatch, message).fail();
    }
    let some_draws = |most: usize| -> Vec<Vec<f64>> {
        let stride: usize = (predictive.len() / y.len()).div_ceil(most).max(1);
        let beside_data = |draw: &[f64]| {
            let pairs = draw.iter().zip(&y).filter(|(_, seen)| !seen.is_nan());
            finite_and_sorted(pairs.map(|(&own, _)| own).collect())
        };
        predictive
            .chunks(y.len())
            .step_by(stride)
            .map(beside_data)
            .filter(|own| !own.is_empty())
            .collect()
    };
    let draws: Vec<Vec<f64>> = some_draws(DENSITIES);
    let range: [f64; 2] = range_of(&data, &draws);
    let are_whole: bool = draws.iter().chain([&data]).flatten().all(|x| x.fract() == 0.0);
    let (y_title, curves): (&str, Vec<Curve>) =
        match are_whole && range[1] - range[0] <= MOST_VALUES {
            true => ("share of the rows", shares(&data, &some_draws(COUNTED), range)),
            false => ("density", densities(&data, &draws, range)),
        };
    let panel = Panel { title: title.into(), y_title: y_title.into(), curves, ..Panel::default() };
    write(path.as_ref(), &[panel], 1, 480)
}

/// Room for all the `data`, and for most of a typical one of the `draws`.
fn range_of(data: &[f64], draws: &[Vec<f64>]) -> [f64; 2] {
    let typical = |share: f64| {
        let ends: Vec<f64> =
            finite_and_sorted(draws.iter().map(|own| quantile(own, share)).collect());
        ends.get(ends.len() / 2).copied()
    };
    let ends = [data.first().copied(), data.last().copied(), typical(TAIL), typical(1.0 - TAIL)];
    span(ends.into_iter().flatten())
}

fn densities(data: &[f64], draws: &[Vec<f64>], [low, high]: [f64; 2]) -> Vec<Curve> {
    let curve = |style: Style, name: &str, sorted: &[f64]| {
        let centres = (0..GRID).map(|at| low + (at as f64 + 0.5) * (high - low) / GRID as f64);
        Curve::styled(style, name, centres.zip(kernel_density(sorted, [low, high], GRID)))
    };
    let name = |number: usize| if number == 0 { "drawn from the model" } else { "" };
    let drawn =
        draws.iter().enumerate().map(|(number, own)| curve(Style::FaintLine, name(number), own));
    drawn.chain([curve(Style::BoldLine, "data", data)]).collect()
}

fn shares(data: &[f64], draws: &[Vec<f64>], [low, high]: [f64; 2]) -> Vec<Curve> {
    let first: f64 = low.floor();
    let values: usize = (high.ceil() - first) as usize + 1;
    let shares_of =
        |own: &[f64]| histogram(own, [first - 0.5, first + values as f64 - 0.5], values);
    let drawn: Vec<Vec<f64>> = draws.iter().map(|own| shares_of(own)).collect();
    let bars = |width: u32, name: &str, tail: f64| {
        let ends = |value: usize| {
            let sorted: Vec<f64> = finite_and_sorted(drawn.iter().map(|own| own[value]).collect());
            [tail, 1.0 - tail].map(|share| (first + value as f64, quantile(&sorted, share)))
        };
        Curve::bars(width, name, (0..values).filter(|_| !drawn.is_empty()).map(ends))
    };
    let seen = (0..values).map(|value| first + value as f64).zip(shares_of(data));
    vec![
        bars(THIN_BAR, "90% of draws from the model", 0.05),
        bars(THICK_BAR, "50% of them", 0.25),
        Curve::styled(Style::Marks, "data", seen),
    ]
}
