//! What a watcher sees of a step.

use std::cell::Cell;
use std::fmt;

use sumout_ir::InputId;
use sumout_objective::StepOutputs;

use super::outputs::Outputs;

/// What [`Fit::run_with`](crate::Fit::run_with) shows after each step. On a GPU, only asking for a
/// loss or a norm waits for the device, so a watcher that asks for neither may be told of steps
/// after one that failed.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| m.factor("bowl", -m.param("x", (), 4.0).square());
/// let mut fit = Svi::new(model, ()).optimizer(Sgd::new(0.25)).build(&Data::new())?;
/// fit.run_with(100, |progress| match progress.loss() < 2.0 {
///     true => ControlFlow::Break(()),
///     false => ControlFlow::Continue(()),
/// })?;
/// assert_eq!(fit.steps(), 3); // the losses were 16, 4 and 1
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Progress<'a> {
    outputs: Outputs<'a>,
    parameters: &'a [InputId],
    step: u64,
    was_read: Cell<bool>,
}

impl fmt::Debug for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").field("step", &self.step).finish_non_exhaustive()
    }
}

impl<'a> Progress<'a> {
    pub(super) fn new(outputs: Outputs<'a>, parameters: &'a [InputId], step: u64) -> Self {
        Self { outputs, parameters, step, was_read: Cell::new(false) }
    }

    /// Whether the watcher has asked for a number, and so waited for the device.
    pub(super) fn was_read(&self) -> bool {
        self.was_read.get()
    }

    fn read(&self, output: usize) -> f64 {
        self.was_read.set(true);
        self.outputs.scalar(output)
    }

    /// How many steps the fit has taken, this one included.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The loss before this step's update.
    pub fn loss(&self) -> f64 {
        self.read(StepOutputs::LOSS)
    }

    /// Each parameter's name, and the Euclidean norm of its gradient on the unconstrained scale.
    pub fn gradient_norms(&self) -> impl Iterator<Item = (&str, f64)> {
        self.parameters.iter().enumerate().map(|(at, &parameter)| {
            let name = &*self.outputs.program.graph().input(parameter).name;
            (name, self.read(StepOutputs::norm(at)).sqrt())
        })
    }
}
