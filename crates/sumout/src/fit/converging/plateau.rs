//! Steps until the loss is level and no error is left.

use sumout_model::{Result, WarningKind};
use sumout_objective::check_not_negative;

use super::remaining::MOST_ERROR;
use super::stages::SUBJECT;
use crate::fit::state::Fit;

/// The losses of some steps in a row.
#[derive(Clone, Copy)]
struct Window {
    mean: f64,
    /// The variance of that mean. It comes from successive differences, which a trend hardly raises.
    variance: f64,
}

impl Window {
    /// Whether the loss has neither fallen nor risen since the window `before`.
    fn is_level_with(self, before: Self, tolerance: f64) -> bool {
        let noise: f64 = 2.0 * (self.variance + before.variance).sqrt();
        (-tolerance - noise..=tolerance).contains(&(before.mean - self.mean))
    }
}

impl Fit {
    /// Takes steps until the fit has converged, and returns whether that happened within
    /// `most_steps`. Two things must hold:
    ///
    /// - the mean loss of `window` steps is no more than `tolerance` nats below that of the window
    ///   before, and no further above it than that and its noise;
    /// - no parameter is half a standard deviation of the posterior from its optimum, unless all that
    ///   the loss can still gain is within `tolerance`.
    ///
    /// So it is false if the rate is too low to get there, or too high to stay.
    /// [`Svi::fit`](crate::Svi::fit) needs no rate.
    pub fn run_to_convergence(
        &mut self,
        window: u64,
        tolerance: f64,
        most_steps: u64,
    ) -> Result<bool> {
        check_not_negative("tolerance", tolerance)?;
        let window: u64 = window.max(1);
        let mut before: Option<Window> = None;
        let mut next_look: u64 = 0;
        for number in 0..most_steps / window {
            let latest: Window = self.take_window(window)?;
            let is_level: bool = before.is_some_and(|own| latest.is_level_with(own, tolerance));
            before = Some(latest);
            if !is_level || number < next_look {
                continue;
            }
            self.check_resolution();
            let left = self.together(Self::remaining_error)?;
            if left.is_none_or(|left| left.error <= MOST_ERROR || left.gain <= tolerance) {
                self.runtime.withdraw(WarningKind::Convergence, SUBJECT);
                return Ok(true);
            }
            // A look may cost many steps, so they grow rarer.
            next_look = number + 1 + number / 4;
        }
        self.take_window(most_steps % window)?;
        Ok(false)
    }

    fn take_window(&mut self, steps: u64) -> Result<Window> {
        let count = steps as f64;
        let mut window = Window { mean: 0.0, variance: 0.0 };
        let mut last: Option<f64> = None;
        for _ in 0..steps {
            let loss: f64 = self.step()?;
            window.mean += loss / count;
            window.variance += last.map_or(0.0, |last| 0.5 * ((loss - last) / count).powi(2));
            last = Some(loss);
        }
        Ok(window)
    }
}
