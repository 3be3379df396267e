//! R-hat and effective sample sizes, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

use std::sync::Arc;

use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};
use statrs::distribution::{ContinuousCDF, Normal};

use super::moments::Moments;

/// Chains shorter than this have no diagnostics.
pub const FEWEST_DRAWS: usize = 4;

/// Diagnoses sets of chains of one shape, laid end to end.
pub struct Mixing {
    len: usize,
    /// The length of half a chain.
    half: usize,
    fft: Arc<dyn Fft<f64>>,
    /// The normal score of each rank from 1, in steps of one half.
    scores: Vec<f64>,
}

/// Interpolates linearly, as NumPy does.
pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let rank = probability * (sorted.len() - 1) as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    if below == above { below } else { below + rank.fract() * (above - below) }
}

pub fn sorted(draws: &[f64]) -> Vec<f64> {
    let mut sorted = draws.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

impl Mixing {
    pub fn new(chains: usize, len: usize) -> Self {
        let half = len / 2;
        let count = len / 2 * 2 * chains;
        let score = |step: usize| {
            Normal::standard().inverse_cdf((0.5 * step as f64 + 0.625) / (count as f64 + 0.25))
        };
        Self {
            len,
            half,
            fft: FftPlanner::new().plan_fft_forward((2 * half).next_power_of_two()),
            scores: (0..2 * count - 1).map(score).collect(),
        }
    }

    /// Each chain as two, without its middle draw if it has one.
    pub fn halves(&self, draws: &[f64]) -> Vec<f64> {
        draws
            .chunks(self.len)
            .flat_map(|chain| chain[..self.half].iter().chain(&chain[self.len - self.half..]))
            .copied()
            .collect()
    }

    /// The normal scores of the ranks of `halves`; ties share their mean rank.
    pub fn normalised(&self, halves: &[f64]) -> Vec<f64> {
        let mut order: Vec<(f64, usize)> = halves.iter().copied().zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut scores = vec![0.0; halves.len()];
        let mut below = 0;
        for ties in order.chunk_by(|a, b| a.0 == b.0) {
            ties.iter().for_each(|&(_, at)| scores[at] = self.scores[2 * below + ties.len() - 1]);
            below += ties.len();
        }
        scores
    }

    /// The mean variance within a half, and the estimate that also counts the spread between them.
    fn variances(&self, halves: &[f64]) -> (f64, f64) {
        let each: Vec<Moments> =
            halves.chunks(self.half).map(|half| Moments::of(half.iter().copied())).collect();
        let len = self.half as f64;
        let count = each.len() as f64;
        let squares = each.iter().map(|moments| moments.squares).sum::<f64>() / count;
        (
            squares / (len - 1.0),
            squares / len
                + Moments::of(each.iter().map(|moments| moments.mean)).squares / (count - 1.0),
        )
    }

    /// The larger of the values for the centre and for the spread.
    pub fn r_hat(&self, halves: &[f64], normalised: &[f64]) -> f64 {
        let median = quantile(&sorted(halves), 0.5);
        let folded =
            self.normalised(&halves.iter().map(|x| (x - median).abs()).collect::<Vec<_>>());
        let [centre, spread] = [normalised, &folded]
            .map(|scores| self.variances(scores))
            .map(|(within, overall)| (overall / within).sqrt());
        centre.max(spread)
    }

    /// The autocovariance at each lag, averaged over the halves.
    fn autocovariances(&self, halves: &[f64]) -> Vec<f64> {
        let mut power = vec![Complex64::ZERO; self.fft.len()];
        for half in halves.chunks(self.half) {
            let mean = half.iter().sum::<f64>() / half.len() as f64;
            let mut spectrum: Vec<Complex64> = half.iter().map(|x| (x - mean).into()).collect();
            spectrum.resize(power.len(), Complex64::ZERO);
            self.fft.process(&mut spectrum);
            power.iter_mut().zip(spectrum).for_each(|(power, wave)| power.re += wave.norm_sqr());
        }
        // The power is real and even, so its transform is also its inverse.
        self.fft.process(&mut power);
        power[..self.half].iter().map(|sum| sum.re / (power.len() * halves.len()) as f64).collect()
    }

    /// The effective sample size, with the autocorrelations cut by Geyer's initial monotone sequence.
    pub fn effective_size(&self, halves: &[f64]) -> f64 {
        let count = halves.len() as f64;
        if halves.iter().all(|&x| x == halves[0]) {
            return count;
        }
        let (within, overall) = self.variances(halves);
        let covariances = self.autocovariances(halves);
        let correlation =
            |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariances[lag]) / overall };
        let pair = |lag: usize| correlation(lag) + correlation(lag + 1);
        let mut time = -1.0;
        let mut least = f64::INFINITY;
        let mut lag = 0;
        while lag + 4 < self.half && pair(lag) > 0.0 {
            least = least.min(pair(lag));
            time = time + 2.0 * least;
            lag = lag + 2;
        }
        if correlation(lag) > 0.0 || pair(lag) >= 0.0 {
            time += correlation(lag);
        }
        count / time.max(1.0 / count.log10())
    }
}
