//! R-hat and effective sample sizes, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
//!
//! Each chain is split in two, so that one that drifts disagrees with itself. Draws are replaced by
//! the normal scores of their ranks, so that heavy tails do no harm.

use std::sync::Arc;

use rustfft::{Fft, FftPlanner};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::autocovariance::Autocovariances;
use crate::moments::Moments;
use crate::quantiles::{quantile, sorted};

/// Chains shorter than this have no diagnostics.
const FEWEST_DRAWS: usize = 4;

/// Diagnoses sets of chains of one shape, laid end to end.
pub struct Mixing {
    chains: usize,
    len: usize,
    /// The length of half a chain.
    half: usize,
    fft: Arc<dyn Fft<f64>>,
    /// The normal score of each rank from 1, in steps of one half.
    scores: Vec<f64>,
}

/// How well some chains have mixed.
#[derive(Clone, Copy, Debug)]
pub struct Diagnostics {
    /// The effective sample size for the mean.
    pub ess_mean: f64,
    /// That for the centre of the distribution, from ranks.
    pub ess_bulk: f64,
    /// The lesser of those for its 5% and 95% quantiles.
    pub ess_tail: f64,
    /// Near 1 if the chains agree; NaN for one chain.
    pub r_hat: f64,
}

struct Variances {
    /// The mean variance within a half.
    within: f64,
    /// The estimate that also counts the spread between the halves.
    overall: f64,
}

/// R-hat without splitting or ranks, from each chain's moments and count of draws. It is NaN for
/// one chain.
pub fn r_hat_of_moments(chains: &[(Moments, f64)]) -> f64 {
    let variances = chains.iter().map(|(moments, count)| moments.squares / (count - 1.0));
    let within: f64 = Moments::of(variances).mean;
    let spread: f64 =
        Moments::of(chains.iter().map(|(moments, count)| moments.squares / count)).mean;
    let means: Moments = Moments::of(chains.iter().map(|(moments, _)| moments.mean));
    let between: f64 = means.squares / (chains.len() as f64 - 1.0);
    ((spread + between) / within).sqrt()
}

impl Mixing {
    /// For `chains` of `len` draws each, unless they are too short to diagnose.
    pub fn new(chains: usize, len: usize) -> Option<Self> {
        if len < FEWEST_DRAWS {
            return None;
        }
        let half = len / 2;
        let count = 2 * half * chains;
        let score = |step: usize| {
            Normal::standard().inverse_cdf((0.5 * step as f64 + 0.625) / (count as f64 + 0.25))
        };
        let fft = FftPlanner::new().plan_fft_forward((2 * half).next_power_of_two());
        Some(Self { chains, len, half, fft, scores: (0..2 * count - 1).map(score).collect() })
    }

    /// Diagnoses the finite `draws`, of which `sorted` is a sorted copy. If they never change,
    /// nothing can be said, and all is NaN.
    pub fn diagnose(&self, draws: &[f64], sorted: &[f64]) -> Diagnostics {
        let halves = self.halves(draws);
        if halves.iter().all(|&x| x == halves[0]) {
            let unknown: f64 = f64::NAN;
            return Diagnostics {
                ess_mean: unknown,
                ess_bulk: unknown,
                ess_tail: unknown,
                r_hat: unknown,
            };
        }
        let normalised = self.normalised(&halves);
        let ess_of_quantile = |probability: f64| {
            let bound = quantile(sorted, probability);
            let is_below: Vec<f64> = halves.iter().map(|&x| f64::from(x <= bound)).collect();
            self.effective_size(&is_below)
        };
        Diagnostics {
            ess_mean: self.effective_size(&halves),
            ess_bulk: self.effective_size(&normalised),
            ess_tail: ess_of_quantile(0.05).min(ess_of_quantile(0.95)),
            r_hat: if self.chains > 1 { self.r_hat(&halves, &normalised) } else { f64::NAN },
        }
    }

    /// Each chain as two, without its middle draw if it has one.
    fn halves(&self, draws: &[f64]) -> Vec<f64> {
        let mut halves = Vec::with_capacity(draws.len());
        for chain in draws.chunks(self.len) {
            halves.extend_from_slice(&chain[..self.half]);
            halves.extend_from_slice(&chain[self.len - self.half..]);
        }
        halves
    }

    /// The normal scores of the ranks of `halves`; ties share their mean rank.
    fn normalised(&self, halves: &[f64]) -> Vec<f64> {
        let mut order: Vec<(f64, usize)> = halves.iter().copied().zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut scores = vec![0.0; halves.len()];
        let mut below = 0;
        for ties in order.chunk_by(|a, b| a.0 == b.0) {
            for &(_, at) in ties {
                scores[at] = self.scores[2 * below + ties.len() - 1];
            }
            below += ties.len();
        }
        scores
    }

    fn variances(&self, halves: &[f64]) -> Variances {
        let each: Vec<Moments> =
            halves.chunks(self.half).map(|half| Moments::of(half.iter().copied())).collect();
        let len = self.half as f64;
        let count = each.len() as f64;
        let squares = each.iter().map(|moments| moments.squares).sum::<f64>() / count;
        let between = Moments::of(each.iter().map(|moments| moments.mean)).squares / (count - 1.0);
        Variances { within: squares / (len - 1.0), overall: squares / len + between }
    }

    /// The larger of the values for the centre and for the spread.
    fn r_hat(&self, halves: &[f64], normalised: &[f64]) -> f64 {
        let median = quantile(&sorted(halves), 0.5);
        let distances: Vec<f64> = halves.iter().map(|x| (x - median).abs()).collect();
        let ratio = |scores: &[f64]| {
            let Variances { within, overall } = self.variances(scores);
            (overall / within).sqrt()
        };
        ratio(normalised).max(ratio(&self.normalised(&distances)))
    }

    /// The effective sample size, with autocorrelations cut by Geyer's initial monotone sequence.
    fn effective_size(&self, halves: &[f64]) -> f64 {
        let count = halves.len() as f64;
        if halves.iter().all(|&x| x == halves[0]) {
            return count;
        }
        let Variances { within, overall } = self.variances(halves);
        let covariances = Autocovariances::new(halves, self.half, &*self.fft);
        let correlation = |lag: usize| {
            if lag == 0 { 1.0 } else { 1.0 - (within - covariances.at(lag)) / overall }
        };
        let pair = |lag: usize| correlation(lag) + correlation(lag + 1);
        let mut correlation_time = -1.0;
        let mut least_pair = f64::INFINITY;
        let mut lag = 0;
        while lag + 4 < self.half && pair(lag) > 0.0 {
            least_pair = least_pair.min(pair(lag));
            correlation_time += 2.0 * least_pair;
            lag += 2;
        }
        if correlation(lag) > 0.0 || pair(lag) >= 0.0 {
            correlation_time += correlation(lag);
        }
        count / correlation_time.max(1.0 / count.log10())
    }
}
