//! Warnings: doubts about an answer, where an error would stop a program that may be right.

use std::fmt;

/// What a [`Warning`] is about, for a caller that treats some differently.
///
/// ```
/// use sumout::{WarningKind, prelude::*};
///
/// fn model(m: &Trace) {
///     let x = m.sample("x", Normal::new(0.0, 1.0));
///     m.factor("tilt", 3.0 * x);
/// }
///
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let mut posterior = fit.posterior();
/// posterior.prior_predictive("x")?;
/// assert_eq!(posterior.warnings()[0].kind(), WarningKind::Ignored);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarningKind {
    /// The precision is too coarse for the data.
    Precision,
    /// Something is matched by position, in an order that nobody has stated.
    AssumedOrder,
    /// A part of the model or of the data has no effect on an answer that it seems to bear on.
    Ignored,
    /// The model or the data can be read in two ways, and one was chosen.
    Ambiguous,
    /// A fit has ended before it converged, or R-hat shows that chains disagree.
    Convergence,
    /// A guide differs from the posterior, or cannot be shown not to.
    Approximation,
    /// Some of a sampler's trajectories diverged.
    Divergence,
    /// Chains are worth too few independent draws, or one never moves.
    EffectiveSize,
    /// The posterior has several modes, which the answer does not weigh by their mass.
    Modes,
}

/// A reason to doubt an answer. It prints as the site, the cause and what to do about it.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let x = m.sample("x", Normal::new(0.0, 1.0));
///     m.factor("tilt", 3.0 * x);
/// }
///
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let mut posterior = fit.posterior();
/// posterior.prior_predictive("x")?;
/// let warning = &posterior.warnings()[0];
/// assert_eq!(warning.site(), "tilt");
/// println!("{warning}");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    site: String,
    message: String,
}

/// A warning about `site`. The message gives the cause and then the fix, as an error's does.
pub fn new_warning(kind: WarningKind, site: &str, message: impl Into<String>) -> Warning {
    Warning { kind, site: site.into(), message: message.into() }
}

/// Adds `warning` to `all`, in the place of any of its kind about its site, so that a list stays
/// short however often its cause returns.
pub fn note_warning(all: &mut Vec<Warning>, warning: Warning) {
    match all.iter_mut().find(|known| known.kind == warning.kind && known.site == warning.site) {
        Some(known) => *known = warning,
        None => all.push(warning),
    }
}

impl Warning {
    /// What it is about.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The site, input or dimension that it is about.
    pub fn site(&self) -> &str {
        &self.site
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`: {}", self.site, self.message)
    }
}
