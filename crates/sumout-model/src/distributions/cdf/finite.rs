//! The CDF and the sampler of any distribution on finitely many values, from its density alone.

use super::tails::LogTails;
use crate::distributions::Noise;
use crate::distributions::sampling::unused_dim;
use crate::{Constraint, Dim, Size, Value};

/// The values of a support, along a dimension of their own.
struct Listed {
    dim: Dim,
    values: Value,
}

impl Listed {
    fn of(support: Constraint) -> Option<Self> {
        let (first, size): (f64, Size) = match support {
            Constraint::Binary => (0.0, 2.into()),
            Constraint::Category(dim) => (0.0, dim.into()),
            _ => support.listed_integers().map(|(first, count)| (first, count.into()))?,
        };
        let dim: Dim = unused_dim("values", size);
        // A density is given what a latent site would give it: a category is an index.
        let values: Value = match support {
            Constraint::Binary => dim.positions().eq(1.0),
            Constraint::Category(_) => dim.positions(),
            _ => dim.positions() + first,
        };
        Some(Self { dim, values })
    }
}

/// The tails at `x`, if `support` is finite.
pub fn finite_tails(
    support: Constraint,
    log_density: impl FnOnce(Value) -> Value,
    x: Value,
) -> Option<LogTails> {
    let Listed { dim, values } = Listed::of(support)?;
    let log_density: Value = log_density(values);
    let total = |counts: Value| counts.select(log_density, f64::NEG_INFINITY).log_sum_exp(dim);
    Some(LogTails { below: total(values.le(x)), above: total(values.gt(x)) }.by_smaller())
}

/// A draw, if `support` is finite: the value with the largest log density plus Gumbel noise.
pub fn draw_finite(
    support: Constraint,
    log_density: impl FnOnce(Value) -> Value,
    noise: &Noise,
) -> Option<Value> {
    let Listed { dim, values } = Listed::of(support)?;
    let exponential: Value = -noise.and(dim).uniform().ln();
    let choice: Value = (log_density(values) - exponential.ln()).argmax(dim);
    Some((values + 0.0).at_dim(dim, choice))
}
