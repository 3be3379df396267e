//! A value with its gradients.

use sumout_model::{Result, unknown_name};

use crate::array::Array;

/// A value and its gradients.
///
/// ```
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| m.factor("bowl", -m.param("x", (), 3.0).square());
/// let evaluation = Svi::new(model, ()).build(&Data::new())?.loss_and_gradients()?;
/// assert_eq!(evaluation.value()[0], 9.0);
/// assert_eq!(evaluation.gradient("x")?[0], 6.0);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    value: Array,
    gradients: Vec<(String, Array)>,
}

impl Evaluation {
    pub(crate) fn new(value: Array, gradients: Vec<(String, Array)>) -> Self {
        Self { value, gradients }
    }

    /// The value.
    pub fn value(&self) -> &Array {
        &self.value
    }

    /// The gradient of the sum of the value's elements in the input or parameter `name`.
    pub fn gradient(&self, name: &str) -> Result<&Array> {
        match self.gradients().find(|&(known, _)| known == name) {
            Some((_, gradient)) => Ok(gradient),
            None => unknown_name(name, "gradient", self.gradients().map(|(name, _)| name)).fail(),
        }
    }

    /// Every gradient, with its name.
    pub fn gradients(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.gradients.iter().map(|(name, gradient)| (name.as_str(), gradient))
    }
}
