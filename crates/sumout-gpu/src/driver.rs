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

    /// The bytes that it has handed out, and those that it holds.
    fn pool(&self) -> Outcome<[usize; 2]>;

    fn allocate(&mut self, allocation: usize, bytes: usize) -> Result<(), LoadError>;

    /// Waits for all work so far, and gives an allocation back to the system.
    fn free(&mut self, allocation: usize) -> Outcome;

    fn compile(&mut self, programs: Vec<Program>) -> Outcome<Vec<Self::Kernel>>;

    /// Announces the launches of a phase, for a driver that looks out for repetition.
    fn begin_phase(&mut self, _plan: PlanId, _phase: usize) -> Outcome {
        Ok(())
    }

    /// Queues a kernel. The caller has checked that sizes are within capacity, and drops the kernel
    /// only after a call of [`Driver::free`].
    fn launch(
        &mut self,
        kernel: &Self::Kernel,
        bindings: &[Span],
        groups: usize,
        arguments: Arguments,
    ) -> Outcome;

    /// Writes `span`, if need be through a buffer of `staging_len` cells. Returns the bytes sent.
    fn upload(&mut self, span: Span, bytes: &[u8], staging_len: usize) -> Outcome<usize>;

    /// Waits for all work so far, and reads `span`.
    fn download(&mut self, span: Span) -> Outcome<Vec<u8>>;
}

/// The workgroups of a launch along two axes, since one axis is short.
pub fn grid(groups: usize) -> [u32; 2] {
    const LONGEST: usize = 1 << 15;
    [groups.min(LONGEST) as u32, groups.div_ceil(LONGEST) as u32]
}
