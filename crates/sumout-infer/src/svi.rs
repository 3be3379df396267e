//! Setting up stochastic variational inference.

use std::path::Path;

use sumout_ir::{Extent, Sizes};
use sumout_model::{Data, Outline, Result, Trace, bind, knowing};
use sumout_plan::{MemoryReport, total_bytes, with_buffers};

use crate::budget::{Budget, KEEP_LESS};
use crate::checkpoint::Saved;
use crate::device::{Resources, resource_settings};
use crate::estimators::Estimators;
use crate::optimizer::Training;
use crate::program::Program;
use crate::schedules::Schedules;
use crate::{Fit, Guide, Keep, Optimizer, criticism};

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
            estimators: Estimators::default(),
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
    pub fn best_of(self, starts: u64) -> Self {
        Self { starts, ..self }
    }

    resource_settings!();

    /// Makes room from the start for `size` positions along the dimension `dim`, so that no later
    /// data up to that size need more memory.
    pub fn capacity(mut self, dim: &str, size: usize) -> Self {
        self.resources.capacities.push((dim.into(), size));
        self
    }

    fn program(&self, data: &Data) -> Result<Program> {
        let outline = Outline::of(data).clone().expecting(&self.resources.capacities);
        Program::new(
            &self.model,
            &self.guide,
            &self.training,
            self.estimators,
            outline,
            self.resources.queues_steps(),
        )
    }

    /// The memory that a fit would need, without allocating it. `data` need no inputs: sizes given
    /// with [`Data::size`] are enough.
    pub fn forecast(&self, data: &Data) -> Result<MemoryReport> {
        Ok(self.planned(&self.program(data)?, data)?.0)
    }

    fn planned(
        &self,
        Program { record, versions, .. }: &Program,
        data: &Data,
    ) -> Result<(MemoryReport, Sizes)> {
        let sizes = bind::sizes(record, Outline::of(data))?;
        let target = self.resources.executor()?.target();
        Ok((
            Schedules::new(record, versions.clone(), &self.resources, target, &sizes)?.report(None),
            sizes,
        ))
    }

    /// Like [`Svi::forecast`], with `draws` from the guide kept as `keep` says, and any criticism that it
    /// announces. It refuses what would not meet the budget.
    pub fn forecast_draws(&self, data: &Data, draws: usize, keep: &Keep) -> Result<MemoryReport> {
        let program = self.program(data)?;
        let (report, sizes) = self.planned(&program, data)?;
        let Program { record, objective, .. } = &program;
        let kept = keep.nodes(objective, record, &mut record.graph.clone(), &|_, _| true)?;
        let mut buffers =
            keep.buffers(&kept.series(&record.graph, &sizes, self.resources.precision), 1, draws);
        if keep.criticism {
            let held = report.peak_bytes.saturating_add(total_bytes(&buffers));
            buffers.extend(criticism::forecast(
                objective,
                record,
                &sizes,
                draws,
                self.resources.budget.map_or(usize::MAX, |budget| budget.saturating_sub(held)),
            ));
        }
        let report = with_buffers(report, &buffers, total_bytes(&buffers));
        Budget { bytes: self.resources.budget, held: 0 }.admit(&report, KEEP_LESS).map(|()| report)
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
            self.resources.queues_steps(),
        )?;
        program.versions.drain(..program.versions.len().saturating_sub(saved.versions()?.max(1)));
        let graph = &program.record.graph;
        let is_open = |name: &str| {
            graph
                .dim_ids()
                .any(|dim| graph.extent(dim) == Extent::Runtime && graph.dim_name(dim) == name)
        };
        let resources = saved.resources(&self.resources, is_open)?;
        Fit::new(program, resources, &knowing(data, &saved.labels()?), self.seed)?.restore(&saved)
    }
}
