//! How a fit that converges by itself has ended.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Converged,
    /// It has done all the work that it may, and still moves.
    Unsettled,
    /// The loss falls without end, or has a corner at its lowest point.
    NoMode,
    /// The user has stopped it.
    Stopped,
}

impl Outcome {
    pub fn converged_if(has_converged: bool) -> Self {
        if has_converged { Self::Converged } else { Self::Unsettled }
    }

    /// What is wrong with it, and what to do.
    pub fn doubt(self) -> Option<&'static str> {
        match self {
            Self::Converged => None,
            Self::Unsettled => Some(
                "it was still moving when `fit` had done all the work that it may; ask `check` \
                 what is wrong, or go on with `run`",
            ),
            Self::NoMode => Some(
                "the loss has no smooth minimum, as when a scale shrinks to 0; use a normal guide \
                 in place of a point, or a prior that keeps scales from 0",
            ),
            Self::Stopped => {
                Some("it was stopped before it converged; fit again, or go on with `run`")
            }
        }
    }
}
