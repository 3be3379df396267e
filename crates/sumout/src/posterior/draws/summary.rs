//! The summary table.

use std::fmt;

use sumout_model::Warning;
use sumout_plan::text::table;

const ROWS_SHOWN: usize = 40;
/// The columns that come before the diagnostics of chains.
const ESTIMATES: usize = 5;

/// Estimates and diagnostics for each number of some sites. It prints as a table: the first rows,
/// or all with `{:#}`.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("groups", 3).sample("effect", Normal::new(5.0, 1.0));
/// let svi = Svi::new(model, AutoNormal::new()).particles(32);
/// let mut fit = svi.optimizer(Adam::new(0.1).decay_to(0.001, 1000)).build(&Data::new())?;
/// fit.run(1000)?;
/// let summary = fit.posterior().with_draws(1000).summary()?;
/// assert_eq!(summary.rows.len(), 3);
/// println!("{summary}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// One for each number, but for those that are NaN in every draw, as masked ones are.
    pub rows: Vec<SummaryRow>,
    /// The share of the draws that each HDI holds.
    pub probability: f64,
    /// How many of NUTS's trajectories diverged after tuning.
    pub divergences: usize,
    /// How many were cut off at the greatest depth.
    pub at_max_depth: usize,
    /// Their mean depth; none for draws that are not from NUTS.
    pub mean_depth: Option<f64>,
    /// What there is to doubt in the model, the data and the chains.
    pub warnings: Vec<Warning>,
    /// The rows that are left out.
    pub(super) blank: Vec<SummaryRow>,
    /// Whether the draws are a guide's, and not chains.
    pub(super) is_independent: bool,
}

/// One row of a [`Summary`], by ArviZ's definitions. What cannot be computed is NaN: all but the
/// mean and the standard deviation from running summaries, R-hat from one chain, and the MCSE, ESS
/// and R-hat of a number that never changes. A guide's draws have no ESS, which would say nothing
/// of how far the guide is from the posterior.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.plate("groups", 3).sample("effect", Normal::new(5.0, 1.0));
/// let svi = Svi::new(model, AutoNormal::new()).particles(32);
/// let mut fit = svi.optimizer(Adam::new(0.1).decay_to(0.001, 1000)).build(&Data::new())?;
/// fit.run(1000)?;
/// let summary = fit.posterior().with_draws(1000).summary()?;
/// let row = summary.row("effect[2]").unwrap();
/// assert!((row.mean - 5.0).abs() < 0.2);
/// assert!(row.hdi[0] < 4.0 && row.hdi[1] > 6.0);
/// # Ok::<(), sumout::Error>(())
/// ```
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
        self.rows.iter().chain(&self.blank).find(|row| row.name == name)
    }
}

fn cell(number: f64, places: usize) -> String {
    if number.is_nan() { "-".into() } else { format!("{number:.places$}") }
}

impl SummaryRow {
    fn cells(&self, columns: usize) -> Vec<String> {
        // Enough places to show three digits of the standard deviation.
        let places = if self.sd > 0.0 { 2.0 - self.sd.log10().floor() } else { 3.0 };
        let places = places.clamp(0.0, 12.0) as usize;
        let cells: [String; 9] = [
            self.name.clone(),
            cell(self.mean, places),
            cell(self.sd, places),
            cell(self.hdi[0], places),
            cell(self.hdi[1], places),
            cell(self.mcse, places),
            cell(self.ess_bulk, 0),
            cell(self.ess_tail, 0),
            cell(self.r_hat, 2),
        ];
        cells.into_iter().take(columns).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.rows.len();
        let shown = if f.alternate() { total } else { total.min(ROWS_SHOWN) };
        let left_out = (shown < total).then(|| vec![format!("and {} more rows", total - shown)]);
        let percent = (self.probability * 1e4).round() / 100.0;
        let low = format!(">{percent}% low");
        let high = format!(">{percent}% high");
        let header = ["", ">mean", ">sd", &low, &high, ">mcse", ">ess bulk", ">ess tail", ">r-hat"];
        let columns: usize = if self.is_independent { ESTIMATES } else { header.len() };
        let cells = self.rows[..shown].iter().map(|row| row.cells(columns));
        table(f, &header[..columns], cells.chain(left_out))?;

        if !self.blank.is_empty() {
            writeln!(f, "{} numbers are masked or missing, and left out", self.blank.len())?;
        }
        if let Some(depth) = self.mean_depth {
            let Self { divergences, at_max_depth, .. } = self;
            writeln!(
                f,
                "{divergences} divergences; mean tree depth {depth:.1}, with {at_max_depth} draws \
                 at the limit"
            )?;
        }
        for warning in &self.warnings {
            writeln!(f, "warning: {warning}")?;
        }
        Ok(())
    }
}
