//! Intervals, one above another.

use std::path::Path;

use sumout_model::{ErrorKind, Result, new_error};

use super::axis::span;
use super::bands::SHARES;
use super::chart::{Curve, Panel, Style, THICK_BAR, THIN_BAR, write};
use crate::array::Array;

const MOST_ROWS: usize = 500;
const ROW_HEIGHT: u32 = 22;
/// That of the title and the axis.
const FRAME_HEIGHT: u32 = 110;

/// Writes an SVG with a row for each element of `draws`, under its label: the median, and the central
/// 50% and 90%. There may be 500. It needs the feature `plots`.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("farms", ..).sample("level", Normal::new(0.0, 1.0));
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new().labels("farms", ["a", "b"]))?;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("levels.svg");
/// sumout::plot_forest("Levels", &fit.posterior().draws("level")?, &path)?;
/// # Ok::<(), sumout::Error>(())
/// ```
pub fn plot_forest(title: &str, draws: &Array, path: impl AsRef<Path>) -> Result<()> {
    let rows: usize = draws.width();
    if rows > MOST_ROWS {
        let message: String = format!(
            "the picture would have {rows} rows, but has room for {MOST_ROWS}; `select` a part"
        );
        return new_error(ErrorKind::TooLarge, message).fail();
    }
    let quantiles: Array = draws.quantiles(&SHARES)?;
    let point = |share: usize, row: usize| (quantiles[share * rows + row], -(row as f64));
    let bars = |width: u32, [low, high]: [usize; 2]| {
        Curve::bars(width, "", (0..rows).map(|row| [point(low, row), point(high, row)]))
    };
    let medians = Curve::styled(Style::Marks, "", (0..rows).map(|row| point(2, row)));
    let one_draw: Array = draws.mean();
    let [least, most] = span(quantiles.iter().copied().filter(|x| x.is_finite()));
    let ends = [(0.0, 0.5), (0.0, 0.5 - rows as f64)];
    let zero =
        Curve::styled(Style::Rule, "", ends.into_iter().filter(|_| least < 0.0 && most > 0.0));
    let panel = Panel {
        title: title.into(),
        x_title: "median, with the central 50% and 90%".into(),
        row_names: (0..rows).map(|row| one_draw.place_of(row)).collect(),
        curves: vec![zero, bars(THIN_BAR, [0, 4]), bars(THICK_BAR, [1, 3]), medians],
        ..Panel::default()
    };
    write(path.as_ref(), &[panel], 1, FRAME_HEIGHT + ROW_HEIGHT * rows as u32)
}
