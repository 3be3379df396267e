//! Importance weights: how much likelier each of a guide's draws is under the posterior. They are
//! smoothed as in Vehtari, Simpson, Gelman, Yao and Gabry (2024).

use sumout_ir::{Mode, NodeId, Sizes};
use sumout_model::record::{Site, SiteKind};
use sumout_model::{ErrorKind, Result, WarningKind, new_error};
use sumout_objective::forward::{Output, kept_names, log_ratio_on_all_rows};
use sumout_objective::{Objective, checks};
use sumout_plan::{BufferReport, BufferRole, host_buffer};
use sumout_stats::{Weighted, importance_weights};

use super::elbo::plain_loss;
use super::question::{Basis, Question};
use super::state::Posterior;
use crate::array::named_sizes;
use crate::store::{element_name, room};

/// The smallest sites are followed, up to this many elements in all.
const MOST_ELEMENTS: usize = 5000;
/// So many ratios within 1% of the largest show that there are none far above it.
const FEWEST_AT_A_CEILING: usize = 20;
/// A normal that is this many times as wide as its guide has ratios with a Pareto k of 0.7.
const MOST_WIDENING: f64 = 1.8;
/// The ratios, their order, and their smoothed logarithms.
const BYTES_PER_DRAW: usize = 3 * size_of::<f64>();

/// The weights of the guide's first draws.
pub(crate) struct Weights {
    /// They sum to 1.
    pub each: Vec<f64>,
    pub pareto_k: f64,
    /// How many independent draws from the posterior they are worth.
    pub effective: f64,
}

/// What weights do to one element of a site.
pub(crate) struct Reweighted {
    pub site: String,
    pub element: String,
    /// The change of its mean, in the posterior's standard deviations.
    pub shift: f64,
    /// Its standard deviation with the weights, over that without.
    pub ratio: f64,
}

impl Weights {
    /// Above this shape, their tail is too heavy for any number of draws.
    pub const HIGHEST_K: f64 = 0.7;

    fn new(mut log_ratios: Vec<f64>) -> Self {
        let highest: f64 = log_ratios.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if !highest.is_finite() {
            let share: f64 = (log_ratios.len() as f64).recip();
            log_ratios.fill(share);
            return Self { each: log_ratios, pareto_k: f64::INFINITY, effective: 0.0 };
        }
        // The ratios of an exact or a discrete guide have a ceiling, and no tail to fit.
        let at_ceiling: usize = log_ratios.iter().filter(|&ratio| highest - ratio < 0.01).count();
        let has_ceiling: bool = at_ceiling >= FEWEST_AT_A_CEILING.min(log_ratios.len());
        let fitted_k: f64 = importance_weights(&mut log_ratios);
        let pareto_k: f64 = if has_ceiling { fitted_k.min(0.0) } else { fitted_k };
        let effective: f64 = log_ratios.iter().map(|weight| weight * weight).sum::<f64>().recip();
        Self { each: log_ratios, pareto_k, effective }
    }
}

fn buffer(draws: usize) -> BufferReport {
    let dims = vec![("draws".to_owned(), draws)];
    host_buffer("(importance weights)", BufferRole::Draws, dims, BYTES_PER_DRAW)
}

impl Posterior<'_> {
    /// Corrects a guide's draws by importance resampling. It weighs this many `candidates` from the
    /// guide, and every later query picks its draws from those. Give it ten times the draws or
    /// more.
    ///
    /// It mends a guide that is a little off. If the weights are too uneven for that, as they are
    /// among thousands of latents, there is a [warning](Posterior::warnings).
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// let model = |m: &Trace| _ = m.sample("x", Normal::new(1.0, 1.0));
    /// let guide = |g: &Trace| _ = g.sample("x", Normal::new(0.0, 2.0));
    /// let mut fit = Svi::new(model, guide).build(&Data::new())?;
    /// let summary = fit.posterior().with_draws(1000).resampled(20_000)?.summary()?;
    /// assert!((summary.rows[0].mean - 1.0).abs() < 0.1);
    /// assert!((summary.rows[0].sd - 1.0).abs() < 0.1);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn resampled(mut self, candidates: usize) -> Result<Self> {
        self.runtime.check_has_all_rows("resampling")?;
        let is_intervened: bool = !self.question()?.model.interventions.is_empty();
        if self.source.stored.is_some() || self.is_prediction() || is_intervened {
            let message = "only a guide's own draws can be resampled; resample a fit's posterior \
                           before you predict or intervene";
            return new_error(ErrorKind::InvalidValue, message).fail();
        }
        if candidates == 0 {
            let message = "0 candidates are asked for; ask for ten times the draws or more";
            return new_error(ErrorKind::InvalidSetting, message).fail();
        }
        if let Some((site, cause)) = self.site_without_ratio() {
            return site.error(ErrorKind::UnsupportedGuide, cause).fail();
        }
        self.source.cumulative_weights = None;
        let weights: Weights = self.weights(candidates)?;
        if let Some(doubt) = self.doubt_of(&weights)? {
            self.warn(WarningKind::Approximation, "(resampling)", &doubt);
        }
        let mut each: Vec<f64> = weights.each;
        for at in 1..each.len() {
            each[at] += each[at - 1];
        }
        each[candidates - 1] = f64::INFINITY;
        self.source.cumulative_weights = Some(each);
        Ok(self)
    }

    /// Why resampling by `weights` may not be enough.
    fn doubt_of(&mut self, weights: &Weights) -> Result<Option<String>> {
        let Weights { each, pareto_k, effective } = weights;
        if *pareto_k > Weights::HIGHEST_K || *effective < self.source.count as f64 / 2.0 {
            return Ok(Some(format!(
                "the {} candidates are worth {effective:.0} draws, with a Pareto k of \
                 {pareto_k:.2}, so the correction is noisy or incomplete; use more candidates if \
                 k is below 0.7, and otherwise a fuller guide or NUTS",
                each.len()
            )));
        }
        let elements: Vec<Reweighted> = self.reweighted(weights)?;
        let widened: Option<&Reweighted> = elements.iter().find(|own| own.ratio > MOST_WIDENING);
        Ok(widened.map(|Reweighted { element, ratio, .. }| {
            format!(
                "the weights make `{element}` {ratio:.1} times as wide, so the guide is too \
                 narrow to draw its tails, and the correction is incomplete; use a fuller guide \
                 or NUTS"
            )
        }))
    }

    /// A site of the guide for which the loss at a draw is no log ratio of densities, and why.
    pub(crate) fn site_without_ratio(&self) -> Option<(&Site, &'static str)> {
        let record = self.runtime.record();
        record.guide.iter().find_map(|site| {
            let cause: &str = if matches!(site.kind, SiteKind::Finite(_)) {
                "the guide enumerates it, so its draws have no weights to judge them by; leave it \
                 out of the guide, and it is summed out exactly"
            } else if site.kind != SiteKind::Factor
                && record.graph.as_constant(site.scale) != Some(1.0)
            {
                "it is under a scale, so its draws have no weights to judge them by; scale the \
                 observations alone"
            } else {
                return None;
            };
            Some((site, cause))
        })
    }

    /// The weights of the guide's first `draws`.
    pub(crate) fn weights(&mut self, draws: usize) -> Result<Weights> {
        let mut question: Question = self.question()?;
        let record = self.runtime.record();
        let objective: Objective = log_ratio_on_all_rows(
            record,
            &self.objective,
            &mut question.graph,
            &self.chosen,
            Mode::Evaluating,
        )?;
        let loss: NodeId = plain_loss(&mut question, &objective);
        let breaches: NodeId = checks::breaches(&mut question.graph, &objective.joint);
        self.over_draws(question, vec![loss, breaches], &[buffer(draws)], |runner| {
            let mut log_ratios: Vec<f64> = room(draws)?;
            for draw in 0..draws {
                runner.run(draw)?;
                let loss: f64 = runner.query.scalar(0);
                let is_possible: bool = loss.is_finite() && runner.query.scalar(1) == 0.0;
                log_ratios.push(if is_possible { -loss } else { f64::NEG_INFINITY });
            }
            Ok(Weights::new(log_ratios))
        })
    }

    /// What `weights` do to each element of the smallest latents and deterministic values.
    pub(crate) fn reweighted(&mut self, weights: &Weights) -> Result<Vec<Reweighted>> {
        let mut question: Question = self.question()?;
        let names = kept_names(&question.model, None);
        let mut outputs: Vec<Output> = question.outputs(Basis::Posterior, &names)?;
        let sizes: Sizes = self.sizes(&question.graph);
        outputs.sort_by_key(|output| sizes.count(&output.order));
        let mut total: usize = 0;
        outputs.retain(|output| {
            total = total.saturating_add(sizes.count(&output.order));
            total <= MOST_ELEMENTS
        });
        let dims: Vec<_> =
            outputs.iter().map(|own| named_sizes(&question.graph, &own.order, &sizes)).collect();

        let roots: Vec<NodeId> = outputs.iter().map(|output| output.node).collect();
        let empty = |output: &Output| vec![[Weighted::default(); 2]; sizes.count(&output.order)];
        let mut moments: Vec<Vec<[Weighted; 2]>> = outputs.iter().map(empty).collect();
        self.over_draws(question, roots, &[buffer(weights.each.len())], |runner| {
            for (draw, &weight) in weights.each.iter().enumerate() {
                runner.run(draw)?;
                for (number, (output, own)) in outputs.iter().zip(&mut moments).enumerate() {
                    runner.query.visit(number, &output.order, |at, element| {
                        own[at][0].add(element, 1.0);
                        own[at][1].add(element, weight);
                    });
                }
            }
            Ok(())
        })?;

        let mut all: Vec<Reweighted> = Vec::new();
        for ((output, dims), own) in outputs.iter().zip(&dims).zip(&moments) {
            // Points, constants and masked elements have no spread.
            for (at, [plain, weighted]) in
                own.iter().enumerate().filter(|(_, own)| own[0].sd() > 0.0)
            {
                all.push(Reweighted {
                    site: output.name.clone(),
                    element: element_name(&output.name, dims, &self.labels, at),
                    shift: (weighted.mean() - plain.mean()) / weighted.sd(),
                    ratio: weighted.sd() / plain.sd(),
                });
            }
        }
        Ok(all)
    }
}
