//! A mean and a variance, one number at a time (Welford, 1962).

/// The caller keeps the count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
}

impl Moments {
    /// Takes in `x`, which brings the count to `count`.
    pub fn add(&mut self, x: f64, count: f64) {
        let step = x - self.mean;
        self.mean += step / count;
        self.squares += step * (x - self.mean);
    }

    pub fn of(numbers: impl IntoIterator<Item = f64>) -> Self {
        let mut this = Self::default();
        numbers.into_iter().zip(1u64..).for_each(|(x, count)| this.add(x, count as f64));
        this
    }

    /// Those of several sets together, each with its count.
    pub fn pooled(parts: impl Iterator<Item = (Self, f64)> + Clone) -> Self {
        let count: f64 = parts.clone().map(|part| part.1).sum();
        let mean = parts.clone().map(|(part, own)| part.mean * own).sum::<f64>() / count;
        Self {
            mean,
            squares: parts.map(|(part, own)| part.squares + own * (part.mean - mean).powi(2)).sum(),
        }
    }
}

/// The standard error of the sum of `terms`, as ArviZ computes it.
pub fn error_of_sum(terms: impl IntoIterator<Item = f64>) -> f64 {
    let mut count = 0;
    let squares = Moments::of(terms.into_iter().inspect(|_| count += 1)).squares;
    if count > 1 { squares.sqrt() } else { f64::NAN }
}
