//! Observations that may only bound the true value. A censored one has the probability of all the
//! values that it allows.

use super::types::Censoring;
use super::{Censored, Window};
use crate::distributions::cdf::Range;
use crate::distributions::{Distribution, Hints, LogTails, Noise, Parameter};
use crate::{Constraint, Value};

impl<D: Distribution> Distribution for Censored<D> {
    fn support(&self) -> Constraint {
        let whole: Constraint = self.base.support();
        let Censoring::Interval(upper) = self.censoring else { return whole };
        // What is observed is a lower end, which may lie below every true value.
        let highest: Value = Range::of(whole, false).map_or(upper, |own| upper.minimum(own.high));
        match whole {
            Constraint::Binary | Constraint::Category(_) => whole,
            _ if whole.is_continuous() => Constraint::interval(f64::NEG_INFINITY, highest),
            _ => Constraint::integers(f64::NEG_INFINITY, highest),
        }
    }

    fn log_density(&self, x: Value) -> Value {
        let exact: Value = self.base.log_density(x);
        let log_mass = |low: Value, high: Value| {
            Window::new(&self.base, low, high).checked("censored").log_mass()
        };
        match self.censoring {
            Censoring::Left(flag) => flag.select(log_mass(f64::NEG_INFINITY.into(), x), exact),
            Censoring::Right(flag) => flag.select(log_mass(x, f64::INFINITY.into()), exact),
            Censoring::Interval(upper) => {
                let exact: Value = self.base.support().contains(x).select(exact, f64::NEG_INFINITY);
                let bounded: Value = upper.is_nan().select(f64::NAN, log_mass(x, upper));
                x.eq(upper).select(exact, bounded)
            }
        }
    }

    fn parameters(&self) -> Vec<Parameter> {
        self.base.parameters()
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        self.base.draw(noise)
    }

    /// Its log density is no distribution, whose probabilities could be added up.
    fn log_tails(&self, _: Value) -> Option<LogTails> {
        None
    }

    fn hints(&self) -> Hints {
        Hints { has_masses: true, ..Hints::of(self) }
    }
}
