//! Pictures of distributions: densities, traces and histograms.

use std::path::Path;

use sumout_model::{Column, ErrorKind, Result, new_error};

use super::chart::{Curve, Panel, span, write};
use crate::Draws;
use crate::draws::moments::Moments;
use crate::draws::quantile;

const MOST_ROWS: usize = 64;
const LONGEST_TRACE: usize = 500;
const GRID: usize = 256;
const BINS: usize = 100;

fn finite_and_sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.retain(|x| x.abs() < 1e300);
    values.sort_by(f64::total_cmp);
    values
}

/// The density of `values` in each of `bins` equal parts of `range`.
fn histogram(values: &[f64], [low, high]: [f64; 2], bins: usize) -> Vec<f64> {
    let width = (high - low) / bins as f64;
    let mut heights = vec![0.0; bins];
    for x in values.iter().filter(|x| (low..=high).contains(*x)) {
        heights[(((x - low) / width) as usize).min(bins - 1)] +=
            1.0 / (width * values.len() as f64);
    }
    heights
}

/// A kernel estimate with Silverman's bandwidth, reflected at the least and the greatest value.
fn density(values: Vec<f64>) -> Vec<(f64, f64)> {
    let sorted = finite_and_sorted(values);
    if sorted.is_empty() {
        return Vec::new();
    }
    let count = sorted.len() as f64;
    let [low, high] = span(sorted.iter().copied());
    let heights = histogram(&sorted, [low, high], GRID);
    let width = (high - low) / GRID as f64;
    let spread = (Moments::of(sorted.iter().copied()).squares / count)
        .sqrt()
        .min((quantile(&sorted, 0.75) - quantile(&sorted, 0.25)) / 1.34);
    let bandwidth = (0.9 * spread * count.powf(-0.2) / width).max(1.0);
    let kernel = |distance: usize| {
        (-0.5 * (distance as f64 / bandwidth).powi(2)).exp()
            / (bandwidth * std::f64::consts::TAU.sqrt())
    };
    let smoothed = |at: usize| {
        let images = |bin: usize| {
            kernel(at.abs_diff(bin)) + kernel(at + bin + 1) + kernel(2 * GRID - at - bin - 1)
        };
        heights.iter().enumerate().map(|(bin, height)| height * images(bin)).sum()
    };
    (0..GRID).map(|at| (low + (at as f64 + 0.5) * width, smoothed(at))).collect()
}

impl Draws {
    /// Writes an SVG with a row for each number of `names`, at most 64: each chain's density beside its
    /// trace. It needs the feature `plots`.
    pub fn plot<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        self.check_not_empty()?;
        let mut panels = Vec::new();
        let stride = self.per_chain().div_ceil(LONGEST_TRACE);
        for name in names {
            let at = self.find(name, false)?;
            let count = self.manifest.series[at].count();
            if count > MOST_ROWS - panels.len() / 2 {
                let message = format!(
                    "with its {count} numbers, the picture would have more than {MOST_ROWS} rows; plot fewer sites, or a deterministic slice of this one"
                );
                return new_error(ErrorKind::TooLarge, message).site(name).fail();
            }
            for element in 0..count {
                let title = self.element_name(at, element);
                let [mut densities, mut traces] = ["", "draw"].map(|x_title| Panel {
                    title: title.clone(),
                    x_title,
                    ..Panel::default()
                });
                for chain in 0..self.chains() {
                    let mut values = Vec::new();
                    self.read(at, chain, 0..self.per_chain(), element..element + 1, &mut values)?;
                    traces.curves.push(Curve::line(
                        "",
                        values
                            .iter()
                            .enumerate()
                            .step_by(stride)
                            .map(|(draw, &x)| (draw as f64, x)),
                    ));
                    densities.curves.push(Curve::line("", density(values)));
                }
                panels.extend([densities, traces]);
            }
        }
        write(path.as_ref(), &panels, 2, 230)
    }
}

/// Writes an SVG of the histogram of `values`, without any that are missing, under the curve of `density`. It
/// needs the feature `plots`.
pub fn plot_histogram<'a>(
    title: &str,
    values: impl Into<Column<'a>>,
    density: impl Fn(f64) -> f64,
    path: impl AsRef<Path>,
) -> Result<()> {
    let values = finite_and_sorted(values.into().to_vec());
    let [low, high] = span(values.iter().copied());
    let bins = (2 * values.len().isqrt()).clamp(1, BINS);
    let along = |at: usize, of: usize| low + (high - low) * at as f64 / of as f64;
    let bars = histogram(&values, [low, high], bins)
        .into_iter()
        .enumerate()
        .flat_map(|(bin, height)| [bin, bin + 1].map(|edge| (along(edge, bins), height)));
    let curve = (0..=GRID).map(|at| along(at, GRID)).map(|x| (x, density(x)));
    write(
        path.as_ref(),
        &[Panel {
            title: title.into(),
            curves: vec![Curve::area("data", bars), Curve::line("fitted density", curve)],
            ..Panel::default()
        }],
        1,
        480,
    )
}
