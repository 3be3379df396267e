//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

/// A tail needs more weights than this to be fitted.
const SHORTEST_TAIL: usize = 4;

fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    top + terms.map(|term| (term - top).exp()).sum::<f64>().ln()
}

/// The shape and scale of a generalised Pareto distribution for the sorted `excesses`, by Zhang and
/// Stephens (2009), with the shape shrunk towards one half.
fn fit_pareto(excesses: &[f64]) -> (f64, f64) {
    let count = excesses.len() as f64;
    let points = 30 + excesses.len().isqrt();
    let quartile = excesses[(excesses.len() + 2) / 4 - 1];
    let largest = excesses[excesses.len() - 1];
    let shape = |rate: f64| excesses.iter().map(|x| (-rate * x).ln_1p()).sum::<f64>() / count;
    let candidate = |point: usize| {
        let rate = 1.0 / largest
            + (1.0 - (points as f64 / (point as f64 + 0.5)).sqrt()) / (3.0 * quartile);
        let shape = shape(rate);
        (rate, count * ((-rate / shape).ln() - shape - 1.0))
    };
    let grid: Vec<(f64, f64)> = (0..points).map(candidate).collect();
    let evidence = log_sum_exp(grid.iter().map(|point| point.1));
    let rate: f64 = grid.iter().map(|(rate, profile)| rate * (profile - evidence).exp()).sum();
    let shape = shape(rate);
    ((count * shape + 5.0) / (count + 10.0), -shape / rate)
}

/// What leaving out one unit gives.
#[derive(Clone, Copy, Default)]
pub struct LeftOut {
    pub elpd: f64,
    /// The log of the mean likelihood, with the unit left in.
    pub fitted: f64,
    pub pareto_k: f64,
}

/// From the unit's finite log-likelihood at each draw, which it sorts.
pub fn leave_out(log_likelihoods: &mut [f64]) -> LeftOut {
    log_likelihoods.sort_unstable_by(|a, b| b.total_cmp(a));
    let count = log_likelihoods.len();
    let least = log_likelihoods[log_likelihoods.len() - 1];
    let mut log_weights: Vec<f64> = log_likelihoods.iter().map(|own| least - own).collect();
    let longest = (count as f64 / 5.0).min(3.0 * (count as f64).sqrt()).ceil() as usize;
    let threshold = log_weights[count.saturating_sub(longest + 1)].max(f64::MIN_POSITIVE.ln());
    let body = log_weights.partition_point(|&weight| weight <= threshold);
    let tail = &mut log_weights[body..];
    let floor = threshold.exp();
    let mut pareto_k = f64::INFINITY;
    if tail.len() > SHORTEST_TAIL {
        let (shape, scale) =
            fit_pareto(&tail.iter().map(|weight| weight.exp() - floor).collect::<Vec<_>>());
        let len = tail.len() as f64;
        for (at, weight) in tail.iter_mut().enumerate().filter(|_| shape.is_finite() && scale > 0.0)
        {
            let fall = -(-(at as f64 + 0.5) / len).ln_1p();
            let excess = if shape == 0.0 { fall } else { (shape * fall).exp_m1() / shape };
            *weight = (floor + scale * excess).ln().min(0.0);
            pareto_k = shape;
        }
    }
    let weighted = log_weights.iter().zip(&*log_likelihoods).map(|(weight, own)| weight + own);
    LeftOut {
        elpd: log_sum_exp(weighted) - log_sum_exp(log_weights.iter().copied()),
        fitted: log_sum_exp(log_likelihoods.iter().copied()) - (count as f64).ln(),
        pareto_k,
    }
}
