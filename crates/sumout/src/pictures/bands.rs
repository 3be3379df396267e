//! Bands of draws over time or a predictor.

use std::path::Path;

use sumout_model::{Column, ErrorKind, Result, new_error};

use super::axis::span;
use super::chart::{Curve, Panel, Style, write};
use crate::array::Array;

/// The edges of the bands, and the median between them.
pub(super) const SHARES: [f64; 5] = [0.05, 0.25, 0.5, 0.75, 0.95];

/// A place on the horizontal axis, with the quantiles there.
type Slice = (f64, [f64; 5]);

/// Writes an SVG of the median and the central 50% and 90% of `draws` at each `x`, with the data
/// `y` as dots. It needs the feature `plots`.
///
/// The elements of the arrays follow one another along `x`, so a forecast can follow a fit, and a
/// line marks where. `y` may end early, and whatever is NaN is left out.
///
/// ```
/// use sumout::prelude::*;
///
/// fn walk(m: &Trace) {
///     let time = m.plate("time", ..);
///     let step = |x: Value| time.sample("x", Normal::new(x, 1.0).summed_out());
///     let level = time.scan(Value::from(0.0), step);
///     time.observe("y", Normal::new(level, 0.5), m.input("y", time));
/// }
///
/// let y = [0.5, 1.0, 2.5];
/// let mut fit = Svi::new(walk, ()).build(&Data::new().with("y", y))?;
/// let fitted = fit.posterior().predictive("y")?;
/// let ahead = fit.posterior().forecast("time", 2, &Data::new())?.predictive("y")?;
/// let path = std::env::temp_dir().join("sumout-walk.svg");
/// sumout::plot_bands("A walk", [1, 2, 3, 4, 5], y, [&fitted, &ahead], &path)?;
/// # std::fs::remove_file(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn plot_bands<'a, 'b, 'c>(
    title: &str,
    x: impl Into<Column<'a>>,
    y: impl Into<Column<'b>>,
    draws: impl IntoIterator<Item = &'c Array>,
    path: impl AsRef<Path>,
) -> Result<()> {
    let x: Vec<f64> = x.into().to_vec();
    let y: Vec<f64> = y.into().to_vec();
    let mut quantiles: Vec<[f64; 5]> = Vec::new();
    let mut joins: Vec<usize> = Vec::new();
    for array in draws {
        joins.extend(Some(quantiles.len()).filter(|&before| before > 0));
        let all: Array = array.quantiles(&SHARES)?;
        let count: usize = all.len() / SHARES.len();
        quantiles.extend((0..count).map(|at| std::array::from_fn(|row| all[row * count + at])));
    }
    if quantiles.len() != x.len() || y.len() > x.len() {
        let message = format!(
            "`x` has {} numbers, `y` has {}, and each draw has {}; give one `x` for each element \
             of a draw, and no more `y` than that",
            x.len(),
            y.len(),
            quantiles.len()
        );
        return new_error(ErrorKind::DimensionMismatch, message).fail();
    }
    let mut slices: Vec<Slice> = x.iter().copied().zip(quantiles).collect();
    slices.retain(|(_, own)| own.iter().all(|y| y.is_finite()));
    slices.sort_by(|a, b| a.0.total_cmp(&b.0));

    let edge = |row: usize| slices.iter().map(move |&(x, own)| (x, own[row]));
    let band = |name: &str, row: usize, shade: f64| Curve {
        style: Style::Band(shade),
        ..Curve::line(name, edge(row).chain(edge(SHARES.len() - 1 - row).rev()))
    };
    let [bottom, top] = span(edge(0).chain(edge(SHARES.len() - 1)).map(|(_, y)| y));
    let rule = |at: &f64| Curve::styled(Style::Rule, "", [(*at, bottom), (*at, top)]);
    let dots = Curve::styled(Style::Dots, "data", x.iter().copied().zip(y));
    let mut curves: Vec<Curve> = vec![band("90%", 0, 0.2), band("50%", 1, 0.45)];
    curves.extend(Some(dots).filter(|own| !own.points.is_empty()));
    curves.push(Curve::line("median", edge(2)));
    curves.extend(joins.into_iter().filter_map(|first| x.get(first)).map(rule));
    write(path.as_ref(), &[Panel { title: title.into(), curves, ..Panel::default() }], 1, 560)
}
