//! `Svi::fit`: the choice of a precision, and room for what converging holds.

use std::ops::ControlFlow;

use sumout_ir::{Precision, Sizes};
use sumout_model::record::Family;
use sumout_model::{Data, Error, ErrorKind, Outline, Result, Trace, new_error};
use sumout_objective::{Estimators, Guide, Meaning, StepProgram, Traced, meanings};
use sumout_plan::text::amount;
use sumout_runtime::{Device, Resources, ranks_of};

use super::Svi;
use crate::fit::{COPIES_HELD, Fit, FitProgress, Prepared, Watcher};

/// Up to this many numbers besides the scales and couplings of guides, a fit may form Hessians, which
/// f32 would blur.
const FEW_NUMBERS: usize = 1000;
/// Beyond this many numbers of data, f32 is tried first all the same, for its memory.
const FEW_DATA: usize = 4_000_000;

/// A flow learns its tails from rare draws, whose gradients a step would cut short if they came alone.
const PARTICLES_OF_A_FLOW: usize = 16;

/// What decides how a fit is made.
struct Census {
    /// The elements of all its parameters.
    parameters: usize,
    is_small: bool,
}

impl Census {
    fn of(program: &StepProgram, prepared: &Prepared) -> Result<Self> {
        let record = &program.record;
        let sizes: Sizes = prepared.sizes(record)?;
        let whole = Sizes::new(&record.graph, |dim| sizes[record.graph.whole(dim)]);
        let count = |input| whole.count(&record.graph.input(input).order);
        let mut parameters: usize = 0;
        let mut numbers: usize = 0;
        for (parameter, meaning) in record.parameters.iter().zip(meanings(record)) {
            parameters =
                parameters.saturating_add(sizes.count(&record.graph.input(parameter.id).order));
            if !matches!(meaning, Meaning::LogScale | Meaning::Coupling) {
                numbers = numbers.saturating_add(count(parameter.id));
            }
        }
        let data: usize =
            record.inputs.iter().map(|own| count(own.id)).fold(0, usize::saturating_add);
        let is_large: bool = numbers > FEW_NUMBERS || data > FEW_DATA;
        Ok(Self { parameters, is_small: !prepared.ranks().any("planning a fit", is_large) })
    }
}

impl<M: Fn(&Trace), G: Guide> Svi<M, G> {
    /// Builds a fit and runs it to convergence. It needs no rate, count of steps or start, whatever
    /// the units of the data. If it cannot converge, the fit has a [warning](Fit::warnings).
    /// [`Fit::check`] says whether the guide is then close to the posterior.
    ///
    /// Settings that you give are kept. An optimiser takes the place of its own methods, a site that
    /// has a start is searched from there alone, and a precision is not changed.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     let mean = m.sample("mean", Normal::new(0.0, 1e9));
    ///     rows.observe("price", Normal::new(mean, 2e4), m.input("price", rows));
    /// }
    ///
    /// let data = Data::new().with("price", [4.9e5, 5.2e5, 4.8e5, 5.1e5]);
    /// let mut fit = Svi::new(model, AutoMultivariateNormal::new()).fit(&data)?;
    /// assert!((fit.value("mean")?[0] - 5e5).abs() < 1.0);
    /// assert!((fit.value("mean.scale")?[0] - 1e4).abs() < 1.0);
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn fit(&self, data: &Data) -> Result<Fit> {
        self.fit_with(data, |_| ControlFlow::Continue(()))
    }

    /// Like [`Svi::fit`], calling `watch` as it works. That stops it by returning `Break`, and the fit
    /// is then the best so far, with a warning.
    pub fn fit_with(
        &self,
        data: &Data,
        mut watch: impl FnMut(&FitProgress) -> ControlFlow<()>,
    ) -> Result<Fit> {
        let fitted = self
            .prepared(data)
            .and_then(|data| self.converge(&data, &mut Watcher::new(&mut watch)));
        ranks_of(data).agree("ending a fit", fitted)
    }

    fn converge(&self, data: &Prepared, watcher: &mut Watcher) -> Result<Fit> {
        let program = || self.automatic_program(&data.outline);
        let first: StepProgram = program()?;
        let census = Census::of(&first, data)?;
        if !self.may_choose_f64() {
            return self.fit_in(self.resources.precision, first, &census, data, watcher);
        }
        if census.is_small && matches!(self.resources.device, Device::Cpu | Device::Interpreter) {
            return match self.fit_in(Precision::F64, first, &census, data, watcher) {
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    self.fit_in(Precision::F32, program()?, &census, data, watcher)
                }
                outcome => outcome,
            };
        }

        // Each fit is dropped before the next is made, so the budget holds.
        match self.fit_in(Precision::F32, first, &census, data, watcher) {
            Ok(fit) if watcher.is_stopped() || !fit.is_too_coarse() => return Ok(fit),
            Err(error) if error.kind() != ErrorKind::NotFinite => return Err(error),
            _ => {}
        }
        match self.fit_in(Precision::F64, program()?, &census, data, watcher) {
            Err(error) if matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Device) => {
                self.fit_in(Precision::F32, program()?, &census, data, watcher)
            }
            outcome => outcome,
        }
    }

    /// The step of a fit that converges by itself.
    pub(super) fn automatic_program(&self, outline: &Outline) -> Result<StepProgram> {
        let mut traced: Traced = self.traced(outline, self.estimators)?;
        if traced.record.has_guide(Family::Flow) && !self.has_chosen_particles {
            let estimators = Estimators { particles: PARTICLES_OF_A_FLOW, ..self.estimators };
            traced = self.traced(outline, estimators)?;
        }
        StepProgram::new(traced, &self.training.rescaled(), self.resources.queues_steps())
    }

    /// Whether the user has left the precision open, on a device that has f64.
    pub(super) fn may_choose_f64(&self) -> bool {
        !self.resources.is_precision_chosen
            && matches!(
                self.resources.device,
                Device::Cpu | Device::Interpreter | Device::Cuda(_) | Device::NdArray
            )
    }

    fn fit_in(
        &self,
        precision: Precision,
        program: StepProgram,
        census: &Census,
        data: &Prepared,
        watcher: &mut Watcher,
    ) -> Result<Fit> {
        // A GPU's budget bounds the device alone.
        let copies: usize = if self.resources.queues_steps() { 0 } else { COPIES_HELD };
        let aside: usize = census.parameters.saturating_mul(copies * size_of::<f64>());
        let budget: Option<usize> = self.resources.budget.map(|all| all.saturating_sub(aside));
        let resources = Resources { precision, budget, ..data.resources.clone() };
        let built = Fit::new(program, Prepared { resources, ..data.clone() }, self.seed);
        let mut fit: Fit = built.map_err(|error| self.mention_averages(error, aside))?;
        if self.starts != 1 {
            fit.choose_start(self.starts, |_, _| Ok(()))?;
        }
        let starts: Option<usize> = (self.starts != 1).then_some(self.starts as usize);
        data.ranks().agree("converging", fit.converge(starts, watcher))?;
        fit.raise_budget(aside);
        Ok(fit)
    }

    /// Explains why a refusal for want of memory names a budget that is `aside` bytes too low.
    fn mention_averages(&self, error: Error, aside: usize) -> Error {
        if error.kind() != ErrorKind::TooLarge || self.resources.budget.is_none() {
            return error;
        }
        let message = format!(
            "`fit` takes {} of the budget for averages of the parameters, which `build` does not. \
             With the rest: {error}",
            amount(aside)
        );
        new_error(ErrorKind::TooLarge, message).into()
    }
}
