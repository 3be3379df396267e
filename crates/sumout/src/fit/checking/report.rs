//! What a check has found.

use std::fmt;

use sumout_model::{Warning, WarningKind, new_warning};

/// The verdict of [`Fit::check`](crate::Fit::check). It prints what is wrong and what to try, and then
/// what was measured.
///
/// ```
/// use sumout::prelude::*;
///
/// // Only the sum is observed, so given it a and b are strongly opposed.
/// fn model(m: &Trace) {
///     let a = m.sample("a", Normal::new(0.0, 1.0));
///     let b = m.sample("b", Normal::new(0.0, 1.0));
///     m.observe("y", Normal::new(a + b, 0.1), 0.0);
/// }
///
/// let check = Svi::new(model, AutoNormal::new()).fit(&Data::new())?.check()?;
/// assert!(!check.is_reliable());
/// println!("{check}");
/// let check = Svi::new(model, AutoMultivariateNormal::new()).fit(&Data::new())?.check()?;
/// assert!(check.is_reliable());
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Check {
    pub(super) warnings: Vec<Warning>,
    /// What was measured, and what was not.
    pub(super) notes: Vec<String>,
    pub(super) pareto_k: Option<f64>,
    /// Whether the weights are nearly equal, as far as the guide reaches.
    pub(super) has_even_weights: bool,
}

impl Check {
    /// Whether it has found nothing wrong, with means enough to find it.
    pub fn is_reliable(&self) -> bool {
        self.warnings.is_empty()
    }

    /// The reasons why the fit is not reliable, the gravest first.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The shape of the tail of the importance ratios, if the guide has any. Below 0.7 is good.
    pub fn pareto_k(&self) -> Option<f64> {
        self.pareto_k
    }

    /// Whether all seems well, though the guide differs from the posterior enough to hide a tail.
    pub(super) fn may_miss_tails(&self) -> bool {
        self.is_reliable() && !self.has_even_weights
    }

    pub(super) fn warn(&mut self, kind: WarningKind, site: &str, message: impl Into<String>) {
        self.warnings.push(new_warning(kind, site, message));
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The fit is {}reliable.", if self.is_reliable() { "" } else { "not " })?;
        for warning in &self.warnings {
            write!(f, "\n- {warning}")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
