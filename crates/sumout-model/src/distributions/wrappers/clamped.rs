//! Censoring at known limits: each limit has the probability of all the values beyond it.

use super::{Clamped, Window};
use crate::distributions::distribution::{quantile_of, tails_of};
use crate::distributions::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::{Constraint, Value};

impl<D: Distribution> Clamped<D> {
    fn window(&self) -> Window<'_> {
        Window::new(&self.base, self.low, self.high).checked("clamped")
    }

    fn clamp(&self, x: Value) -> Value {
        let window: Window = self.window();
        x.clamp(window.low, window.high)
    }
}

impl<D: Distribution> Distribution for Clamped<D> {
    fn support(&self) -> Constraint {
        self.window().support()
    }

    fn log_density(&self, x: Value) -> Value {
        let window: Window = self.window();
        let Window { low, high, .. } = window;
        let at_low: Value = Window::new(&self.base, f64::NEG_INFINITY.into(), low).log_mass();
        let at_high: Value = Window::new(&self.base, high, f64::INFINITY.into()).log_mass();
        let inside: Value = x.eq(high).select(at_high, self.base.log_density(x));
        let of_low: Value = low.eq(high).select(0.0, at_low);
        window.confined(x, x.eq(low).select(of_low, inside))
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.window().parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.clamp(self.base.draw(noise)?))
    }

    fn log_tails(&self, x: Value) -> Option<LogTails> {
        let window: Window = self.window();
        Some(tails_of(&self.base, x)?.with_ends(x.lt(window.low), x.ge(window.high)))
    }

    fn inverse_log_tails(&self, tails: LogTails) -> Option<Value> {
        Some(self.clamp(quantile_of(&self.base, tails)?))
    }

    fn hints(&self) -> Hints {
        Hints { has_masses: self.base.support().is_continuous(), ..Hints::of(self) }
    }
}
