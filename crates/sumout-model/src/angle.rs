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
