//! What an optimiser's rule is, for users who write their own.

use sumout_model::{Dim, Value};

/// How a parameter moves at each step, for a [`CustomOptimizer`](crate::CustomOptimizer).
///
/// Like a model, the rule is traced when the fit is built, and becomes a part of the step. It may
/// use arithmetic, `select` and reductions.
///
/// ```
/// use sumout::prelude::*;
/// use sumout::{CustomOptimizer, UpdateRule, UpdateStep};
///
/// struct RmsProp {
///     memory: f64,
/// }
///
/// impl UpdateRule for RmsProp {
///     fn name(&self) -> &str {
///         "RMSprop"
///     }
///
///     fn state_count(&self) -> usize {
///         1
///     }
///
///     fn update(&self, step: &UpdateStep, state: &mut [Value]) -> Value {
///         state[0] = self.memory * state[0] + (1.0 - self.memory) * step.gradient.square();
///         step.parameter - step.rate * step.gradient / (state[0].sqrt() + 1e-8)
///     }
/// }
///
/// // The loss is x² / 2, so the gradient is x.
/// let model = |m: &Trace| m.factor("bowl", -0.5 * m.param("x", (), 4.0).square());
/// let optimizer = CustomOptimizer::new(RmsProp { memory: 0.75 }, 0.5);
/// let mut fit = Svi::new(model, ()).optimizer(optimizer).build(&Data::new())?;
/// fit.step()?; // by half of 4 / √(4² / 4)
/// assert!((fit.value("x")?[0] - 3.0).abs() < 1e-5);
/// # Ok::<(), sumout::Error>(())
/// ```
pub trait UpdateRule: Send + Sync + 'static {
    /// What checkpoints call it. One is resumed only under a rule of the same name.
    fn name(&self) -> &str;

    /// How many numbers it remembers for each element of a parameter, at most 64.
    fn state_count(&self) -> usize;

    /// Returns the parameter's next value, and replaces `state` by what the next step is to see.
    /// The state starts at 0.
    fn update(&self, step: &UpdateStep, state: &mut [Value]) -> Value;
}

/// What an [`UpdateRule`] is given of one parameter, on its unconstrained scale.
///
/// ```
/// use sumout::{UpdateStep, Value};
///
/// /// A step whose length is the rate, however large the gradient is.
/// fn normalised(step: &UpdateStep) -> Value {
///     let norm = step.gradient.square().sum(&step.dims[..]).sqrt();
///     step.parameter - step.rate * step.gradient / norm.maximum(1e-12)
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpdateStep {
    /// Its value before the step.
    pub parameter: Value,
    /// The gradient of the loss, after `clip_norm` and with any weight decay. It is finite.
    pub gradient: Value,
    /// The learning rate, after any decay and schedule.
    pub rate: Value,
    /// The number of this step, from 1 whenever the state starts at 0. In f32 it stops at 2²⁴.
    pub count: Value,
    /// The parameter's dimensions, for norms. If only a minibatch's rows move, each row is a
    /// parameter to itself, with its own `count`, and these are the dimensions of one row.
    pub dims: Vec<Dim>,
}
