//! The error that is left, from the gradients of steps alone. It serves losses that have no
//! curvature to measure, such as those with draws of discrete sites.
//!
//! A draw lies about one standard deviation from its guide's centre, so the gradient varies by as much
//! as that error would add to it. Minibatches add more noise, and so hide some of the error.

use sumout_model::Result;
use sumout_stats::Moments;

use super::layout::Layout;
use super::remaining::Remaining;
use crate::fit::state::Fit;
use crate::store::filled;

const DRAWS: u64 = 256;
/// These draws are kept apart from those of the steps.
const FIRST_KEY: u64 = 1 << 61;

impl Fit {
    pub(super) fn error_by_noise(&mut self, layout: &Layout) -> Result<Remaining> {
        let bytes: usize = layout.count() * (size_of::<Moments>() + size_of::<f64>());
        self.runtime.admit_on_host(bytes + self.runtime.plan().work_bytes())?;
        let mut moments: Vec<Moments> = filled(Moments::default(), layout.count())?;
        let attempts: u64 = self.state.attempts;
        for draw in 0..DRAWS {
            self.state.attempts = FIRST_KEY + attempts + draw;
            let evaluation = self.loss_and_gradients();
            self.state.attempts = attempts;
            let evaluation = evaluation?;
            for block in &layout.blocks {
                let gradient =
                    evaluation.gradient(&self.runtime.graph().input(block.input).name)?;
                for (own, &slope) in moments[block.range.clone()].iter_mut().zip(gradient.iter()) {
                    own.add(slope, (draw + 1) as f64);
                }
            }
        }

        let mut worst =
            Remaining { error: 0.0, parameter: 0, gain: f64::INFINITY, is_complete: false };
        for block in &layout.blocks {
            let noisy = moments[block.range.clone()].iter().filter(|own| own.squares > 0.0);
            // Noise alone adds 1 / DRAWS to each square.
            let square = |own: &Moments| DRAWS as f64 * own.mean.powi(2) / own.squares;
            let [squares, count] =
                noisy.fold([0.0; 2], |[sum, count], own| [sum + square(own), count + 1.0]);
            let mean_square: f64 =
                self.mean_over_ranks(block, squares, count) - (DRAWS as f64).recip();
            if mean_square.sqrt() > worst.error {
                worst.error = mean_square.sqrt();
                worst.parameter = block.position;
            }
        }
        Ok(worst)
    }
}
