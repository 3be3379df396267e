//! What the executor asks of wgpu or of CUDA.

use sumout_plan::{LoadError, PlanId};
use sumout_ssa::{Argument, Program};

use crate::emit::Span;

/// The error is the cause, in the driver's words.
pub type Outcome<T = ()> = Result<T, String>;

/// The value of each of a launch's arguments.
pub type Arguments<'a> = &'a dyn Fn(Argument) -> f64;

/// One executor's stream of work and its allocations, which the executor numbers.
pub trait Driver: Send + 'static {
    /// A program that is ready to launch.
    type Kernel: Send;

    fn most_bindings(&self) -> usize;

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError>;

    /// Waits for all work so far, and gives an allocation back to the system.
    fn free(&mut self, allocation: usize) -> Outcome;

    fn compile(&mut self, programs: Vec<Program>) -> Outcome<Vec<Self::Kernel>>;

    /// Announces the launches of a phase, for a driver that looks out for repetition.
    fn begin_phase(&mut self, _plan: PlanId, _phase: usize) -> Outcome {
        Ok(())
    }

    /// Queues a kernel, with the allocation of each of its bindings. The caller has checked that
    /// sizes are within capacity, and drops the kernel only after a call of [`Driver::free`].
    fn launch(
        &mut self,
        kernel: &Self::Kernel,
        bindings: &[usize],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome;

    /// Ends a batch of launches, for a system that limits the time of a batch.
    fn submit(&mut self) -> Outcome {
        Ok(())
    }

    /// Writes `span`, after all work so far.
    fn upload(&mut self, span: Span, bytes: &[u8]) -> Outcome;

    /// Waits for all work so far, and appends `spans` to `bytes`. They have at most
    /// [`MOST_READ_BYTES`] together.
    fn download(&mut self, spans: &[Span], bytes: &mut Vec<u8>) -> Outcome;
}

/// A read passes through memory that the system pins, and so takes no more than this at a time.
pub const MOST_READ_BYTES: usize = 512 << 10;
/// The most workgroups along one axis.
pub const LONGEST_AXIS: usize = 1 << 15;

/// The workgroups of a launch along two axes, since one axis is short.
pub fn grid(groups: usize) -> [u32; 2] {
    [groups.min(LONGEST_AXIS) as u32, groups.div_ceil(LONGEST_AXIS) as u32]
}
