//! Setting up stochastic variational inference.

use std::path::Path;

use sumout_ir::Extent;
use sumout_model::{Data, Outline, Result, Trace, bind};
use sumout_plan::MemoryReport;

use crate::checkpoint::Saved;
use crate::device::{Resources, resource_settings};
use crate::estimators::Estimators;
use crate::optimizer::Training;
use crate::program::Program;
use crate::schedules::Schedules;
use crate::{Fit, Guide, Optimizer};

/// The settings of stochastic variational inference, from which [`Svi::build`] makes a [`Fit`].
///
/// The loss is the negative ELBO. Each discrete site with finitely many values is summed out
/// exactly: inside the logarithm if only the model has it, and weighted by the guide otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Svi<M, G> {
    model: M,
    guide: G,
    training: Training,
    estimators: Estimators,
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
            training: Training::default(),
            estimators: Estimators { particles: 1, exact_kl: false },
            seed: 0,
            starts: 1,
            resources: Resources::default(),
        }
    }

    /// The optimiser. The default is Adam with rate 0.01.
    pub fn optimizer(mut self, optimizer: impl Into<Optimizer>) -> Self {
        self.training.optimizer = optimizer.into();
        self
    }

    /// Another optimiser for the parameter `name`, and for those whose names start with `name.`, such as
    /// a layer's. Where several calls of this and of [`Svi::freeze`] cover a parameter, the last holds.
    pub fn optimizer_for(mut self, name: &str, optimizer: impl Into<Optimizer>) -> Self {
        self.training.exceptions.push((name.into(), Some(optimizer.into())));
        self
    }

    /// Holds the parameter `name`, and those whose names start with `name.`, where they are set. They get
    /// no optimiser state, and their gradients are not computed but reported as 0.
    pub fn freeze(mut self, name: &str) -> Self {
        self.training.exceptions.push((name.into(), None));
        self
    }

    /// Scales the gradients down wherever their joint Euclidean norm exceeds `bound`.
    pub fn clip_norm(mut self, bound: f64) -> Self {
        self.training.clip_norm = Some(bound);
        self
    }

    /// Averages the loss over this many draws from the guide, as one more dimension. The default is 1.
    pub fn particles(mut self, particles: usize) -> Self {
        self.estimators.particles = particles;
        self
    }

    /// Uses the exact KL divergence of each site that is normal, log-normal, gamma, beta or Dirichlet in
    /// both the model and the guide, wherever that leaves the mean of the loss as it is.
    pub fn exact_kl(mut self) -> Self {
        self.estimators.exact_kl = true;
        self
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
        Program::new(&self.model, &self.guide, &self.training, self.estimators, outline)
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

    /// Builds the fit that [`Fit::save`] wrote to `path`. With the same model, guide, settings and data,
    /// it goes on bit for bit as the saved one would have.
    pub fn resume(&self, path: impl AsRef<Path>, data: &Data) -> Result<Fit> {
        let saved = Saved::read(path.as_ref())?;
        let mut program = Program::new(
            &self.model,
            &self.guide,
            &self.training,
            self.estimators,
            saved.outline()?,
        )?;
        program.versions.drain(..program.versions.len().saturating_sub(saved.versions()?.max(1)));
        let graph = &program.record.graph;
        let is_open = |name: &str| {
            graph
                .dim_ids()
                .any(|dim| graph.extent(dim) == Extent::Runtime && graph.dim_name(dim) == name)
        };
        let resources = saved.resources(&self.resources, is_open)?;
        Fit::new(program, resources, data, self.seed)?.restore(&saved)
    }
}
