//! The widely applicable information criterion (Watanabe, 2010), one draw at a time.

use crate::moments::Moments;

/// How well a model predicts one unit of its data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    /// The expected log predictive density.
    pub elpd: f64,
    /// The unit's share of the effective number of parameters.
    pub effective_parameters: f64,
}

/// What WAIC keeps of one unit's log-likelihoods.
#[derive(Clone, Copy, Debug)]
pub struct Waic {
    moments: Moments,
    largest: f64,
    /// The sum of the likelihoods, relative to the largest so that none overflows.
    total: f64,
}

impl Default for Waic {
    fn default() -> Self {
        Self { moments: Moments::default(), largest: f64::NEG_INFINITY, total: 0.0 }
    }
}

impl Waic {
    /// Takes in the finite `log_likelihood` of one draw, which brings the count to `draws`.
    #[inline]
    pub fn add(&mut self, log_likelihood: f64, draws: f64) {
        self.moments.add(log_likelihood, draws);
        let ratio = (-(log_likelihood - self.largest).abs()).exp();
        if log_likelihood > self.largest {
            self.largest = log_likelihood;
            self.total = self.total * ratio + 1.0;
        } else {
            self.total += ratio;
        }
    }

    /// The log of the mean likelihood over `draws`, less the variance of the log-likelihood.
    pub fn score(&self, draws: f64) -> Score {
        let variance = self.moments.squares / draws;
        let elpd = self.largest + (self.total / draws).ln() - variance;
        Score { elpd, effective_parameters: variance }
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    #[test]
    fn likelihoods_that_would_underflow_are_averaged() {
        let mut waic = Waic::default();
        waic.add(-1002.0, 1.0);
        waic.add(-1000.0, 2.0);
        let log_mean = -1000.0 + ((1.0 + (-2.0f64).exp()) / 2.0).ln();
        assert_relative_eq!(waic.score(2.0).effective_parameters, 1.0);
        assert_relative_eq!(waic.score(2.0).elpd, log_mean - 1.0);
    }
}
