//! One estimate of predictive accuracy.

use std::fmt;

use sumout_model::Ranks;
use sumout_model::labels::Labels;
use sumout_plan::text::extents;
use sumout_stats::{Score, error_of_sum};

use crate::array::Array;

/// Above this Pareto k, a unit's LOO estimate cannot be trusted,
const WORST_K: f64 = 0.7;
/// nor its WAIC above this variance of its log-likelihood.
const WORST_VARIANCE: f64 = 0.4;

/// The expected log predictive density of an observed site, by WAIC or LOO. Higher is better.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let data = Data::new().with("y", [0.1, -0.3, 0.2, 5.0]);
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&data)?;
/// fit.run(1000)?;
/// let loo = fit.posterior().with_draws(1000).loo("y")?;
/// assert!(loo.pointwise[3] < loo.pointwise[0] - 5.0); // the outlier is predicted badly
/// println!("{loo}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Elpd {
    /// The estimate.
    pub elpd: f64,
    /// Its standard error over the units.
    pub standard_error: f64,
    /// `p_waic` or `p_loo`.
    pub effective_parameters: f64,
    /// Each unit's share of the estimate; 0 where it is masked. Of sharded rows, a rank has its own.
    pub pointwise: Array,
    /// For LOO, the shape of the tail of each unit's weights. It is 0 if they have none, as when
    /// the unit's likelihood is the same in every draw, and infinite if it is too short to fit.
    pub pareto_k: Option<Array>,
    /// How many units are not to be trusted: their Pareto k is above 0.7 or, for WAIC, the
    /// variance of their log-likelihood is above 0.4.
    pub unreliable: usize,
    /// Whether each unit lies outside the masks.
    pub(super) counted: Vec<bool>,
    /// That of the observations.
    pub(super) checksum: u32,
    /// The job whose ranks each have some of the units,
    pub(super) ranks: Ranks,
    /// and how many count on all.
    count: usize,
}

/// What an estimate is about.
pub struct Scored {
    /// The dimensions of the units.
    pub dims: Vec<(String, usize)>,
    pub labels: Labels,
    /// Whether each unit lies outside the masks.
    pub counted: Vec<bool>,
    /// That of the observations, in their order.
    pub checksum: u32,
    /// The job whose ranks each have some of the units.
    pub ranks: Ranks,
}

/// The standard error of the sum of all `ranks`' `shares`.
pub(super) fn error_over(ranks: &Ranks, shares: impl Iterator<Item = f64> + Clone) -> f64 {
    if ranks.is_alone() {
        return error_of_sum(shares);
    }
    let mut sums: [f64; 2] = [shares.clone().sum(), shares.clone().count() as f64];
    ranks.sum("adding up scores", &mut sums);
    let mean: f64 = sums[0] / sums[1];
    ranks.total("adding up scores", shares.map(|share| (share - mean).powi(2)).sum()).sqrt()
}

impl Elpd {
    /// Adds up the `scores` of the units that are `counted`.
    pub(crate) fn new(
        Scored { dims, labels, counted, checksum, ranks }: Scored,
        scores: impl Iterator<Item = Score> + Clone,
        pareto_k: Option<Vec<f64>>,
    ) -> Self {
        let scores = scores.zip(&counted);
        let scores = scores.map(|(score, &counts)| if counts { score } else { Score::default() });
        let pointwise: Vec<f64> = scores.clone().map(|score| score.elpd).collect();
        let parameters = scores.map(|score| score.effective_parameters);
        let unreliable = match &pareto_k {
            Some(shapes) => shapes.iter().filter(|&&shape| shape > WORST_K).count(),
            None => parameters.clone().filter(|&variance| variance > WORST_VARIANCE).count(),
        };
        let count: usize = counted.iter().filter(|&&counts| counts).count();
        let mut sums = [pointwise.iter().sum(), parameters.sum(), unreliable as f64, count as f64];
        ranks.sum("adding up scores", &mut sums);
        let [elpd, effective_parameters, unreliable, count] = sums;
        Self {
            elpd,
            standard_error: error_over(&ranks, where_counted(&pointwise, &counted)),
            effective_parameters,
            unreliable: unreliable as usize,
            count: count as usize,
            ranks,
            pareto_k: pareto_k.map(|shapes| Array::over(dims.clone(), shapes).labelled(&labels)),
            pointwise: Array::over(dims, pointwise).labelled(&labels),
            checksum,
            counted,
        }
    }

    /// The share of each unit that is not masked.
    pub(super) fn shares(&self) -> impl Iterator<Item = f64> + Clone {
        where_counted(&self.pointwise, &self.counted)
    }

    pub(super) fn method(&self) -> &'static str {
        if self.pareto_k.is_some() { "loo" } else { "waic" }
    }

    pub(super) fn units(&self) -> String {
        let count: usize = self.count;
        if self.pointwise.dims().is_empty() {
            format!("{count} unit")
        } else if !self.ranks.is_alone() {
            format!("{count} units")
        } else {
            format!("{count} units ({})", extents(self.pointwise.dims()))
        }
    }
}

fn where_counted(values: &[f64], counted: &[bool]) -> impl Iterator<Item = f64> + Clone {
    values.iter().zip(counted).filter_map(|(&value, &counts)| counts.then_some(value))
}

impl fmt::Display for Elpd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { elpd, standard_error, effective_parameters, unreliable, .. } = self;
        let method = self.method();
        write!(f, "elpd_{method} {elpd:.1} ± {standard_error:.1}, ")?;
        write!(f, "p_{method} {effective_parameters:.1}, over {}", self.units())?;
        if self.count == 1 {
            write!(f, ", which is too few to leave one out; score a `forecast` of held-out data")
        } else if *unreliable == 0 {
            Ok(())
        } else if self.pareto_k.is_some() {
            write!(f, "; Pareto k is above {WORST_K} for {unreliable}")
        } else {
            write!(
                f,
                "; the log-likelihood's variance is above {WORST_VARIANCE} for {unreliable}, so \
                 prefer LOO"
            )
        }
    }
}
