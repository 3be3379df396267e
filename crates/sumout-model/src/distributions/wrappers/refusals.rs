//! The distributions that a wrapper cannot take.

use crate::distributions::Hints;
use crate::guiding::fail;
use crate::{Dim, ErrorKind, new_error};

/// Refuses a distribution with these `hints` if it is censored, or has a mass among its densities.
/// It was to be `changed` so.
pub fn refuse_masses(hints: &Hints, changed: &str) {
    if hints.has_masses {
        let message: String = format!(
            "a distribution that is censored, or continuous and clamped or inflated, cannot be \
             {changed}; censor, clamp or inflate it once, after any other change but `over`. With \
             `interval_censored`, each row is censored on its own side"
        );
        fail(new_error(ErrorKind::InvalidValue, message));
    }
}

/// Refuses a distribution that has `event` dimensions. It was to be `changed` so.
pub fn refuse_vectors(event: &[Dim], changed: &str) {
    if !event.is_empty() {
        let message: String = format!(
            "only a distribution of a single number can be {changed}; do that before `over`"
        );
        fail(new_error(ErrorKind::InvalidValue, message));
    }
}
