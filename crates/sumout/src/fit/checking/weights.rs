//! What importance weights say of the guide (Yao, Vehtari, Simpson and Gelman, 2018).

use rustc_hash::FxHashSet;
use sumout_model::{Result, WarningKind};
use sumout_objective::WholeLoss;

use super::report::Check;
use crate::fit::converging::{Effort, SUBJECT};
use crate::fit::state::Fit;
use crate::posterior::{Posterior, Reweighted, Weights};

const FEWEST_DRAWS: usize = 256;
const USUAL_DRAWS: usize = 4096;
const MOST_DRAWS: usize = 65_536;
/// No more draws are made once they are worth this many, and their tail is light.
const ENOUGH: f64 = 2000.0;
/// Weights that are worth fewer draws than this show nothing,
const FEWEST_TO_SHOW: f64 = 20.0;
/// and with fewer than this they cannot show that a guide is right.
const FEWEST_TO_CONFIRM: f64 = 100.0;
/// Weights with a heavier tail than is good still count up to this shape, if they are worth
/// `ENOUGH`. They understate an error, and so only `STRICTNESS` of it is allowed.
const HIGHEST_K: f64 = 0.9;
const STRICTNESS: f64 = 0.8;
/// The most by which weights may move a mean, in standard deviations,
const MOST_SHIFT: f64 = 0.3;
/// and the logarithm of a standard deviation.
const MOST_LOG_RATIO: f64 = 0.28;
/// Weights are even if they are worth this share of their draws.
const EVEN: f64 = 0.9;
/// Among so many, small errors alone can make the weights uneven.
const MANY_LATENTS: usize = 50;
const SITES_LISTED: usize = 3;

/// The worse of its two errors, as a share of what is allowed.
fn badness(own: &Reweighted) -> f64 {
    let worse: f64 = (own.shift.abs() / MOST_SHIFT).max(own.ratio.ln().abs() / MOST_LOG_RATIO);
    if worse.is_nan() { f64::INFINITY } else { worse }
}

fn describe(own: &Reweighted) -> String {
    if own.shift.abs() / MOST_SHIFT > own.ratio.ln().abs() / MOST_LOG_RATIO {
        let side: &str = if own.shift > 0.0 { "low" } else { "high" };
        format!("the guide's mean is {:.1} standard deviations too {side}", own.shift.abs())
    } else {
        format!("the posterior's spread is {:.2} times the guide's", own.ratio)
    }
}

/// The weights of as many draws as help, up to `most`.
fn weigh(posterior: &mut Posterior, most: usize) -> Result<Weights> {
    let mut draws: usize = USUAL_DRAWS.min(most);
    loop {
        let weights: Weights = posterior.weights(draws)?;
        let is_enough: bool = weights.effective >= ENOUGH && weights.pareto_k < 0.6;
        let is_hopeless: bool = weights.effective < FEWEST_TO_SHOW / 4.0;
        if is_enough || is_hopeless || draws == most {
            return Ok(weights);
        }
        draws = (4 * draws).min(most);
    }
}

impl Fit {
    /// Returns whether the weights are good enough to say how far off each site is.
    pub(super) fn judge_weights(&mut self, whole: &WholeLoss, check: &mut Check) -> Result<bool> {
        let affordable = (0.5 * Effort::new(&self.runtime, whole).cheap_passes()) as usize;
        let advice: String = self.advice(false);
        let mut posterior: Posterior = self.posterior();
        if let Some((site, cause)) = posterior.site_without_ratio() {
            check.warn(WarningKind::Approximation, &site.name, cause);
            return Ok(false);
        }
        let weights: Weights = weigh(&mut posterior, affordable.clamp(FEWEST_DRAWS, MOST_DRAWS))?;
        let Weights { pareto_k, effective, .. } = weights;
        check.pareto_k = Some(pareto_k);
        check.has_even_weights = effective > EVEN * weights.each.len() as f64;
        check.notes.push(format!(
            "The importance ratios have a Pareto k of {pareto_k:.2}, and {} draws are worth \
             {effective:.0}.",
            weights.each.len()
        ));
        let is_light: bool = pareto_k <= Weights::HIGHEST_K;
        let can_confirm: bool = if is_light {
            effective >= FEWEST_TO_CONFIRM
        } else {
            pareto_k <= HIGHEST_K && effective >= ENOUGH
        };

        let mut elements: Vec<Reweighted> = Vec::new();
        if effective >= FEWEST_TO_SHOW {
            elements = posterior.reweighted(&weights)?;
        }
        elements.sort_by(|a, b| badness(b).total_cmp(&badness(a)));
        let allowed: f64 = match (can_confirm, is_light) {
            (true, true) => 1.0,
            (true, false) => STRICTNESS,
            // Noise must not be reported as an error.
            (false, _) => 1.0 + 3.0 / (MOST_SHIFT * effective.sqrt()),
        };
        let mut seen: FxHashSet<&str> = FxHashSet::default();
        let wrong = elements.iter().take_while(|own| badness(own) > allowed);
        let worst: Vec<&Reweighted> =
            wrong.filter(|own| seen.insert(&own.site)).take(SITES_LISTED).collect();
        let hedge: &str = if is_light { "" } else { " or worse" };
        for (number, own) in worst.iter().enumerate() {
            let fix = if number == 0 { format!("; {advice}") } else { String::new() };
            let message = format!("{}{hedge}{fix}", describe(own));
            check.warn(WarningKind::Approximation, &own.element, message);
        }

        if !can_confirm && worst.is_empty() {
            let cause: &str = if self.locations().count() < MANY_LATENTS {
                "it may miss much of the posterior"
            } else {
                "either it misses much of the posterior, or many small errors add up, as they always \
                 do among thousands of latents"
            };
            let message = format!(
                "its importance weights are too uneven to show that the guide is right: {cause}; \
                 {advice}"
            );
            check.warn(WarningKind::Approximation, SUBJECT, message);
        } else if worst.is_empty() {
            let shift: f64 = elements.iter().map(|own| own.shift.abs()).fold(0.01, f64::max);
            let change: f64 =
                elements.iter().map(|own| (own.ratio - 1.0).abs()).fold(0.01, f64::max);
            check.notes.push(format!(
                "They move no mean by more than {shift:.2} standard deviations, and no spread by more \
                 than {:.0}%.",
                100.0 * change
            ));
        }
        Ok(can_confirm)
    }
}
