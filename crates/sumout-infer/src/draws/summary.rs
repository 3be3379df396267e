//! The summary table.

use std::fmt;

use sumout_model::{ErrorKind, Result, new_error};
use sumout_plan::text::table;

use super::mixing::{FEWEST_DRAWS, Mixing, quantile, sorted};
use super::moments::Moments;
use super::{Body, Draws};

/// The most numbers that a summary reads at a time, unless one element has more draws.
const BLOCK: usize = 1 << 20;
const ROWS_SHOWN: usize = 40;
/// Above this, chains are taken to disagree.
const WORST_R_HAT: f64 = 1.01;

/// Estimates and diagnostics for each number of some sites. It prints as a table: the first rows, or all
/// with `{:#}`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// One for each number.
    pub rows: Vec<SummaryRow>,
    /// The share of the draws that each HDI holds.
    pub probability: f64,
    /// How many of NUTS's trajectories diverged after tuning.
    pub divergences: usize,
    /// How many were cut off at the greatest depth.
    pub at_max_depth: usize,
    /// Their mean depth; none for draws that are not from NUTS.
    pub mean_depth: Option<f64>,
}

/// One row of a [`Summary`], by ArviZ's definitions. What cannot be computed is NaN: all but the mean and
/// the standard deviation from running summaries, and R-hat from one chain.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SummaryRow {
    /// The site with its position or label, as in `locs[1]` or `effect[north]`.
    pub name: String,
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The narrowest interval that holds the summary's share of the draws.
    pub hdi: [f64; 2],
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    /// The effective sample size for the centre of the distribution.
    pub ess_bulk: f64,
    /// The lesser of those for its 5% and 95% quantiles.
    pub ess_tail: f64,
    /// Near 1 if the chains agree: split, rank-normalised and folded.
    pub r_hat: f64,
}

impl Summary {
    /// The row of this name, such as `effect[north]`.
    pub fn row(&self, name: &str) -> Option<&SummaryRow> {
        self.rows.iter().find(|row| row.name == name)
    }
}

impl SummaryRow {
    fn new(name: String, moments: Moments, count: f64) -> Self {
        let mean = moments.mean;
        let sd = (moments.squares / (count - 1.0)).sqrt();
        Self {
            name,
            mean,
            sd,
            hdi: [f64::NAN; 2],
            mcse: f64::NAN,
            ess_bulk: f64::NAN,
            ess_tail: f64::NAN,
            r_hat: f64::NAN,
        }
    }

    fn diagnose(
        &mut self,
        draws: &[f64],
        probability: f64,
        chains: usize,
        mixing: Option<&Mixing>,
    ) {
        let sorted = sorted(draws);
        let intervals = sorted.iter().zip(&sorted[(probability * sorted.len() as f64) as usize..]);
        self.hdi = intervals
            .min_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)))
            .map_or(self.hdi, |(&low, &high)| [low, high]);
        let Some(mixing) = mixing else { return };
        let halves = mixing.halves(draws);
        let normalised = mixing.normalised(&halves);
        let [low, high] = [0.05, 0.95].map(|share| quantile(&sorted, share)).map(|bound| {
            mixing
                .effective_size(&halves.iter().map(|&x| f64::from(x <= bound)).collect::<Vec<_>>())
        });
        self.ess_bulk = mixing.effective_size(&normalised);
        self.ess_tail = low.min(high);
        self.mcse = self.sd / mixing.effective_size(&halves).sqrt();
        if chains > 1 {
            self.r_hat = mixing.r_hat(&halves, &normalised);
        }
    }
}

impl Draws {
    /// The summary of all that is kept, with HDIs of 94%.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_of(self.names(), 0.94)
    }

    /// The summary of `names`, with HDIs that hold the share `probability`.
    pub fn summary_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        probability: f64,
    ) -> Result<Summary> {
        if !(probability > 0.0 && probability < 1.0) {
            return new_error(
                ErrorKind::InvalidSetting,
                format!("an HDI of {probability} is asked for; ask for one between 0 and 1"),
            )
            .fail();
        }
        self.check_not_empty()?;
        let mut rows = Vec::new();
        names
            .into_iter()
            .try_for_each(|name| self.summarise(self.find(name, false)?, probability, &mut rows))?;
        let statistic = |name: &str| {
            let found = self.find(name, true).ok().map(|at| self.moments(at)).transpose()?;
            Result::<_>::Ok(found.and_then(|(moments, count)| Some((moments.first()?.mean, count))))
        };
        let times = |name: &str| {
            statistic(name)
                .map(|found| found.map_or(0, |(mean, count)| (mean * count).round() as usize))
        };
        Ok(Summary {
            rows,
            probability,
            divergences: times("diverging")?,
            at_max_depth: times("reached_max_treedepth")?,
            mean_depth: statistic("tree_depth")?.map(|found| found.0),
        })
    }

    pub(crate) fn check_not_empty(&self) -> Result<()> {
        match self.per_chain() {
            0 => new_error(ErrorKind::InvalidValue, "there are no draws, since the run ended before every chain had one; let it run longer").fail(),
            _ => Ok(()),
        }
    }

    fn summarise(&self, at: usize, probability: f64, rows: &mut Vec<SummaryRow>) -> Result<()> {
        let series = &self.manifest.series[at];
        let chains = self.chains();
        let len = self.per_chain();
        if let Body::Summaries(_) = self.body {
            let (moments, count) = self.moments(at)?;
            rows.extend(moments.into_iter().enumerate().map(|(element, moments)| {
                SummaryRow::new(self.element_name(at, element), moments, count)
            }));
            return Ok(());
        }
        let mixing = (len >= FEWEST_DRAWS).then(|| Mixing::new(chains, len));
        let width = (BLOCK / (chains * len)).max(1);
        for first in (0..series.count()).step_by(width) {
            let elements = first..series.count().min(first + width);
            let mut block = Vec::new();
            (0..chains)
                .try_for_each(|chain| self.read(at, chain, 0..len, elements.clone(), &mut block))?;
            for element in elements.clone() {
                let draws: Vec<f64> =
                    block[element - first..].iter().step_by(elements.len()).copied().collect();
                let mut row = SummaryRow::new(
                    self.element_name(at, element),
                    Moments::of(draws.iter().copied()),
                    draws.len() as f64,
                );
                if draws.iter().all(|x| x.is_finite()) {
                    row.diagnose(&draws, probability, chains, mixing.as_ref());
                }
                rows.push(row);
            }
        }
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.rows.split_at(self.rows.len().min(if f.alternate() {
            usize::MAX
        } else {
            ROWS_SHOWN
        }));
        let cells = |row: &SummaryRow| {
            // Enough places to show three digits of the standard deviation.
            let places = if row.sd > 0.0 {
                (2.0 - row.sd.log10().floor()).clamp(0.0, 12.0) as usize
            } else {
                3
            };
            let estimates =
                [row.mean, row.sd, row.hdi[0], row.hdi[1], row.mcse].map(|x| (x, places));
            let numbers =
                estimates.into_iter().chain([(row.ess_bulk, 0), (row.ess_tail, 0), (row.r_hat, 2)]);
            [row.name.clone()]
                .into_iter()
                .chain(numbers.map(
                    |(x, places)| if x.is_nan() { "-".into() } else { format!("{x:.places$}") },
                ))
                .collect()
        };
        let [low, high] = ["low", "high"]
            .map(|end| format!(">{}% {end}", (self.probability * 1e4).round() / 100.0));
        let left_out = (!rest.is_empty()).then(|| vec![format!("and {} more rows", rest.len())]);
        table(
            f,
            &["", ">mean", ">sd", &low, &high, ">mcse", ">ess bulk", ">ess tail", ">r-hat"],
            shown.iter().map(cells).chain(left_out),
        )?;
        if let Some(depth) = self.mean_depth {
            let advice = if self.divergences > 0 {
                " (raise `target_accept`, or reparameterise)"
            } else {
                ""
            };
            writeln!(
                f,
                "{} divergences{advice}; mean tree depth {depth:.1}, with {} draws at the limit",
                self.divergences, self.at_max_depth
            )?;
        }
        match self.rows.iter().filter(|row| row.r_hat > WORST_R_HAT).count() {
            0 => Ok(()),
            count => writeln!(
                f,
                "R-hat is above {WORST_R_HAT} in {count} of {} rows; run longer, or look for several modes",
                self.rows.len()
            ),
        }
    }
}
