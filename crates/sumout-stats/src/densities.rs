//! Estimates of a density from draws.

use std::f64::consts::TAU;

use crate::moments::Moments;
use crate::quantiles::quantile;

/// The density of `values` in each of `bins` equal parts of a range.
pub fn histogram(values: &[f64], [low, high]: [f64; 2], bins: usize) -> Vec<f64> {
    let width = (high - low) / bins as f64;
    let mut heights = vec![0.0; bins];
    for x in values.iter().filter(|x| (low..=high).contains(*x)) {
        let bin = (((x - low) / width) as usize).min(bins - 1);
        heights[bin] += 1.0 / (width * values.len() as f64);
    }
    heights
}

/// The [`histogram`] of at least one value, smoothed by a normal kernel with Silverman's bandwidth.
/// The kernel is reflected at both ends of the range, so that a bound does not leak mass.
pub fn kernel_density(sorted: &[f64], [low, high]: [f64; 2], bins: usize) -> Vec<f64> {
    let count = sorted.len() as f64;
    let heights = histogram(sorted, [low, high], bins);
    let width = (high - low) / bins as f64;
    let deviation = (Moments::of(sorted.iter().copied()).squares / count).sqrt();
    let spread = deviation.min((quantile(sorted, 0.75) - quantile(sorted, 0.25)) / 1.34);
    let bandwidth = (0.9 * spread * count.powf(-0.2) / width).max(1.0);
    let kernel = |distance: usize| {
        (-0.5 * (distance as f64 / bandwidth).powi(2)).exp() / (bandwidth * TAU.sqrt())
    };
    let smoothed = |at: usize| {
        let with_reflections = |bin: usize| {
            kernel(at.abs_diff(bin)) + kernel(at + bin + 1) + kernel(2 * bins - at - bin - 1)
        };
        heights.iter().enumerate().map(|(bin, height)| height * with_reflections(bin)).sum()
    };
    (0..bins).map(smoothed).collect()
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn a_uniform_density_stays_flat_up_to_its_bounds() {
        let values: Vec<f64> = (0..1000).map(|at| (at as f64 + 0.5) / 500.0).collect();
        for height in kernel_density(&values, [0.0, 2.0], 50) {
            assert_abs_diff_eq!(height, 0.5, epsilon = 1e-9);
        }
    }
}
