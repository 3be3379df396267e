//! The log density at a position.

use std::fmt;
use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHasher;
use sumout_ir::random::Key;
use sumout_model::record::Record;
use sumout_model::{Data, ErrorKind, Result, new_error};
use sumout_objective::{DensityOutputs, DensityProgram};
use sumout_plan::{Activity, MemoryReport};
use sumout_runtime::{Resources, Runtime, ranks_of};

use super::coordinates::Block;
use crate::diagnose;
use crate::store::Keep;

/// A model's log density and its gradient as a function of unconstrained numbers: discrete sites
/// are summed out, each constraint's Jacobian is included, and a minibatch is its whole plate. The
/// model's `param`s stay at their starts.
///
/// ```
/// use sumout::Density;
/// use sumout::prelude::*;
///
/// let model = |m: &Trace| _ = m.sample("rate", Exponential::new(1.0));
/// let mut density = Density::new(model).build(&Data::new())?;
/// let mut gradient = [f64::NAN];
/// assert_eq!(density.evaluate(&[0.0], &mut gradient)?, -1.0); // at ln(rate) = 0
/// assert_eq!(gradient, [0.0]);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct LogDensity {
    pub(super) runtime: Runtime,
    pub(super) outputs: Arc<DensityOutputs>,
    /// One for each of the outputs' latents.
    pub(super) blocks: Vec<Block>,
    pub(super) keep: Keep,
    /// Room for the gradient and the density, as the ranks add them up.
    sums: Vec<f64>,
}

impl fmt::Debug for LogDensity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogDensity")
            .field("coordinates", &self.coordinates().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

/// Refuses a running statistic that has only its default, with which its layer would do nothing. A
/// Burn module brings its own.
fn check_statistics(record: &Record) -> Result<()> {
    let mut statistics = record.running.iter().map(|own| &record.parameters[own.parameter]);
    let Some(own) = statistics.find(|own| record.graph.as_constant(own.start).is_some()) else {
        return Ok(());
    };
    let message: &str = "only the steps of a fit keep this running statistic, and a sampler takes \
        none; use `LayerNorm`, or standardise by the data's own mean and spread";
    let name: &str = &record.graph.input(own.id).name;
    new_error(ErrorKind::InvalidValue, message).site(name).at(own.line).fail()
}

impl LogDensity {
    pub(crate) fn new(
        program: DensityProgram,
        keep: Keep,
        resources: Resources,
        data: &Data,
        seed: u64,
    ) -> Result<Self> {
        let DensityProgram { record, versions, outputs } = program;
        check_statistics(&record)?;
        let mut runtime = Runtime::new(record, versions, resources, data)?;
        diagnose::check_data(&mut runtime, &outputs.objective.joint)?;
        runtime.start(seed, &[])?;
        runtime.write(outputs.objective.kl_weight, &|_| 1.0);
        diagnose::review_density(&mut runtime, &outputs.objective)?;
        let mut blocks: Vec<Block> = Vec::new();
        for latent in &outputs.latents {
            let start = blocks.last().map_or(0, |block| block.span.end);
            blocks.push(Block::new(&mut runtime, latent, start)?);
        }
        runtime.load()?;
        Ok(Self { runtime, outputs, blocks, keep: keep.on_rank(&ranks_of(data)), sums: Vec::new() })
    }

    /// How many numbers a position has.
    pub fn dimension(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.span.end)
    }

    /// Each continuous latent with its part of a position. A simplex of K has K - 1 coordinates.
    pub fn coordinates(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        let names = self.outputs.latents.iter().map(|latent| &*latent.free.name);
        names.zip(self.blocks.iter().map(|block| block.span.clone()))
    }

    /// The relative size of its rounding errors.
    #[cfg(feature = "nuts")]
    pub(crate) fn rounding(&self) -> f64 {
        sumout_ir::rounding(self.runtime.precision())
    }

    /// Where the memory goes.
    pub fn memory(&self) -> MemoryReport {
        self.runtime.memory()
    }

    /// What it has asked of a GPU so far.
    pub fn activity(&self) -> Activity {
        self.runtime.activity()
    }

    /// The log density at `position`, whose gradient goes to `gradient`. It allocates nothing,
    /// but for the rare call that drops a checked shortcut or tries one again.
    ///
    /// Where the model is impossible, a distribution's parameter is invalid or an external
    /// operation returns an error, it is -∞ and the gradient means nothing. In f32, the terms of
    /// the plates are still added up in f64.
    pub fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64> {
        if self.runtime.ranks().is_alone() {
            return self.evaluate_own_rows(position, gradient);
        }
        gradient.fill(0.0);
        let share: Result<f64> = self.evaluate_own_rows(position, gradient);
        let total: Result<f64> = share.map(|own| self.sum_over_ranks(position, own, gradient));
        self.runtime.ranks().settle(total)
    }

    /// Adds up the `gradient` at `position`, and returns the total of each rank's `own` density.
    fn sum_over_ranks(&mut self, position: &[f64], own: f64, gradient: &mut [f64]) -> f64 {
        let mut hasher = FxHasher::default();
        position.iter().for_each(|coordinate| hasher.write_u64(coordinate.to_bits()));
        self.sums.clear();
        self.sums.extend(gradient.iter().chain([&own]));
        self.runtime.ranks().sum_if_alike(
            "evaluating a density",
            hasher.finish() as u32,
            &mut self.sums,
        );
        gradient.copy_from_slice(&self.sums[..gradient.len()]);
        // Infinities of both signs have made a NaN.
        self.sums[gradient.len()].max(f64::NEG_INFINITY)
    }

    fn evaluate_own_rows(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.check_length("gradient", gradient.len())?;
        let was_refused: bool = self.run(position)?;
        let program = self.runtime.load()?;
        for (at, (latent, block)) in self.outputs.latents.iter().zip(&self.blocks).enumerate() {
            let order = &program.graph().input(latent.input).order;
            program.visit(DensityOutputs::FIRST_GRADIENT + at, order, |number, slope| {
                if let Some(coordinate) = block.coordinate(number) {
                    gradient[coordinate] = slope;
                }
            });
        }
        let addends = self.outputs.addends.iter().zip(self.outputs.first_addend()..);
        let mut total: f64 = 0.0;
        for (addend, output) in addends {
            let times: usize = program.sizes().count(&addend.repeats);
            if times > 0 {
                total += addend.sign * times as f64 * program.total(output, &addend.dims);
            }
        }
        let is_invalid =
            was_refused || total.is_nan() || program.scalar(DensityOutputs::BREACHES) != 0.0;
        Ok(if is_invalid { f64::NEG_INFINITY } else { total })
    }

    /// Computes the density and its gradient, and leaves them in the program's outputs. Returns
    /// whether an external function has refused the position.
    pub(super) fn run(&mut self, position: &[f64]) -> Result<bool> {
        self.write(position)?;
        let phase = DensityOutputs::DENSITY_PHASE;
        let wanted: usize = self.outputs.first_kept();
        self.runtime.run_checked(phase, Key::default(), DensityOutputs::MISSPECULATIONS, wanted)?;
        self.runtime.count_steps(1);
        self.runtime.was_refused()
    }

    pub(super) fn write(&mut self, position: &[f64]) -> Result<()> {
        self.check_length("position", position.len())?;
        for (latent, block) in self.outputs.latents.iter().zip(&self.blocks) {
            let element = |number: usize| block.coordinate(number).map_or(0.0, |at| position[at]);
            self.runtime.write(latent.input, &element);
        }
        Ok(())
    }

    fn check_length(&self, what: &str, len: usize) -> Result<()> {
        let dimension = self.dimension();
        if len == dimension {
            return Ok(());
        }
        let message = format!(
            "the {what} has {len} numbers, but the density's `dimension` is {dimension}; resize it"
        );
        new_error(ErrorKind::InvalidInput, message).fail()
    }
}
