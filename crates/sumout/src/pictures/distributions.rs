//! Pictures of distributions: densities and histograms.

use std::path::Path;

use sumout_model::{Column, Result};
use sumout_stats::{histogram, kernel_density};

use super::axis::span;
use super::chart::{Curve, Panel, write};

/// The points of a smooth curve.
pub(super) const GRID: usize = 256;
const MOST_BINS: usize = 100;

pub(super) fn finite_and_sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.retain(|x| x.abs() < 1e300);
    values.sort_by(f64::total_cmp);
    values
}

/// An estimate of the density of `values`, from the least to the greatest.
pub fn density_curve(values: Vec<f64>) -> Curve {
    let sorted = finite_and_sorted(values);
    if sorted.is_empty() {
        return Curve::default();
    }
    let [low, high] = span(sorted.iter().copied());
    let width = (high - low) / GRID as f64;
    let centres = (0..GRID).map(|at| low + (at as f64 + 0.5) * width);
    Curve::line("", centres.zip(kernel_density(&sorted, [low, high], GRID)))
}

/// Writes an SVG of the histogram of `values`, without any that are missing, under the curve of
/// `density`. It needs the feature `plots`.
///
/// ```
/// let path = std::env::temp_dir().join("sumout-waiting-times.svg");
/// sumout::plot_histogram("Waiting times", [0.1, 0.4, 0.9, 2.3], |time| (-time).exp(), &path)?;
/// assert!(std::fs::read_to_string(&path)?.contains("Waiting times"));
/// # std::fs::remove_file(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn plot_histogram<'a>(
    title: &str,
    values: impl Into<Column<'a>>,
    density: impl Fn(f64) -> f64,
    path: impl AsRef<Path>,
) -> Result<()> {
    let values = finite_and_sorted(values.into().to_vec());
    let [low, high] = span(values.iter().copied());
    let along = |at: usize, of: usize| low + (high - low) * at as f64 / of as f64;

    let bins = (2 * values.len().isqrt()).clamp(1, MOST_BINS);
    let mut bars = Vec::new();
    for (bin, height) in histogram(&values, [low, high], bins).into_iter().enumerate() {
        bars.push((along(bin, bins), height));
        bars.push((along(bin + 1, bins), height));
    }
    let curve = (0..=GRID).map(|at| along(at, GRID)).map(|x| (x, density(x)));
    let curves = vec![Curve::area("data", bars), Curve::line("fitted density", curve)];
    write(path.as_ref(), &[Panel { title: title.into(), curves, ..Panel::default() }], 1, 480)
}
