//! What an executor does.

use std::ops::Range;

use sumout_ir::external::Failure;
use sumout_ir::random::Key;
use sumout_ir::{DimId, InputId, Role, Sizes, Ty};

use super::shuffle::Shuffle;
use crate::plan::{Layout, Plan, Target};

/// Why an executor cannot hold an input or a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoadError {
    /// An allocation failed.
    OutOfMemory {
        /// What was asked for.
        bytes: usize,
    },
    /// It is past a limit of the device. The text gives the cause and the fix.
    Unsupported(String),
}

/// What a fit has asked of a GPU since it was built; all 0 on other devices.
///
/// ```
/// use sumout::Activity;
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
///     m.observe("y", Normal::new(mean, 1.0), 2.5);
/// }
///
/// let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
/// let before = fit.activity();
/// fit.run(100)?;
/// let launches = fit.activity().launches - before.launches;
/// println!("{} launches a step", launches / 100);
///
/// // This fit runs on the CPU, the default device.
/// assert_eq!(fit.activity(), Activity::default());
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// The kernels that it has generated. Those that the process has already are not compiled
    /// again.
    pub kernels: u64,
    /// How often it has launched one.
    pub launches: u64,
    /// How often the host has waited for the device.
    pub waits: u64,
    /// What it has sent, besides launch arguments.
    pub bytes_to_device: u64,
    /// What it has read back.
    pub bytes_from_device: u64,
    /// What its buffers take on the device now.
    pub pool_in_use_bytes: usize,
    /// What the device holds for it now. That is the same, since freed memory goes back at once.
    pub pool_reserved_bytes: usize,
}

/// The time that one region has taken.
#[derive(Clone, Debug, Default)]
pub struct RegionTime {
    /// How often it ran.
    pub runs: u64,
    /// From start to end.
    pub seconds: f64,
    /// The seconds of each instruction, on all threads together.
    pub instructions: Vec<f64>,
    /// The seconds of all threads together.
    pub work: f64,
    /// Those that it would take with a thread for every part that it can be cut into.
    pub longest_path: f64,
}

/// Element `i` of a tensor, in the row-major order that comes with it.
pub type Source<'a> = &'a dyn Fn(usize) -> f64;

/// A plan's position among those that an executor has loaded.
pub type PlanId = usize;

/// Holds inputs and a stack of plans that share them.
pub trait Executor: Send {
    /// What to plan for.
    fn target(&self) -> Target;

    /// Makes room for an input, whose elements are then unspecified. No loaded plan may have it.
    fn reserve(
        &mut self,
        input: InputId,
        layout: &Layout,
        ty: Ty,
        role: Role,
    ) -> Result<(), LoadError>;

    /// Follows a series of calls of [`Executor::reserve`], for an executor that packs inputs
    /// together.
    fn settle(&mut self) -> Result<(), LoadError> {
        Ok(())
    }

    /// Gives up an input that no loaded plan has.
    fn release(&mut self, input: InputId);

    /// Sets an input from elements in row-major `order`. `source` may read a file, and so is
    /// quickest when it is asked for them in that order.
    fn write(&mut self, input: InputId, order: &[DimId], sizes: &Sizes, source: Source);

    /// Draws a minibatch where its inputs lie, if that is quicker than writing them. Returns
    /// whether it has.
    fn shuffle(&mut self, shuffle: &Shuffle) -> bool {
        let _ = shuffle;
        false
    }

    /// Visits an input's elements in row-major `order`.
    fn read_input(
        &self,
        input: InputId,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    );

    /// Loads a plan on top of the others.
    fn push(&mut self, plan: &Plan) -> Result<(), LoadError>;

    /// Drops the top plan and its memory.
    fn pop(&mut self);

    /// Runs one of [`Plan::phases`]; those before it must have run since the last write.
    fn run(&mut self, plan: PlanId, phase: usize, sizes: &Sizes, key: Key);

    /// Announces reads of these `outputs` before the next run, so that one wait can serve them all.
    fn fetch(&mut self, plan: PlanId, outputs: Range<usize>, sizes: &Sizes) {
        let _ = (plan, outputs, sizes);
    }

    /// Visits one of [`Plan::outputs`] in row-major `order`, which may add dimensions to it.
    fn read(
        &self,
        plan: PlanId,
        output: usize,
        order: &[DimId],
        sizes: &Sizes,
        visit: &mut dyn FnMut(f64),
    );

    /// What has gone wrong on the device, if anything. Results since then are NaN.
    fn fault(&self) -> Option<&str> {
        None
    }

    /// The first external function that has failed since the last call of this.
    fn take_failure(&mut self) -> Option<Failure>;

    /// The times of [`Plan::regions`] since the last call, if it can measure them. It goes on
    /// measuring if `keeps_timing`.
    fn take_times(&mut self, plan: PlanId, keeps_timing: bool) -> Option<Vec<RegionTime>> {
        let _ = (plan, keeps_timing);
        None
    }

    /// The machine code that it has generated for the loaded plans.
    fn code_bytes(&self) -> usize {
        0
    }

    /// Its traffic with a device.
    fn activity(&self) -> Activity {
        Activity::default()
    }

    /// The sum, in f64, of what [`Executor::read`] would visit.
    fn total(&self, plan: PlanId, output: usize, order: &[DimId], sizes: &Sizes) -> f64 {
        let mut total = 0.0;
        self.read(plan, output, order, sizes, &mut |element| total += element);
        total
    }
}
