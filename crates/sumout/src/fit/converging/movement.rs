//! How far a fit has moved between two epochs, in standard deviations of the posterior.
//!
//! A location is measured by its guide's scale. Weights have no such measure, and many settings of
//! them give one guide. But if n numbers are each e standard deviations out, the loss is n e² / 2 too
//! high, so a change of the loss measures them all.

use sumout_model::Result;
use sumout_model::record::SiteKind;
use sumout_objective::{Meaning, Trained, WholeLoss};
use sumout_stats::Moments;

use super::effort::alike;
use super::layout::{Block, Layout};
use crate::fit::state::Fit;

/// The root mean square by which a parameter of few elements may move, and the loss imply.
const TOLERANCE: f64 = 0.15;
/// That of a parameter with this many elements or more, which each see fewer data.
const LOCAL_TOLERANCE: f64 = 0.3;
const LOCAL: usize = 100;
/// The loss is level once it implies less than this.
const LEVEL: f64 = 0.7;
/// With no noise, a fit goes on until the loss implies less than this.
const AT_REST: f64 = 0.01;
/// Paired draws are kept apart from those of the steps.
const FIRST_KEY: u64 = 1 << 62;

pub(super) struct Movement {
    /// The largest move of a parameter, as a share of its tolerance.
    share: f64,
    /// How far the loss has fallen,
    gain: f64,
    /// how far noise and rounding alone may take that,
    blur: f64,
    /// and how many numbers share it.
    numbers: f64,
}

fn tolerance(numbers: usize) -> f64 {
    if numbers < LOCAL { TOLERANCE } else { LOCAL_TOLERANCE }
}

impl Movement {
    fn implies_less_than(&self, error: f64) -> bool {
        self.gain - self.blur < 0.5 * self.numbers * error * error
    }

    /// Whether the fit has stopped travelling, though noise may still move it.
    pub fn is_level(&self) -> bool {
        self.implies_less_than(LEVEL)
    }

    /// Whether the loss has risen by as much as it falls when a fit travels.
    pub fn is_uphill(&self) -> bool {
        -self.gain - 3.0 * self.blur > 0.5 * self.numbers * LEVEL * LEVEL
    }

    pub fn is_still(&self) -> bool {
        // Among few numbers, all of the error may well be in one.
        let count: usize = self.numbers as usize;
        let sharers: f64 = if count < LOCAL { 1.0 } else { self.numbers };
        let allowed: f64 = 0.5 * sharers * tolerance(count).powi(2);
        self.share < 1.0 && self.gain.abs() - self.blur < allowed
    }

    pub fn is_at_rest(&self) -> bool {
        self.gain.abs() - self.blur < 0.5 * self.numbers * AT_REST * AT_REST
    }
}

impl Fit {
    /// How many numbers the loss is shared among: the guide's latents, and the parameters that stand
    /// for none of those.
    pub(super) fn numbers_fitted(&self, whole: &WholeLoss, layout: &Layout) -> f64 {
        let sizes = self.runtime.whole_sizes();
        let sites = whole.joint.guide.iter().map(|member| &member.site);
        let sites = sites.filter(|site| site.kind != SiteKind::Factor);
        let latents: usize = sites.map(|site| sizes.count(&site.order())).sum();
        let blocks = layout.blocks.iter().zip(self.settings.update.trained());
        let others = blocks.filter(|(_, own)| own.meaning == Meaning::Other);
        let count = |block: &Block| self.runtime.placement(block.input).count();
        let others: usize = others.map(|(block, _)| count(block)).sum();
        // With no latents, weights are all that is fitted.
        let numbers: usize =
            if latents == 0 { layout.blocks.iter().map(count).sum() } else { latents.max(others) };
        alike(self.runtime.ranks(), numbers.max(1) as f64)
    }

    /// The mean of some elements of `block` on all ranks, where this one's `count` have this `total`.
    pub(super) fn mean_over_ranks(&self, block: &Block, total: f64, count: f64) -> f64 {
        let mut sums: [f64; 2] = [total, count];
        if self.runtime.placement(block.input).is_local() {
            self.runtime.ranks().sum("measuring convergence", &mut sums);
        }
        sums[0] / sums[1].max(1.0)
    }

    /// Compares two `points` of `layout` on so many `draws`, and leaves the fit at the second.
    pub(super) fn measure_movement(
        &mut self,
        layout: &Layout,
        points: [&[f64]; 2],
        draws: u64,
        steps_in_a_pass: f64,
        numbers: f64,
    ) -> Result<Movement> {
        let before: Vec<f64> = self.losses_at(layout, points[0], draws)?;
        let after: Vec<f64> = self.losses_at(layout, points[1], draws)?;
        let gains = Moments::of(before.iter().zip(&after).map(|(old, new)| old - new));
        let pairs: f64 = (draws * (draws - 1)).max(1) as f64;
        let rounding: f64 = sumout_ir::rounding(self.runtime.precision()) * after[0].abs();
        let blur: f64 = (gains.squares / pairs).sqrt() + 4.0 * rounding;

        let mut share: f64 = 0.0;
        for (block, own) in layout.blocks.iter().zip(self.settings.update.trained()) {
            let [old, new] = points.map(|point| &point[block.range.clone()]);
            let Some(squares) = self.squared_moves(own, old, new, steps_in_a_pass) else {
                continue;
            };
            let error: f64 = self.mean_over_ranks(block, squares, old.len() as f64).sqrt();
            let tolerance: f64 = tolerance(self.runtime.placement(block.input).count());
            share = share.max(error / tolerance);
        }
        Ok(Movement { share, gain: gains.mean, blur, numbers })
    }

    /// The losses at `point` with fixed draws and minibatches. One that fails is NaN.
    fn losses_at(&mut self, layout: &Layout, point: &[f64], draws: u64) -> Result<Vec<f64>> {
        layout.write(&mut self.runtime, point);
        let first: u64 = FIRST_KEY + self.state.steps;
        (0..draws).map(|draw| self.loss_at_attempt(first + draw, draw)).collect()
    }

    /// The sum of the squares of one parameter's moves from `old` to `new`, if they can be measured.
    fn squared_moves(
        &self,
        trained: &Trained,
        old: &[f64],
        new: &[f64],
        steps_in_a_pass: f64,
    ) -> Option<f64> {
        let mut moves = old.iter().zip(new).map(|(old, new)| (new - old).powi(2));
        let mut squares: f64 = 0.0;
        let mut add = |precision: f64| squares += precision * moves.next().unwrap_or(0.0);
        match (trained.meaning, self.settings.update.mean_squares(trained)) {
            (Meaning::Location(log_scale), _) => {
                self.runtime.visit(log_scale, |own| add((-2.0 * own).exp()));
            }
            (Meaning::LogScale, _) => old.iter().for_each(|_| add(1.0)),
            // The mean square of a gradient is about the precision, times what minibatches add.
            (Meaning::Other, Some(mean_squares)) => {
                let excess: f64 = steps_in_a_pass.powi(1 + i32::from(trained.rows.is_some()));
                self.runtime.visit(mean_squares, |own| add(own / excess));
            }
            (Meaning::Other | Meaning::Weights | Meaning::Coupling, _) => return None,
        }
        Some(squares)
    }
}
