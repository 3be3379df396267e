//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
//!
//! Leaving a unit out weights each draw by the inverse of its likelihood. A few draws may then get
//! huge weights, so the largest are replaced by the quantiles of a Pareto tail fitted to them.

/// A tail needs more weights than this to be fitted.
const SHORTEST_TAIL: usize = 4;

/// Log weights that differ by less than this are equal but for rounding.
const EVEN: f64 = 1e-5;

/// What leaving out one unit gives.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeftOut {
    /// The log of the mean likelihood, under the weights that leave the unit out.
    pub elpd: f64,
    /// The log of the mean likelihood, with the unit left in.
    pub fitted: f64,
    /// The shape of the weights' tail; 0 if they have none, and infinite if it cannot be fitted.
    pub pareto_k: f64,
    /// Whether its likelihood is the same in every draw.
    pub is_constant: bool,
}

/// A generalised Pareto distribution that starts at 0.
struct Pareto {
    shape: f64,
    scale: f64,
}

fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    largest + terms.map(|term| (term - largest).exp()).sum::<f64>().ln()
}

impl Pareto {
    /// The fit to the sorted `excesses` by Zhang and Stephens (2009), with the shape shrunk towards
    /// one half.
    fn fit(excesses: &[f64]) -> Self {
        let count = excesses.len() as f64;
        let points = 30 + excesses.len().isqrt();
        let quartile = excesses[(excesses.len() + 2) / 4 - 1];
        let largest = excesses[excesses.len() - 1];
        let shape_at =
            |rate: f64| excesses.iter().map(|x| (-rate * x).ln_1p()).sum::<f64>() / count;
        let rate_at = |point: usize| {
            let spacing = 1.0 - (points as f64 / (point as f64 + 0.5)).sqrt();
            1.0 / largest + spacing / (3.0 * quartile)
        };
        let profile_likelihood = |&rate: &f64| {
            let shape = shape_at(rate);
            count * ((-rate / shape).ln() - shape - 1.0)
        };
        let rates: Vec<f64> = (0..points).map(rate_at).collect();
        let profiles: Vec<f64> = rates.iter().map(profile_likelihood).collect();
        let evidence = log_sum_exp(profiles.iter().copied());
        let weights = profiles.iter().map(|profile| (profile - evidence).exp());
        let rate: f64 = rates.iter().zip(weights).map(|(rate, weight)| rate * weight).sum();
        let shape = shape_at(rate);
        Self { shape: (count * shape + 5.0) / (count + 10.0), scale: -shape / rate }
    }

    fn quantile(&self, probability: f64) -> f64 {
        let Self { shape, scale } = *self;
        let surprise = -(-probability).ln_1p();
        scale * if shape == 0.0 { surprise } else { (shape * surprise).exp_m1() / shape }
    }
}

/// How many of `count` weights are taken as their tail.
fn longest_tail(count: usize) -> usize {
    (count as f64 / 5.0).min(3.0 * (count as f64).sqrt()).ceil() as usize
}

/// Whether ascending `log_weights`, of which the largest is 0, are bounded whatever `shape` was
/// fitted: they are all equal, or ties have left no tail and none outweighs a tail's worth of others.
fn has_no_tail(log_weights: &[f64], shape: f64) -> bool {
    let longest: usize = longest_tail(log_weights.len());
    let total = || log_weights.iter().map(|weight| weight.exp()).sum::<f64>();
    let is_even: bool = log_weights[0] > -EVEN;
    longest > SHORTEST_TAIL && (is_even || (shape.is_infinite() && total() >= longest as f64))
}

/// Smooths the tail of ascending `log_weights`, of which the largest is 0. Returns its shape.
fn smooth_tail(log_weights: &mut [f64]) -> f64 {
    let count = log_weights.len();
    let longest = longest_tail(count);
    let threshold = log_weights[count.saturating_sub(longest + 1)].max(f64::MIN_POSITIVE.ln());
    let body = log_weights.partition_point(|&weight| weight <= threshold);
    let tail = &mut log_weights[body..];
    if tail.len() <= SHORTEST_TAIL {
        return f64::INFINITY;
    }
    let floor = threshold.exp();
    let excesses: Vec<f64> = tail.iter().map(|weight| weight.exp() - floor).collect();
    let pareto = Pareto::fit(&excesses);
    let is_usable = pareto.shape.is_finite() && pareto.scale > 0.0;
    if !is_usable {
        return f64::INFINITY;
    }
    let len = tail.len() as f64;
    for (at, weight) in tail.iter_mut().enumerate() {
        let excess = pareto.quantile((at as f64 + 0.5) / len);
        *weight = (floor + excess).ln().min(0.0);
    }
    pareto.shape
}

/// Leaves out the unit that has these finite log-likelihoods, one for each draw. It sorts them.
pub fn leave_out(log_likelihoods: &mut [f64]) -> LeftOut {
    log_likelihoods.sort_unstable_by(|a, b| b.total_cmp(a));
    let count = log_likelihoods.len();
    let least = log_likelihoods[count - 1];
    let mut log_weights: Vec<f64> = log_likelihoods.iter().map(|own| least - own).collect();
    let shape: f64 = smooth_tail(&mut log_weights);
    let pareto_k: f64 = if has_no_tail(&log_weights, shape) { 0.0 } else { shape };
    let weighted = log_weights.iter().zip(&*log_likelihoods).map(|(weight, own)| weight + own);
    LeftOut {
        elpd: log_sum_exp(weighted) - log_sum_exp(log_weights.iter().copied()),
        fitted: log_sum_exp(log_likelihoods.iter().copied()) - (count as f64).ln(),
        pareto_k,
        is_constant: log_likelihoods[0] == least,
    }
}

/// Replaces `log_ratios` by smoothed weights that sum to 1, and returns the shape of their tail. A
/// ratio of -∞ gets no weight. Some must be finite, and none NaN or +∞.
pub fn importance_weights(log_ratios: &mut [f64]) -> f64 {
    let mut order: Vec<usize> = (0..log_ratios.len()).collect();
    order.sort_unstable_by(|&a, &b| log_ratios[a].total_cmp(&log_ratios[b]));
    let largest = log_ratios[order[order.len() - 1]];
    let mut log_weights: Vec<f64> = order.iter().map(|&at| log_ratios[at] - largest).collect();
    let pareto_k = smooth_tail(&mut log_weights);
    let log_total = log_sum_exp(log_weights.iter().copied());
    for (at, log_weight) in order.into_iter().zip(log_weights) {
        log_ratios[at] = (log_weight - log_total).exp();
    }
    pareto_k
}

#[cfg(test)]
mod tests {
    use approx::{assert_abs_diff_eq, assert_relative_eq};

    use super::*;

    #[test]
    fn too_few_draws_give_the_harmonic_mean() {
        let left_out = leave_out(&mut [0.5f64.ln(), 0.25f64.ln()]);
        assert_relative_eq!(left_out.elpd.exp(), 1.0 / 3.0, max_relative = 1e-14);
        assert_relative_eq!(left_out.fitted.exp(), 0.375, max_relative = 1e-14);
        assert_eq!(left_out.pareto_k, f64::INFINITY);
    }

    #[test]
    fn the_shape_of_a_pareto_tail_is_recovered() {
        // With likelihoods u^k for uniform u, the weights u^-k have a tail of shape k.
        let mut own: Vec<f64> =
            (0..40_000).map(|at| 0.8 * ((at as f64 + 0.5) / 4e4).ln()).collect();
        assert_abs_diff_eq!(leave_out(&mut own).pareto_k, 0.8, epsilon = 0.01);
    }
}
