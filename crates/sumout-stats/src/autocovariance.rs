//! The mean autocovariance of some chains, at each lag that is asked for. Chains that mix well need
//! only a few lags, which are quicker to add up directly than by a Fourier transform.

use std::cell::OnceCell;

use rustfft::Fft;
use rustfft::num_complex::Complex64;

/// So many lags take about as long as the transform does.
const DIRECT_LAGS: usize = 48;
/// Independent sums, which the compiler takes as vectors.
const LANES: usize = 8;

pub struct Autocovariances<'a> {
    /// Each chain's draws, less its mean.
    centred: Vec<f64>,
    len: usize,
    fft: &'a dyn Fft<f64>,
    early: [OnceCell<f64>; DIRECT_LAGS],
    all: OnceCell<Vec<f64>>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_blocks, a_rest) = a.as_chunks::<LANES>();
    let (b_blocks, b_rest) = b.as_chunks::<LANES>();
    let mut sums: [f64; LANES] = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

impl<'a> Autocovariances<'a> {
    /// Of `chains` of `len` draws each. `fft` is at least twice as long as one.
    pub fn new(chains: &[f64], len: usize, fft: &'a dyn Fft<f64>) -> Self {
        let mut centred: Vec<f64> = chains.to_vec();
        for chain in centred.chunks_mut(len) {
            let mean: f64 = chain.iter().sum::<f64>() / len as f64;
            chain.iter_mut().for_each(|draw| *draw -= mean);
        }
        let early = [const { OnceCell::new() }; DIRECT_LAGS];
        Self { centred, len, fft, early, all: OnceCell::new() }
    }

    /// `lag` must be below the length of a chain.
    pub fn at(&self, lag: usize) -> f64 {
        match self.early.get(lag) {
            Some(cell) => *cell.get_or_init(|| self.directly(lag)),
            None => self.all.get_or_init(|| self.by_transform())[lag],
        }
    }

    fn directly(&self, lag: usize) -> f64 {
        let of_chain = |chain: &[f64]| dot(&chain[lag..], &chain[..self.len - lag]);
        self.centred.chunks(self.len).map(of_chain).sum::<f64>() / self.centred.len() as f64
    }

    fn by_transform(&self) -> Vec<f64> {
        let mut power: Vec<Complex64> = vec![Complex64::ZERO; self.fft.len()];
        for chain in self.centred.chunks(self.len) {
            let mut spectrum: Vec<Complex64> = chain.iter().map(|&draw| draw.into()).collect();
            spectrum.resize(power.len(), Complex64::ZERO);
            self.fft.process(&mut spectrum);
            for (power, amplitude) in power.iter_mut().zip(spectrum) {
                power.re += amplitude.norm_sqr();
            }
        }
        // The power is real and even, so its transform is also its inverse.
        self.fft.process(&mut power);
        let scale: f64 = (power.len() * self.centred.len()) as f64;
        power[..self.len].iter().map(|sum| sum.re / scale).collect()
    }
}

#[cfg(test)]
mod tests {
    use rustfft::FftPlanner;

    use super::*;

    #[test]
    fn both_ways_agree_at_every_lag() {
        let draws: Vec<f64> = (0..3 * 70).map(|at| f64::from(at * at).sin() + 5.0).collect();
        let fft = FftPlanner::new().plan_fft_forward(256);
        let covariances = Autocovariances::new(&draws, 70, &*fft);
        for (lag, expected) in covariances.by_transform().into_iter().enumerate() {
            assert!((covariances.directly(lag) - expected).abs() < 1e-14, "lag {lag}");
            assert!((covariances.at(lag) - expected).abs() < 1e-14, "lag {lag}");
        }
    }
}
