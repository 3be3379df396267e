//! Quantiles and intervals of sorted draws.

/// A copy of `draws` in ascending order.
pub fn sorted(draws: &[f64]) -> Vec<f64> {
    let mut sorted = draws.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// A quantile of at least one draw, interpolated linearly as NumPy's is.
pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let rank = probability * (sorted.len() - 1) as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    // Interpolating between equal infinities would give NaN.
    if below == above { below } else { below + rank.fract() * (above - below) }
}

/// The narrowest interval that holds the share `probability` of the draws, if there are any.
pub fn highest_density_interval(sorted: &[f64], probability: f64) -> Option<[f64; 2]> {
    let span = (probability * sorted.len() as f64) as usize;
    let intervals = sorted.iter().zip(&sorted[span..]).map(|(&low, &high)| [low, high]);
    let width = |[low, high]: &[f64; 2]| high - low;
    intervals.min_by(|a, b| width(a).total_cmp(&width(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_but_not_between_infinities() {
        assert_eq!(quantile(&[1.0, 2.0, 6.0], 0.75), 4.0);
        assert_eq!(quantile(&[0.0, f64::INFINITY, f64::INFINITY], 0.75), f64::INFINITY);
    }

    #[test]
    fn the_interval_leaves_out_the_longer_tail() {
        let draws = [-9.0, 0.0, 1.0, 2.0, 3.0, 4.0];
        assert_eq!(highest_density_interval(&draws, 0.7), Some([0.0, 4.0]));
        assert_eq!(highest_density_interval(&[], 0.7), None);
    }
}
