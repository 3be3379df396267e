//! Turns the failure of a device or of an external function into an error.

use sumout_ir::external::{Cause, Failure};
use sumout_ir::{DimId, Graph, Op};
use sumout_model::{ErrorKind, Result, new_error};

use super::state::Runtime;

fn describe(failure: &Failure) -> String {
    let function: &str = if failure.is_backward { "its gradient" } else { "it" };
    match &failure.cause {
        Cause::Refusal(cause) => format!(
            "{function} failed: {cause}; keep its inputs where it works, or make them NaN where \
             its result is not used"
        ),
        Cause::Mistake(message) => message.clone(),
        Cause::Panic(message) => {
            format!("{function} panicked: {message}; mend that, or return an error in its place")
        }
        Cause::Unset(input) => format!(
            "the gradient in its input {input} is needed, but `backward` has not set all of it; \
             assign each number, since none starts at 0, or `detach` that input"
        ),
    }
}

impl Runtime {
    /// Refuses to go on with results from a device or another rank that has failed.
    pub fn check_device(&self) -> Result<()> {
        self.ranks.check()?;
        let Some(cause) = self.machine.fault() else { return Ok(()) };
        Err(self.resources.device.error(format!(
            "the device has failed, and its state is lost; resume from a checkpoint, on this \
             device or another. It reports: {cause}"
        )))
    }

    /// Reports a failure of the device, or of an external function in the program since the last
    /// look.
    pub fn check_calls(&mut self) -> Result<()> {
        let failure: Option<Failure> = self.machine.take_failure();
        self.report(failure, &self.record.graph)
    }

    /// Like [`Runtime::check_calls`], but a gradient that a function does not know may stay NaN.
    pub fn check_calls_for_values(&mut self) -> Result<()> {
        let failure: Option<Failure> = self.machine.take_failure();
        self.report(failure.filter(|own| !matches!(own.cause, Cause::Unset(_))), &self.record.graph)
    }

    /// Whether a function has refused its arguments, for a caller that will try others. Any other
    /// failure is an error.
    pub fn was_refused(&mut self) -> Result<bool> {
        let was_refused: bool = self.machine.forgive_refusal();
        self.check_calls()?;
        Ok(was_refused)
    }

    /// The error for a device that has failed, or else for a `failure` in `graph`.
    pub(super) fn report(&self, failure: Option<Failure>, graph: &Graph) -> Result<()> {
        self.check_device()?;
        let Some(failure) = failure else { return Ok(()) };
        let row = failure.row.iter().map(|&(dim, at)| self.as_in_the_data(dim, at));
        let row: Vec<(String, usize)> =
            row.map(|(dim, at)| (graph.dim_name(dim).into(), at)).collect();
        let mut error = new_error(ErrorKind::External, describe(&failure)).row(row);
        error = error.site(failure.origin.site.as_deref().unwrap_or_default());
        if let Some(line) = failure.origin.location {
            error = error.at(line);
        }
        error.fail()
    }

    /// Of a minibatch, the user knows the row in the data, not the place in the batch.
    fn as_in_the_data(&self, dim: DimId, at: usize) -> (DimId, usize) {
        let Some(source) = self.record.subsamples.get(&dim) else { return (dim, at) };
        match self.record.graph[source.indices].op {
            Op::Input(indices) if self.held.contains(&indices) => {
                (source.full, self.read(indices)[at] as usize)
            }
            _ => (dim, at),
        }
    }
}
