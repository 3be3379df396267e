//! Latents on the circle. An unconstrained number stands for its angle, so each angle is reached by
//! many numbers, a whole turn apart, and a density must be shared among them.

use std::f64::consts::{PI, TAU};

use crate::Value;

/// How many turns a sampler may roam over.
const TURNS: f64 = 8.0;

/// The angle from -π to π that `raw` stands for.
pub(crate) fn wrapped(raw: Value) -> Value {
    let angle = raw - TAU * (raw / TAU + 0.5).floor();
    // Rounding may carry it past a bound, where a plain clamp would lose the gradient.
    angle.clamp(-PI, PI).detach().with_slope(raw, 1.0.into())
}

/// The logarithm of the share of an angle's density that a sampler finds at `raw`.
///
/// The share is a window, the difference of two sigmoids. Over all the numbers of one angle it adds
/// up to exactly 1, so the angle keeps its density. It is flat near 0, so a chain that never makes
/// a whole turn is not biased.
pub(crate) fn log_share_in_window(raw: Value) -> Value {
    let edge = TURNS * PI;
    -(raw - edge).softplus() - (-raw - edge).softplus() - TURNS.ln()
}

/// The logarithm of the share of a wrapped normal's density that comes from the number `offset`
/// away from the normal's mean.
pub(crate) fn log_share_in_normal(offset: Value, scale: Value) -> Value {
    let exponent = |offset: Value| -0.5 * (offset / scale).square();
    let nearest = wrapped(offset);

    // A narrow normal is summed over the turns, and a wide one by its Fourier series. Either way
    // the first term left out is below 1e-12 of the sum.
    let mut other_turns = Value::from(0.0);
    for turns in [-2.0, -1.0, 1.0, 2.0] {
        other_turns += (exponent(nearest + turns * TAU) - exponent(nearest)).exp();
    }
    let narrow = (exponent(offset) - exponent(nearest)) - other_turns.ln_1p();
    let mut waves = Value::from(0.0);
    for frequency in [1.0, 2.0, 3.0] {
        waves += 2.0 * (-0.5 * (frequency * scale).square()).exp() * (frequency * nearest).cos();
    }
    let wide = exponent(offset) - scale.ln() + 0.5 * TAU.ln() - waves.ln_1p();
    scale.lt(2.0).select(narrow, wide)
}
