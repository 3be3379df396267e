//! The parameters that a distribution declares, and what each must be.

use crate::{Constraint, Dim, Value};

/// One of a distribution's [`parameters`](super::Distribution::parameters).
///
/// ```
/// use sumout::distributions::Parameter;
/// use sumout::{Expression, prelude::*};
///
/// /// The uniform distribution from 0 to a bound.
/// struct UpTo(Value);
///
/// impl Distribution for UpTo {
///     fn support(&self) -> Constraint {
///         Constraint::interval(0.0, self.0)
///     }
///
///     fn log_density(&self, _: Value) -> Value {
///         -self.0.ln()
///     }
///
///     fn parameters(&self) -> Vec<Parameter> {
///         vec![Parameter::new("bound", self.0, Constraint::Positive)]
///     }
/// }
///
/// let log_prob = Expression::new(|m| UpTo(m.input("bound", ())).log_prob(0.5.into()));
/// assert!(log_prob.evaluate(&Data::new().with("bound", -1.0))?.value()[0].is_nan());
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) value: Value,
    pub(crate) constraint: Constraint,
    /// If breaking the constraint is only suspicious, what to say of it.
    pub(crate) warning: Option<&'static str>,
    /// Whether it is the diagonal of a factorisation that the model computes.
    pub(crate) has_pivots: bool,
}

impl Parameter {
    /// `value` must be in `constraint`; here [`Constraint::Real`] allows infinities.
    pub fn new(name: &'static str, value: Value, constraint: Constraint) -> Self {
        Self { name, value, constraint, warning: None, has_pivots: false }
    }

    /// The same, but a value outside the constraint only earns this warning.
    pub(crate) fn or_warn(self, warning: &'static str) -> Self {
        Self { warning: Some(warning), ..self }
    }

    pub(crate) fn is_valid(&self) -> Value {
        self.constraint.admits(self.value)
    }
}

/// `result`, but NaN where one of the `parameters` is invalid.
pub(crate) fn where_valid(parameters: &[Parameter], mut result: Value) -> Value {
    for parameter in parameters.iter().filter(|own| own.warning.is_none()) {
        let is_valid: Value = parameter.is_valid();
        let extra_dims: Vec<Dim> = is_valid.dims_without(&result.dims_without(&[]));
        result = is_valid.all(extra_dims).select(result, f64::NAN);
    }
    result
}
