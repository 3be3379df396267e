//! The tails and the quantiles of the standard normal, Cauchy and Student's t, and of their
//! absolute values.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, PI, TAU};

use super::incomplete_beta::incomplete_beta;
use super::tails::LogTails;
use crate::Value;
use crate::distributions::probability::Probability;
use crate::distributions::sampling::ENDLESS;
use crate::value::polynomial;

/// ln(1 - Φ(z)), for z ≥ 0.
fn ln_normal_tail(z: Value) -> Value {
    z.scaled_normal_tail().ln() - 0.5 * z.square()
}

/// The distance d beyond `start` at which the normal tail has fallen by the factor exp(`fall`).
///
/// Newton's method; only its last step carries gradients, which are then the implicit ones.
pub fn tail_distance(start: Value, fall: Value) -> Value {
    let hazard = |z: Value| 1.0 / (TAU.sqrt() * z.scaled_normal_tail());
    let guess: Value = -2.0 * fall / (hazard(start) + (hazard(start).square() - 2.0 * fall).sqrt());
    let mut distance = guess;
    for _ in 0..4 {
        distance = distance.detach();
        let fallen =
            (hazard(start) / hazard(start + distance)).ln() - distance * (start + 0.5 * distance);
        distance += (fallen - fall) / hazard(start + distance).detach();
    }
    distance
}

pub fn normal_tails(z: Value) -> LogTails {
    LogTails::symmetric(z, ln_normal_tail)
}

pub fn normal_quantile(tails: LogTails) -> Value {
    tails.symmetric_quantile(|beyond| tail_distance(0.0.into(), beyond + LN_2))
}

pub fn half_normal_tails(z: Value) -> LogTails {
    // Near 0, the series of the error function keeps the relative precision of the lower tail.
    let coefficient = |n: i32| {
        let factorial: f64 = (1..=n).map(f64::from).product();
        FRAC_2_PI.sqrt() * (-0.5f64).powi(n) / (factorial * f64::from(2 * n + 1))
    };
    let below: Value = z.ln() + polynomial(z.square(), (0..11).map(coefficient)).ln();
    let is_small: Value = z.lt(0.5);
    LogTails::from_above(is_small.select(below, ln_normal_tail(z) + LN_2)).mirrored_if(is_small)
}

pub fn half_normal_quantile(tails: LogTails) -> Value {
    // Likewise the series of its inverse.
    let scaled: Value = FRAC_PI_2.sqrt() * tails.below.exp();
    let series: [f64; 4] = [1.0, 1.0 / 6.0, 7.0 / 120.0, 127.0 / 5040.0];
    let near_zero: Value = scaled * polynomial(scaled.square(), series.into_iter());
    scaled.lt(0.025).select(near_zero, tail_distance(0.0.into(), tails.above))
}

/// The arc tangent of the smaller of `z` and its reciprocal, for z ≥ 0.
fn smaller_angle(z: Value) -> Value {
    let mut tangent: Value = z.gt(1.0).select(1.0 / z, z);
    // Halving the angle twice leaves a tangent below 0.2, where the series is quick.
    for _ in 0..2 {
        tangent = tangent / (1.0 + (1.0 + tangent.square()).sqrt());
    }
    let coefficient = |n: i32| 4.0 * (-1.0f64).powi(n) / f64::from(2 * n + 1);
    tangent * polynomial(tangent.square(), (0..11).map(coefficient))
}

pub fn cauchy_tails(z: Value) -> LogTails {
    LogTails::symmetric(z, |distance| {
        let share: Value = smaller_angle(distance) / PI;
        distance.gt(1.0).select(share, 0.5 - share).ln()
    })
}

pub fn cauchy_quantile(tails: LogTails) -> Value {
    tails.symmetric_quantile(|beyond| {
        let angle: Value = PI * beyond.exp();
        (FRAC_PI_2 - angle).sin() / angle.sin()
    })
}

pub fn half_cauchy_tails(z: Value) -> LogTails {
    LogTails::of_probability(FRAC_2_PI * smaller_angle(z)).mirrored_if(z.gt(1.0))
}

pub fn half_cauchy_quantile(tails: LogTails) -> Value {
    let angle: Value = FRAC_PI_2 * tails.smaller().exp();
    tails.is_lower().select(angle.sin() / angle.cos(), angle.cos() / angle.sin())
}

pub fn half_student_tails(df: Value, z: Value) -> LogTails {
    let df: Value = df.minimum(ENDLESS);
    let root: Value = z / df.sqrt();
    let shares: [Probability; 2] = Probability::both_of_odds(root.square(), 2.0 * root.ln());
    incomplete_beta(0.5.into(), 0.5 * df, shares)
}

pub fn student_tails(df: Value, z: Value) -> LogTails {
    LogTails::symmetric(z, |distance| {
        // At 0 the beta function's slope is 0 × ∞, so the tangent line stands in for it there.
        let half_df: Value = 0.5 * df.minimum(ENDLESS);
        let ln_peak: Value = half_df.ln_gamma_rise(0.5.into()) - 0.5 * (TAU * half_df).ln();
        let at_zero: Value = -2.0 * ln_peak.exp() * distance;
        distance.lt(1e-15).select(at_zero, half_student_tails(df, distance).above) - LN_2
    })
}
