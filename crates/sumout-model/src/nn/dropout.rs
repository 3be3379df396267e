//! Dropout.

use std::panic::Location;

use crate::distributions::Noise;
use crate::mode::is_training;
use crate::tracer::{attempt, on_behalf_of};
use crate::{ErrorKind, Value, new_error};

/// In a step, sets each number to 0 with some probability, and scales the others up so that the
/// mean stays. In a query it does nothing.
///
/// ```
/// use sumout::{nn::Dropout, prelude::*};
///
/// fn model(m: &Trace) {
///     let units = m.plate("units", 10_000);
///     let ones = Value::from(1.0).broadcast(units);
///     let kept = m.deterministic("kept", Dropout::new(0.2).apply(ones));
///     m.factor("dropped", -kept.eq(0.0).mean(units));
/// }
///
/// let mut fit = Svi::new(model, ()).build(&Data::new())?;
/// assert!((fit.loss()? - 0.2).abs() < 0.02);
/// assert!(fit.value("kept")?.iter().all(|&x| x == 1.0));
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Dropout {
    probability: f64,
}

impl Dropout {
    /// A layer that drops each number with this `probability`.
    pub fn new(probability: f64) -> Self {
        Self { probability }
    }

    /// Its output for `x`.
    #[track_caller]
    pub fn apply(&self, x: Value) -> Value {
        let probability: f64 = self.probability;
        if !(0.0..1.0).contains(&probability) {
            let message: String = format!(
                "the probability of dropout is {probability}; give one of at least 0 and below 1"
            );
            attempt::<()>(|_| new_error(ErrorKind::InvalidValue, message).fail());
        }
        if probability == 0.0 {
            return x;
        }
        on_behalf_of(None, Location::caller(), || {
            let is_kept: Value = Noise::over(&x.dims_without(&[])).uniform().ge(probability);
            // A product, so that a missing number stays missing.
            let thinned: Value = x * is_kept.select(1.0 / (1.0 - probability), 0.0);
            is_training().select(thinned, x)
        })
    }
}
