//! Setting up stochastic variational inference.

use sumout_model::{Data, Outline, Result, Trace, bind};
use sumout_plan::MemoryReport;

use crate::device::{Resources, resource_settings};
use crate::program::Program;
use crate::schedules::Schedules;
use crate::{Adam, Fit, Guide};

/// The settings of stochastic variational inference, from which [`Svi::build`] makes a [`Fit`].
///
/// The loss is the negative ELBO. Each discrete site with finitely many values is summed out
/// exactly: inside the logarithm if only the model has it, and weighted by the guide otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Svi<M, G> {
    model: M,
    guide: G,
    optimizer: Adam,
    seed: u64,
    starts: u64,
    resources: Resources,
}

impl<M: Fn(&Trace), G: Guide> Svi<M, G> {
    /// Inference for `model`, with `guide` as the approximate posterior.
    pub fn new(model: M, guide: G) -> Self {
        Self {
            model,
            guide,
            optimizer: Adam::default(),
            seed: 0,
            starts: 1,
            resources: Resources::default(),
        }
    }

    /// The optimiser. The default is Adam with rate 0.01.
    pub fn optimizer(self, optimizer: Adam) -> Self {
        Self { optimizer, ..self }
    }

    /// What every random number follows from. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Starts from the lowest loss among this many random starts; see [`Fit::best_of`].
    pub fn starts(self, starts: u64) -> Self {
        Self { starts, ..self }
    }

    resource_settings!();

    /// The most bytes that the fit may hold. To stay within them it recomputes intermediates and
    /// takes plates in pieces, which changes results by rounding only. Without a budget, the limit is
    /// the machine's free memory.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.resources.budget = Some(bytes);
        self
    }

    /// Makes room from the start for `size` positions along the dimension `dim`, so that no later
    /// data up to that size need more memory.
    pub fn capacity(mut self, dim: &str, size: usize) -> Self {
        self.resources.capacities.push((dim.into(), size));
        self
    }

    fn program(&self, data: &Data) -> Result<Program> {
        let outline = Outline::of(data).clone().expecting(&self.resources.capacities);
        Program::new(&self.model, &self.guide, self.optimizer, outline)
    }

    /// The memory that a fit would need, without allocating it. `data` need no inputs: sizes given
    /// with [`Data::size`] are enough.
    pub fn forecast(&self, data: &Data) -> Result<MemoryReport> {
        let Program { record, versions, .. } = self.program(data)?;
        let (sizes, target) =
            (bind::sizes(&record, Outline::of(data))?, self.resources.executor()?.target());
        Ok(Schedules::new(&record, versions, &self.resources, target, &sizes)?.report(None))
    }

    /// Traces the model and the guide, checks them against `data`, and allocates all that the fit
    /// will use.
    pub fn build(&self, data: &Data) -> Result<Fit> {
        let mut fit = Fit::new(self.program(data)?, self.resources.clone(), data, self.seed)?;
        if self.starts != 1 {
            fit.best_of(self.starts, |_, _| Ok(()))?;
        }
        Ok(fit)
    }
}
