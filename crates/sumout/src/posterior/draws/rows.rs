//! The summary of each number of a series, from a bounded block of the draws at a time.

use std::ops::Range;

use sumout_model::Result;
use sumout_stats::{Diagnostics, Mixing, Moments, highest_density_interval, sorted};

use super::summary::SummaryRow;
use crate::store::Store;

/// One number of a series.
pub struct Element<'a> {
    pub row: SummaryRow,
    /// Whether it is NaN in every draw.
    pub is_blank: bool,
    /// The moments of each chain, with its count of draws.
    pub chains: Vec<(Moments, f64)>,
    /// Its draws, chain after chain, if they are kept.
    pub draws: &'a [f64],
    /// The same in ascending order, if they are all finite.
    pub sorted: &'a [f64],
}

/// Summarises the series of one store.
pub struct RowReader<'a> {
    store: &'a Store,
    mixing: Option<Mixing>,
    /// The share of the draws that an HDI holds.
    probability: f64,
    /// The most numbers that are read at a time, unless one element has more draws.
    block: usize,
}

/// A row that has only what `moments` of `count` draws give.
fn plain_row(name: String, moments: Moments, count: f64) -> SummaryRow {
    SummaryRow {
        name,
        mean: moments.mean,
        sd: (moments.squares / (count - 1.0)).sqrt(),
        hdi: [f64::NAN; 2],
        mcse: f64::NAN,
        ess_bulk: f64::NAN,
        ess_tail: f64::NAN,
        r_hat: f64::NAN,
    }
}

impl<'a> RowReader<'a> {
    pub fn new(store: &'a Store, probability: f64, block: usize) -> Self {
        let has_chains: bool = store.has_draws() && !store.is_independent();
        let mixing: Option<Mixing> =
            has_chains.then(|| Mixing::new(store.chains(), store.per_chain())).flatten();
        Self { store, mixing, probability, block }
    }

    /// Gives `take` each of the first `count` numbers of series `at`.
    pub fn read(
        &self,
        at: usize,
        count: usize,
        take: impl FnMut(Element) -> Result<()>,
    ) -> Result<()> {
        if self.store.has_draws() {
            self.read_draws(at, count, take)
        } else {
            self.read_moments(at, count, take)
        }
    }

    fn read_moments(
        &self,
        at: usize,
        count: usize,
        mut take: impl FnMut(Element) -> Result<()>,
    ) -> Result<()> {
        for element in 0..count {
            let chains: Vec<(Moments, f64)> = self.store.running_moments(at, element);
            let moments: Moments = Moments::pooled(chains.iter().copied());
            let draws: f64 = chains.iter().map(|&(_, draws)| draws).sum();
            let row: SummaryRow = plain_row(self.store.element_name(at, element), moments, draws);
            take(Element {
                row,
                is_blank: moments.mean.is_nan(),
                chains,
                draws: &[],
                sorted: &[],
            })?;
        }
        Ok(())
    }

    fn read_draws(
        &self,
        at: usize,
        count: usize,
        mut take: impl FnMut(Element) -> Result<()>,
    ) -> Result<()> {
        let store: &Store = self.store;
        let width: usize = (self.block / store.total()).max(1);
        let moments_of = |chain: &[f64]| (Moments::of(chain.iter().copied()), chain.len() as f64);
        for first in (0..count).step_by(width) {
            let elements: Range<usize> = first..count.min(first + width);
            let mut block: Vec<f64> = Vec::new();
            for chain in 0..store.chains() {
                store.read(at, chain, 0..store.per_chain(), elements.clone(), &mut block)?;
            }
            for element in elements.clone() {
                let draws: Vec<f64> =
                    block[element - first..].iter().step_by(elements.len()).copied().collect();
                let is_finite: bool = draws.iter().all(|draw| draw.is_finite());
                let sorted: Vec<f64> = if is_finite { sorted(&draws) } else { Vec::new() };
                take(Element {
                    row: self.full_row(store.element_name(at, element), &draws, &sorted),
                    is_blank: draws.iter().all(|draw| draw.is_nan()),
                    chains: draws.chunks(store.per_chain()).map(moments_of).collect(),
                    draws: &draws,
                    sorted: &sorted,
                })?;
            }
        }
        Ok(())
    }

    fn full_row(&self, name: String, draws: &[f64], sorted: &[f64]) -> SummaryRow {
        let count: f64 = draws.len() as f64;
        let mut row: SummaryRow = plain_row(name, Moments::of(draws.iter().copied()), count);
        if sorted.is_empty() {
            return row;
        }
        row.hdi = highest_density_interval(sorted, self.probability).unwrap_or(row.hdi);
        if self.store.is_independent() {
            row.mcse = row.sd / count.sqrt();
        }
        if let Some(mixing) = &self.mixing {
            let diagnostics: Diagnostics = mixing.diagnose(draws, sorted);
            row.mcse = row.sd / diagnostics.ess_mean.sqrt();
            row.ess_bulk = diagnostics.ess_bulk;
            row.ess_tail = diagnostics.ess_tail;
            row.r_hat = diagnostics.r_hat;
        }
        row
    }
}
