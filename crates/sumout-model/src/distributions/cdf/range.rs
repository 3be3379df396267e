//! What the support alone says of a distribution function.

use super::precision::rounding;
use super::tails::LogTails;
use crate::tracer::make;
use crate::{Constraint, ErrorKind, Value, new_error};

/// A count reaches a probability that it misses by this many roundings. The quantile of its own
/// CDF is then itself, and not the next count.
const SLACK: f64 = 8.0;

/// The least and the largest value of a single number.
#[derive(Clone, Copy)]
pub struct Range {
    pub low: Value,
    pub high: Value,
    pub is_continuous: bool,
    has_masses: bool,
}

impl Range {
    /// That of `support`, if its values have an order. A continuous distribution that `has_masses`
    /// may have one at its lower end.
    pub fn of(support: Constraint, has_masses: bool) -> Option<Self> {
        let infinity: Value = f64::INFINITY.into();
        let [low, high]: [Value; 2] = match support {
            _ if !support.joined_dims().is_empty() => return None,
            Constraint::Real => [-infinity, infinity],
            Constraint::Custom(custom) => custom.ends(),
            Constraint::Positive | Constraint::NonNegative | Constraint::Count => {
                [0.0.into(), infinity]
            }
            Constraint::Interval(low, high) | Constraint::Integers(low, high) => [low, high],
            Constraint::Binary => [0.0.into(), 1.0.into()],
            Constraint::Category(dim) => [0.0.into(), dim.size() - 1.0],
            Constraint::CountUpTo(most) => [0.0.into(), most],
            _ => return None,
        };
        let is_continuous: bool = support.is_continuous();
        Some(Self { low, high, is_continuous, has_masses })
    }

    /// Whether tracing can tell that `x` is the first of its whole numbers.
    pub fn starts_at(self, x: Value) -> bool {
        let is_first = |x: f64| Some(x) == self.low.as_constant();
        !self.is_continuous && !self.has_masses && x.as_constant().is_some_and(is_first)
    }

    /// The tails at any number `x`, from those `inside` the support.
    pub fn tails(
        self,
        x: Value,
        inside: impl FnOnce(Value) -> Option<LogTails>,
    ) -> Option<LogTails> {
        let x: Value = if self.is_continuous { x } else { x.floor() };
        let has_mass_at_low: bool = self.has_masses || !self.is_continuous;
        let is_before: Value = if has_mass_at_low { x.lt(self.low) } else { x.le(self.low) };
        let is_before: Value = is_before | x.eq(f64::NEG_INFINITY);
        let is_after: Value = x.ge(self.high) | x.eq(f64::INFINITY);
        let is_known: bool = (is_before | is_after).as_constant() == Some(1.0);
        let tails: LogTails = if is_known { LogTails { below: x, above: x } } else { inside(x)? };
        Some(tails.with_ends(is_before, is_after))
    }

    /// The quantile at any `tails`, from that at tails which are `inside` the support.
    pub fn quantile(
        self,
        tails: LogTails,
        inside: impl FnOnce(LogTails) -> Option<Value>,
    ) -> Option<Value> {
        let LogTails { below, above } = tails;
        let found: Value = inside(if self.is_continuous { tails } else { eased(tails) })?;
        let found: Value = below.eq(f64::NEG_INFINITY).select(self.low, found);
        let found: Value = above.eq(f64::NEG_INFINITY).select(self.high, found);
        Some((below.le(0.0) & above.le(0.0)).select(found, f64::NAN))
    }
}

/// `tails`, a few roundings further to the left.
fn eased(tails: LogTails) -> LogTails {
    let slack: Value = SLACK * rounding();
    LogTails { below: tails.below * (1.0 + slack), above: tails.above * (1.0 - slack) }
}

/// Records the mistake of needing a CDF that there is not.
pub fn refuse_for_lack_of_cdf() -> Value {
    let message: &str = "its distribution has no CDF, which censoring, truncation and quantiles \
        need; choose a family of single numbers that has one, or give yours a `log_tails`";
    make(|_| new_error(ErrorKind::InvalidValue, message).fail())
}
