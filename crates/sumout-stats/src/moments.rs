//! A mean and a variance, one number at a time (Welford, 1962).

/// The first two moments of some numbers. The caller keeps their count, which many sets share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    /// The mean.
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
}

impl Moments {
    /// Takes in `x`, which brings the count to `count`.
    #[inline]
    pub fn add(&mut self, x: f64, count: f64) {
        let step = x - self.mean;
        self.mean += step / count;
        self.squares += step * (x - self.mean);
    }

    /// Those of `numbers`.
    pub fn of(numbers: impl IntoIterator<Item = f64>) -> Self {
        let mut moments = Self::default();
        for (x, count) in numbers.into_iter().zip(1u64..) {
            moments.add(x, count as f64);
        }
        moments
    }

    /// Those of several sets together, each with its count.
    pub fn pooled(parts: impl Iterator<Item = (Self, f64)> + Clone) -> Self {
        let total: f64 = parts.clone().map(|(_, count)| count).sum();
        let mean = parts.clone().map(|(part, count)| part.mean * count).sum::<f64>() / total;
        let squares = parts.map(|(part, count)| part.squares + count * (part.mean - mean).powi(2));
        Self { mean, squares: squares.sum() }
    }
}

/// The standard error of the sum of `terms`, as ArviZ computes it; NaN for fewer than two.
pub fn error_of_sum(terms: impl IntoIterator<Item = f64>) -> f64 {
    let mut moments = Moments::default();
    let mut count = 0.0;
    for term in terms {
        count += 1.0;
        moments.add(term, count);
    }
    if count > 1.0 { moments.squares.sqrt() } else { f64::NAN }
}

/// The running mean and spread of numbers that have weights (West, 1979).
#[derive(Clone, Copy, Debug, Default)]
pub struct Weighted {
    total: f64,
    mean: f64,
    squares: f64,
}

impl Weighted {
    /// Takes in one more number, unless it has no weight.
    pub fn add(&mut self, x: f64, weight: f64) {
        if weight > 0.0 {
            self.total += weight;
            let deviation = x - self.mean;
            self.mean += deviation * (weight / self.total);
            self.squares += weight * deviation * (x - self.mean);
        }
    }

    /// Their mean.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// Their standard deviation.
    pub fn sd(&self) -> f64 {
        (self.squares / self.total).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    #[test]
    fn a_large_mean_does_not_swamp_the_spread() {
        let moments = Moments::of([1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0]);
        assert_eq!(moments.mean, 1e9 + 2.0);
        assert_eq!(moments.squares, 2.0);
    }

    #[test]
    fn pooling_counts_the_spread_between_sets() {
        let parts = [(Moments::of([1.0, 3.0]), 2.0), (Moments::of([8.0]), 1.0)];
        let pooled = Moments::pooled(parts.into_iter());
        assert_relative_eq!(pooled.mean, 4.0);
        assert_relative_eq!(pooled.squares, 9.0 + 1.0 + 16.0);
    }
}
