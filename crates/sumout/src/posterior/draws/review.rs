//! Looks for signs that chains cannot be trusted, and keeps the worst case of each.

use sumout_model::{Result, Warning};
use sumout_stats::{Moments, r_hat_of_moments};

use super::finding::{Finding, Sign, WORST_R_HAT, fewest_effective_draws};
use super::rows::{Element, RowReader};
use crate::store::Store;

/// Two chains are apart if neither comes within so many of its standard deviations of the other's.
const REACH: f64 = 3.0;
/// A shorter chain does not show where it can go.
const FEWEST_DRAWS: usize = 10;
/// Nor does one whose squared jumps are below this share of its variance.
const LEAST_JUMP: f64 = 0.2;

/// What has been seen of one store's chains.
pub struct Review<'a> {
    store: &'a Store,
    /// The draws whose trajectories diverged, counted through all chains.
    divergent: Vec<usize>,
    /// For each chain, how many of the numbers seen have changed in it.
    moving: Vec<usize>,
    /// The first series that is not blank.
    first: Option<usize>,
    /// The worst case of each sign, with its severity.
    worst: Vec<(Finding, f64)>,
}

fn sd(&(moments, count): &(Moments, f64)) -> f64 {
    (moments.squares / (count - 1.0)).sqrt()
}

/// Whether the `draws` of one chain, which have these `moments`, only drift.
fn is_slow(draws: &[f64], moments: Moments) -> bool {
    let jumps: f64 = draws.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    jumps < LEAST_JUMP * moments.squares
}

impl<'a> Review<'a> {
    pub fn new(store: &'a Store) -> Result<Self> {
        let mut divergent: Vec<usize> = Vec::new();
        if let Some(at) = store.find_statistic("diverging").ok().filter(|_| store.has_draws()) {
            let flags: Vec<f64> = store.whole(at)?.into_vec();
            divergent.extend((0..flags.len()).filter(|&draw| flags[draw] != 0.0));
        }
        let moving: Vec<usize> = vec![0; store.chains()];
        Ok(Self { store, divergent, moving, first: None, worst: Vec::new() })
    }

    /// Looks at the first `count` numbers of series `at`, and passes each on to `take`.
    pub fn read(
        &mut self,
        reader: &RowReader,
        at: usize,
        count: usize,
        mut take: impl FnMut(Element) -> Result<()>,
    ) -> Result<()> {
        let moving_before: Vec<usize> = self.moving.clone();
        reader.read(at, count, |element| {
            if !self.store.is_independent() && !element.is_blank {
                self.look_at(at, &element);
            }
            take(element)
        })?;

        // Some numbers of a latent are constant by its constraint, but never more than these.
        let unseen: usize = self.store.series()[at].count() - count;
        let free: usize = self.store.coordinates_of(at).unwrap_or(0);
        let is_stuck = |&chain: &usize| self.moving[chain] - moving_before[chain] + unseen < free;
        if let Some(chain) = (0..self.store.chains()).find(is_stuck) {
            self.note_stuck(at, chain);
        }
        Ok(())
    }

    /// One warning for each sign, given how many trajectories diverged.
    pub fn warnings(mut self, divergences: usize) -> Vec<Warning> {
        // Draws from disk do not say which sites are latent, so only a whole chain can be stuck.
        if let Some(at) = self.first.filter(|&at| self.store.coordinates_of(at).is_none())
            && let Some(chain) = self.moving.iter().position(|&count| count == 0)
        {
            self.note_stuck(at, chain);
        }
        let mut findings: Vec<Finding> = self.worst.into_iter().map(|(worst, _)| worst).collect();
        if findings.iter().any(|finding| matches!(finding.sign, Sign::Stuck { .. })) {
            // It would explain both.
            findings.retain(|own| !matches!(own.sign, Sign::Apart { .. } | Sign::LowEss(_)));
        }
        let is_located: bool = findings.iter().any(|own| matches!(own.sign, Sign::Diverged { .. }));
        if divergences > 0 && !is_located {
            findings.push(Finding::of_unlocated_divergences());
        }
        findings.sort_by_key(|finding| finding.sign.urgency());
        findings.iter().map(|finding| finding.warning(self.store, divergences)).collect()
    }

    fn look_at(&mut self, at: usize, element: &Element) {
        let Element { row, chains, .. } = element;
        self.first.get_or_insert(at);
        for (moving, (moments, _)) in self.moving.iter_mut().zip(chains) {
            *moving += usize::from(moments.squares != 0.0);
        }
        if row.sd == 0.0 || row.sd.is_infinite() {
            return;
        }

        let r_hat: f64 = if self.store.has_draws() { row.r_hat } else { r_hat_of_moments(chains) };
        if r_hat > WORST_R_HAT {
            self.note(at, &row.name, Sign::HighRHat(r_hat), r_hat);
        }
        // Where it cannot be estimated, the count of draws stands in.
        let ess: f64 = row.ess_bulk.min(row.ess_tail);
        let ess: f64 = if ess.is_nan() { self.store.total() as f64 } else { ess };
        if ess < fewest_effective_draws(chains.len()) {
            self.note(at, &row.name, Sign::LowEss(ess), -ess);
        }
        self.look_for_gap(at, element);
        self.locate_divergences(at, element);
    }

    /// Finds the chain that stays lowest and the one that stays highest.
    fn look_for_gap(&mut self, at: usize, Element { row, chains, draws, .. }: &Element) {
        let edge = |chain: usize, side: f64| chains[chain].0.mean + side * sd(&chains[chain]);
        let by = |side: f64| move |a: &usize, b: &usize| edge(*a, side).total_cmp(&edge(*b, side));
        let low: usize = (0..chains.len()).min_by(by(REACH)).unwrap_or(0);
        let high: usize = (0..chains.len()).max_by(by(-REACH)).unwrap_or(0);
        let gap: f64 = edge(high, -REACH) - edge(low, REACH);
        let len: usize = self.store.per_chain();
        let drifts = |chain: usize| {
            draws.chunks(len).nth(chain).is_some_and(|own| is_slow(own, chains[chain].0))
        };
        if gap > 0.0 && len >= FEWEST_DRAWS && !drifts(low) && !drifts(high) {
            let means: [f64; 2] = [low, high].map(|chain| chains[chain].0.mean);
            let sign = Sign::Apart { chains: [low, high], means };
            self.note(at, &row.name, sign, gap / (means[1] - means[0]));
        }
    }

    /// Measures how far the divergent draws lie to one side of this number's median.
    fn locate_divergences(&mut self, at: usize, Element { row, draws, sorted, .. }: &Element) {
        let is_derived: bool = self.store.coordinates_of(at) == Some(0);
        if self.divergent.is_empty() || sorted.is_empty() || is_derived {
            return;
        }
        let rank = |&draw: &usize| {
            let below: usize = sorted.partition_point(|&other| other < draws[draw]);
            let up_to: usize = sorted.partition_point(|&other| other <= draws[draw]);
            0.5 * (below + up_to) as f64 / sorted.len() as f64
        };
        let lean: f64 = Moments::of(self.divergent.iter().map(rank)).mean - 0.5;
        self.note(at, &row.name, Sign::Diverged { is_low: Some(lean < 0.0) }, lean.abs());
    }

    fn note_stuck(&mut self, at: usize, chain: usize) {
        if self.store.per_chain() >= FEWEST_DRAWS && !self.store.is_independent() {
            self.note(at, &self.store.series()[at].name, Sign::Stuck { chain }, 0.0);
        }
    }

    fn note(&mut self, at: usize, element: &str, sign: Sign, severity: f64) {
        let site: String = self.store.series()[at].name.clone();
        let finding = Finding { sign, site, element: element.into(), cases: 1 };
        match self.worst.iter_mut().find(|(known, _)| known.sign.urgency() == sign.urgency()) {
            None => self.worst.push((finding, severity)),
            Some((known, worst)) => {
                let cases: usize = known.cases + 1;
                if severity > *worst {
                    *known = finding;
                    *worst = severity;
                }
                known.cases = cases;
            }
        }
    }
}
