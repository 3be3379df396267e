//! The densities of counts, in forms that keep their precision at counts and concentrations of a
//! million (Loader, "Fast and accurate computation of binomial probabilities", 2000).
//!
//! Each is made of terms n (ln q - q + 1), where q is the ratio of an expected n to n, and of the
//! rests of Stirling's formula. Such a term is flat at q = 1, so the rounding of q does not show.
//! Slopes are given outright, since those of the terms would cancel. The slope in a count itself is
//! that of the textbook formula.

use super::probability::Probability;
use crate::Value;

/// Below this ratio, an expected count may have underflowed, and only its logarithm is trusted.
const TINY: f64 = 1e-6;
/// In this unit, the ratio of any rate that f32 holds to a count of up to 10¹² does not underflow.
const TINY_UNIT: f64 = 1.0 / (1u64 << 40) as f64;

/// A ratio, with a logarithm that holds even where it underflows. Either way to make it takes one
/// logarithm.
struct Ratio {
    value: Value,
    ln: Value,
    is_tiny: Value,
}

impl Ratio {
    fn of_known_logarithm(rate: Probability, base: Value) -> Self {
        let value = rate.value / base;
        let is_tiny = value.lt(TINY);
        let ln = is_tiny.select(base, value).ln();
        Self { value, ln: is_tiny.select(rate.ln - ln, ln), is_tiny }
    }

    fn of_number(rate: Value, base: Value) -> Self {
        let is_tiny = rate.lt(base * TINY);
        let unit = is_tiny.select(TINY_UNIT, 1.0);
        let in_units = rate / (base * unit);
        let ln = in_units.ln() + is_tiny.select(TINY_UNIT.ln(), 0.0);
        Self { value: in_units * unit, ln, is_tiny }
    }
}

/// ln q - q + 1.
fn bend(ratio: Value, ln_ratio: Value) -> Value {
    ln_ratio - (ratio - 1.0)
}

/// A ratio that is also known as 1 + `excess`. That form is the better one unless it cancels.
fn refined(ratio: Value, excess: Value) -> Value {
    excess.gt(-0.5).select(1.0 + excess, ratio)
}

/// The log of a Poisson's probability of `count` at the mean `exposure` × `rate`, over that at the
/// mean `count`. `surplus` is the count less the mean. Only the rate has a gradient.
fn log_likelihood_ratio(count: Value, exposure: Value, rate: Probability, surplus: Value) -> Value {
    let mean = exposure.detach() * rate.value;
    let best_rate = count.maximum(1.0) / exposure;
    let Ratio { value: ratio, ln: ln_ratio, is_tiny } = if rate.ln.is_plain_log_of(rate.value) {
        Ratio::of_number(rate.value, best_rate)
    } else {
        Ratio::of_known_logarithm(rate, best_rate)
    };
    let value = count.eq(0.0).select(-mean, count * bend(ratio, ln_ratio)).detach();
    let with_ln = value.with_slope(rate.ln, is_tiny.select(count, surplus));
    with_ln.with_slope(mean, is_tiny.select(-1.0, 0.0))
}

fn ln_factorial(count: Value) -> Value {
    (count + 1.0).ln_gamma()
}

pub(super) fn poisson(count: Value, rate: Value) -> Value {
    outcome(count, 1.0.into(), Probability { value: rate, ln: rate.ln() })
}

/// One outcome's share of a multinomial log probability; the shares less [`all_trials`] make the
/// whole.
pub(super) fn outcome(count: Value, total: Value, probability: Probability) -> Value {
    let textbook = count.mul_or_zero(probability.ln.detach()) - ln_factorial(count);
    let count = count.detach();
    let surplus = count - total * probability.value;
    let fit = log_likelihood_ratio(count, total, probability, surplus);
    fit + textbook.tangent() - count.ln_factorial_rest()
}

pub(super) fn all_trials(total: Value) -> Value {
    -(total.detach().ln_factorial_rest() + ln_factorial(total).tangent())
}

/// ln Γ(`concentration` + `count`) - ln Γ(`concentration`) - ln `count`!, without the leading terms
/// of each, but with their slope in the count.
fn rests(count: Value, concentration: Value) -> Value {
    let textbook = (concentration.detach() + count).ln_gamma() - ln_factorial(count);
    let count = count.detach();
    let rise = (concentration + count).ln_gamma_rest() - concentration.ln_gamma_rest();
    rise + textbook.tangent() - count.ln_factorial_rest()
}

/// Like [`outcome`], under a Dirichlet prior whose concentrations add up to `sum`; see
/// [`all_prior_trials`]. The ratios are those of the posterior mean to the data and to the prior.
pub(super) fn prior_outcome(count: Value, total: Value, concentration: Value, sum: Value) -> Value {
    let scale = 1.0 / (sum + total);
    let mean = (concentration + count) * scale;
    let to_data = total * mean / count;
    let of_data = count.eq(0.0).select(-(total * mean), count * bend(to_data, to_data.ln()));

    let odds = sum / concentration;
    let excess = (count * odds - total) * scale;
    let to_prior = refined(mean * odds, excess);
    let of_prior = bend(to_prior, to_prior.ln());
    let fit = (concentration * of_prior + of_data).detach();
    // The slopes in the sum add up to 0 over the outcomes, but for the rounding of that sum, whose
    // effect on the excess they undo.
    let beyond_share = concentration - (concentration / sum).detach() * sum;
    let fit = fit.with_slope(concentration, of_prior).with_slope(beyond_share, excess);
    fit + rests(count, concentration)
}

pub(super) fn all_prior_trials(total: Value, sum: Value) -> Value {
    rests(total, sum)
}

/// The negative binomial's log density. Its ratios are those of the posterior mean of a Poisson
/// rate to the count and to the prior mean.
pub(super) fn gamma_poisson(count: Value, mean: Value, concentration: Value) -> Value {
    let scale = 1.0 / (concentration + mean);
    let excess = (count - mean) * scale;
    let to_prior = refined((concentration + count) * scale, excess);
    let of_prior = concentration * bend(to_prior, to_prior.ln()).detach();

    let rate = Probability { value: mean, ln: mean.ln() };
    let surplus = (count - mean) * (concentration * scale);
    let of_data = log_likelihood_ratio(count.detach(), to_prior, rate, surplus);
    let in_count = count.tangent().mul_or_zero((rate.ln + scale.ln()).detach());
    of_prior + of_data + in_count + rests(count, concentration)
}
