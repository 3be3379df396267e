//! What an executor keeps of a call that went wrong.

use crate::external::Cause;
use crate::{DimId, Origin};

/// A call that went wrong. All that it has not computed is NaN.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The function's name and line.
    pub origin: Origin,
    /// The element of the batch, as far as that is known.
    pub row: Vec<(DimId, usize)>,
    /// Whether it was asked for gradients.
    pub is_backward: bool,
    /// What happened.
    pub cause: Cause,
}

impl Failure {
    /// Whether no function is called until somebody has taken it.
    pub(super) fn stops_calls(&self) -> bool {
        !matches!(self.cause, Cause::Unset(_))
    }

    /// Puts `later` in `kept`, unless that has a failure that is as bad.
    pub fn keep_first(kept: &mut Option<Self>, later: Option<Self>) {
        if later.as_ref().map(Self::stops_calls) > kept.as_ref().map(Self::stops_calls) {
            *kept = later;
        }
    }
}
