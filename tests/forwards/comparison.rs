//! Whether the engine's numbers and the simulator's have one distribution.

/// In standard errors. Differences of two samples of one distribution are symmetric, so whatever
/// their tails, their sum passes t times the root of their sum of squares with a chance below
/// 2 exp(-t² / 2) (Hoeffding's inequality, given their sizes). That is 3e-8, and the default run
/// makes fewer than 1e5 comparisons.
const THRESHOLD: f64 = 6.0;
/// The engine works in f32.
pub const ROUNDING: f64 = 2e-4;

/// Draws of one element, from both sides.
pub struct Samples {
    pub label: String,
    pub engine: Vec<f64>,
    pub oracle: Vec<f64>,
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl Samples {
    /// Compares the means and the variances, and leaves the draws centred.
    pub fn compare_and_centre(&mut self) -> Result<(), String> {
        self.compare()?;
        let centre = (mean(&self.engine) + mean(&self.oracle)) / 2.0;
        self.engine.iter_mut().chain(&mut self.oracle).for_each(|value| *value -= centre);
        self.times(self).compare()
    }

    pub fn times(&self, other: &Self) -> Self {
        let products = |a: &[f64], b: &[f64]| (0..a.len()).map(|at| a[at] * b[at]).collect();
        Self {
            label: format!("{} times {}", self.label, other.label),
            engine: products(&self.engine, &other.engine),
            oracle: products(&self.oracle, &other.oracle),
        }
    }

    /// Compares the means.
    pub fn compare(&self) -> Result<(), String> {
        let mut sum = 0.0;
        let mut squares = 0.0;
        for (engine, oracle) in self.engine.iter().zip(&self.oracle) {
            sum += engine - oracle;
            squares += (engine - oracle) * (engine - oracle);
        }
        if sum.abs() <= THRESHOLD * f64::sqrt(squares) + ROUNDING * self.engine.len() as f64 {
            return Ok(());
        }
        Err(mismatch(&self.label, mean(&self.engine), mean(&self.oracle)))
    }
}

/// Compares a mean that the engine took of as many draws with the mean of `oracle`. The margin is
/// Bernstein's, whose second term allows for rare draws up to `reach` away.
pub fn compare_mean(label: &str, engine: f64, oracle: &[f64], reach: f64) -> Result<(), String> {
    let count = oracle.len() as f64;
    let centre = mean(oracle);
    let variance = oracle.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / count;
    let margin = THRESHOLD * (2.0 * variance / count).sqrt();
    let rare = THRESHOLD * THRESHOLD * reach / (2.0 * count);
    compare_numbers(label, engine, centre, margin + rare + ROUNDING)
}

pub fn compare_numbers(label: &str, engine: f64, oracle: f64, margin: f64) -> Result<(), String> {
    if (engine - oracle).abs() <= margin || (engine.is_nan() && oracle.is_nan()) {
        return Ok(());
    }
    Err(mismatch(label, engine, oracle))
}

fn mismatch(label: &str, engine: f64, oracle: f64) -> String {
    format!("{label} is {engine:.4}, but {oracle:.4} in the simulator")
}
