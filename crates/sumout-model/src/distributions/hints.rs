//! What the engine knows of its own families, beyond their densities. It serves to find closed
//! forms and to refuse mistakes, so a user's distribution is right without it.

use crate::gaussian::GaussianParts;
use crate::recorded::ExponentialForm;
use crate::{Dim, Value};

/// The hints of one distribution. Forms are made only on demand, since they add nodes.
pub struct Hints {
    /// The name of its type.
    pub(crate) family: &'static str,
    /// Whether a guide draws a finite site of it, and does not enumerate it.
    pub(crate) is_sampled: bool,
    /// Whether a model integrates a site of it out.
    pub(crate) is_summed_out: bool,
    /// Whether its log density is at some values the probability of a set, as at a censored one.
    /// Nothing can then integrate over it, or change its variable.
    pub(crate) has_masses: bool,
    /// The event dimensions along which its numbers depend on one another, if not all.
    pub(crate) joint_dims: Option<Vec<Dim>>,
    /// If it is independent normals or log-normals: their means, their scales, and whether the
    /// latter.
    pub(crate) normal: Option<(Value, Value, bool)>,
    /// If it is a correlated or a truncated normal, its form for the numbers that are present.
    pub(crate) gaussian: Option<Box<dyn Fn(Option<Value>) -> GaussianParts>>,
    /// Its form, if it is of the gamma family.
    pub(crate) exponential: Option<Box<dyn Fn() -> ExponentialForm<Value>>>,
}

impl Hints {
    /// Those of a distribution of which only the type is known.
    pub(crate) fn of<D: ?Sized>(_: &D) -> Self {
        Self {
            family: std::any::type_name::<D>(),
            is_sampled: false,
            is_summed_out: false,
            has_masses: false,
            joint_dims: None,
            normal: None,
            gaussian: None,
            exponential: None,
        }
    }

    /// Those of a `family` that has this Gaussian `form`.
    pub(super) fn gaussian<D: Copy + 'static>(
        family: D,
        form: fn(&D, Option<Value>) -> GaussianParts,
    ) -> Self {
        let gaussian = move |present: Option<Value>| form(&family, present);
        Self { gaussian: Some(Box::new(gaussian)), ..Self::of(&family) }
    }

    /// Those of a `family` that has this exponential `form`.
    pub(super) fn exponential<D: Copy + 'static>(
        family: D,
        form: fn(&D) -> ExponentialForm<Value>,
    ) -> Self {
        Self { exponential: Some(Box::new(move || form(&family))), ..Self::of(&family) }
    }

    /// Those of the `event` dimensions along which its numbers depend on one another.
    pub(crate) fn joint_dims(&self, event: Vec<Dim>) -> Vec<Dim> {
        self.joint_dims.clone().unwrap_or(event)
    }
}
