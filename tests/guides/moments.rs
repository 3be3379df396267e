//! Means and spreads of draws, and how to compare them.

use sumout::prelude::*;

/// Those of some independent draws.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
    /// The standard error of the mean.
    pub error: f64,
}

impl Moments {
    pub fn of(draws: impl IntoIterator<Item = f64>) -> Self {
        let draws: Vec<f64> = draws.into_iter().collect();
        let count = draws.len() as f64;
        let mean = draws.iter().sum::<f64>() / count;
        let squares: f64 = draws.iter().map(|draw| (draw - mean).powi(2)).sum();
        let sd = (squares / (count - 1.0)).sqrt();
        Self { mean, sd, error: sd / count.sqrt() }
    }

    /// Those of the loss, and then of each number of its gradient, over so many `draws`.
    pub fn of_gradients(fit: &mut Fit, draws: usize) -> Vec<Self> {
        let mut gradient = fit.position().unwrap();
        let mut rows: Vec<Vec<f64>> = Vec::new();
        for _ in 0..draws {
            let loss = fit.next_gradient(&mut gradient).unwrap();
            rows.push([&[loss], &gradient[..]].concat());
        }
        (0..=gradient.len()).map(|at| Self::of(rows.iter().map(|row| row[at]))).collect()
    }

    /// Within four standard errors.
    #[track_caller]
    pub fn assert_mean(self, expected: f64) {
        let bound = 4.0 * self.error + 1e-9;
        assert!((self.mean - expected).abs() <= bound, "{self:?}, not {expected}");
    }

    /// The mean within a quarter of `sd`, and the spread within 25% of it.
    #[track_caller]
    pub fn assert_near(self, mean: f64, sd: f64) {
        assert!((self.mean - mean).abs() < 0.25 * sd, "{self:?}, not {mean} ± {sd}");
        assert!((self.sd / sd - 1.0).abs() < 0.25, "{self:?}, not {mean} ± {sd}");
    }
}

/// Moves each parameter whose name has `part` by normal noise of this `size`.
pub fn disturb(fit: &mut Fit, part: &str, size: f64) {
    let mut position = fit.position().unwrap();
    let noise = crate::common::normals(position.len(), 1);
    for (_, span) in fit.coordinates().filter(|(name, _)| name.contains(part)) {
        for at in span {
            position[at] += size * noise[at];
        }
    }
    fit.set_position(&position).unwrap();
}

pub fn ln_normal(x: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((x - mean) / sd).powi(2) - sd.ln() - 0.5 * std::f64::consts::TAU.ln()
}
