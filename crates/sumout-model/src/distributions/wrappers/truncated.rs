//! A distribution given that its value lies within bounds.

use super::{Truncated, Window};
use crate::distributions::distribution::quantile_of;
use crate::distributions::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::{Constraint, Value};

impl<D: Distribution> Truncated<D> {
    fn window(&self) -> Window<'_> {
        Window::new(&self.base, self.low, self.high).checked("truncated")
    }
}

impl<D: Distribution> Distribution for Truncated<D> {
    fn support(&self) -> Constraint {
        self.window().support()
    }

    fn log_density(&self, x: Value) -> Value {
        let window: Window = self.window();
        window.confined(x, self.base.log_density(x) - window.log_mass())
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.window().parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.inverse_log_tails(LogTails::of_probability(noise.uniform()))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let next: Value = if self.base.support().is_continuous() { x } else { x + 1.0 };
        let whole: Value = self.window().log_mass();
        let below: Value = Window::new(&self.base, self.low, x).log_mass() - whole;
        let above: Value = Window::new(&self.base, next, self.high).log_mass() - whole;
        Some(LogTails { below, above }.by_smaller())
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        let window: Window = self.window();
        let left_out_below: Value = window.tails_at_low()?.below;
        let left_out_above: Value = window.tails_at_high()?.above;
        let whole: Value = window.log_mass();
        let below: Value = left_out_below.log_add_exp(whole + tails.below);
        let above: Value = left_out_above.log_add_exp(whole + tails.above);
        let quantile: Value = quantile_of(&self.base, LogTails { below, above }.by_smaller())?;
        let [low, high] = window.ends();
        Some(quantile.clamp(low, high))
    }

    fn hints(&self) -> Hints {
        // The mark is kept so that it is refused, and not ignored.
        Hints { is_summed_out: self.base.hints().is_summed_out, ..Hints::of(self) }
    }
}
