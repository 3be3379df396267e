//! The data among data sets that the model has drawn.

use sumout_stats::{histogram, kernel_density, quantile};

use super::axis::span;
use super::chart::{Curve, Panel, Style, THICK_BAR, THIN_BAR};
use super::distributions::{GRID, finite_and_sorted};

/// How many data sets have their densities drawn, and their counts compared.
const DENSITIES: usize = 40;
pub const COUNTED: usize = 400;
/// Whole numbers with no more values than this are counted one by one.
const MOST_VALUES: f64 = 60.0;
/// The share of a data set's tail that the picture may leave out.
const TAIL: f64 = 0.005;
/// The room beyond the data, as a share of their range.
const MARGIN: f64 = 0.15;

/// The data `y`, among the `predictive` draws of them. Some of `y` are present.
pub fn predictive_panel(title: &str, y: &[f64], predictive: &[f64]) -> Panel {
    let data: Vec<f64> = finite_and_sorted(y.to_vec());
    let some_draws = |most: usize| -> Vec<Vec<f64>> {
        let stride: usize = (predictive.len() / y.len()).div_ceil(most).max(1);
        let beside_data = |draw: &[f64]| {
            let pairs = draw.iter().zip(y).filter(|(_, seen)| !seen.is_nan());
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
    Panel { x_title: title.into(), y_title: y_title.into(), curves, ..Panel::default() }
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
    // A density is reflected at the ends, which suits only a bound such as 0 or 1.
    let [least, most] = span(draws.iter().flatten().chain(data).copied());
    let margin: f64 = MARGIN * (high - low);
    let low: f64 = if least >= 0.0 { (low - margin).max(0.0) } else { low - margin };
    let high: f64 = if most <= 1.0 { (high + margin).min(1.0) } else { high + margin };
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
