//! Setting up stochastic variational inference.

mod fitting;

use std::path::Path;

use sumout_ir::{Precision, Sizes};
use sumout_model::record::{Family, Record};
use sumout_model::{Data, Outline, Result, Trace, knowing};
use sumout_objective::{
    Estimators, Guide, Optimizer, Renyi, StepProgram, Traced, Training, kept_outputs, trace_both,
};
use sumout_plan::{Card, LaunchReport, MemoryReport, total_bytes, with_buffers};
use sumout_runtime::{
    Budget, Device, Resources, for_resources, forecast, forecast_launches, ranks_of, sparse_buffers,
};

use crate::checkpoint::Saved;
use crate::criticism;
use crate::fit::{Fit, Prepared};
use crate::settings::resource_settings;
use crate::store::{KEEP_LESS, Keep, describe_outputs, parameter_buffers};

/// The settings of stochastic variational inference, from which [`Svi::fit`] or [`Svi::build`]
/// makes a [`Fit`].
///
/// The loss is the negative ELBO. Each discrete site with finitely many values is summed out
/// exactly: inside the logarithm if only the model has it, and weighted by the guide otherwise.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let rows = m.plate("rows", ..);
///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
/// }
///
/// let svi = Svi::new(model, AutoDelta::new()).optimizer(Adam::new(0.1)).seed(7);
/// println!("{}", svi.forecast(&Data::new().size("rows", 1_000_000))?);
///
/// let mut fit = svi.build(&Data::new().with("y", [2.0, 4.0]))?;
/// fit.run(500)?;
/// assert!((fit.value("mean")?[0] - 2.0).abs() < 1e-3);
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Svi<M, G> {
    model: M,
    guide: G,
    training: Training,
    estimators: Estimators,
    has_chosen_particles: bool,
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
            has_chosen_particles: false,
            seed: 0,
            starts: 1,
            resources: Resources::default(),
        }
    }

    /// The optimiser. The default is Adam with rate 0.01; [`Svi::fit`] chooses for itself.
    pub fn optimizer(mut self, optimizer: impl Into<Optimizer>) -> Self {
        self.training.optimizer = optimizer.into();
        self.training.is_chosen = true;
        self
    }

    /// Another optimiser for the parameter `name`, and for those whose names start with `name.`,
    /// such as a layer's. Where several calls of this and of [`Svi::freeze`] cover a parameter, the
    /// last holds.
    pub fn optimizer_for(mut self, name: &str, optimizer: impl Into<Optimizer>) -> Self {
        self.training.exceptions.push((name.into(), Some(optimizer.into())));
        self
    }

    /// Holds the parameter `name`, and those whose names start with `name.`, where they are set.
    /// They get no optimiser state, and their gradients are not computed but reported as 0.
    pub fn freeze(mut self, name: &str) -> Self {
        self.training.exceptions.push((name.into(), None));
        self
    }

    /// Scales the gradients down wherever their joint Euclidean norm exceeds `bound`.
    pub fn clip_norm(mut self, bound: f64) -> Self {
        self.training.clip_norm = Some(bound);
        self
    }

    /// Averages the loss over this many draws from the guide, as one more dimension. The default
    /// is 1.
    pub fn particles(mut self, particles: usize) -> Self {
        self.estimators.particles = particles;
        self.has_chosen_particles = true;
        self
    }

    /// Uses the exact KL divergence of each site that is normal, log-normal, gamma, beta or
    /// Dirichlet in both the model and the guide, wherever that leaves the mean of the loss as it
    /// is.
    pub fn exact_kl(mut self) -> Self {
        self.estimators.exact_kl = true;
        self
    }

    /// Maximises the importance-weighted bound on this many `draws` from the guide, in place of the
    /// ELBO. It nears the log evidence as they grow.
    ///
    /// Where rows share no draw of the guide, as in a VAE, it is taken row by row, and only then
    /// can they be a minibatch. Every site of the guide needs a reparameterised draw. Each
    /// [particle](Svi::particles) is one more estimate of the bound.
    ///
    /// ```
    /// use sumout::prelude::*;
    ///
    /// fn model(m: &Trace) {
    ///     let mean = m.sample("mean", Normal::new(0.0, 1.0));
    ///     m.observe("y", Normal::new(mean, 1.0), 1.0);
    /// }
    ///
    /// let prior = |g: &Trace| _ = g.sample("mean", Normal::new(0.0, 1.0));
    /// let mut fit = Svi::new(model, prior).importance_weighted(10_000).build(&Data::new())?;
    /// let log_evidence = -0.25 - 0.5 * (4.0 * std::f64::consts::PI).ln();
    /// assert!((-fit.loss()? - log_evidence).abs() < 0.03); // the ELBO is 0.4 lower
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn importance_weighted(self, draws: usize) -> Self {
        self.renyi(0.0, draws)
    }

    /// Like [`Svi::importance_weighted`], with the Rényi bound of order `alpha`. That is the same
    /// at 0, nears the ELBO towards 1, and is looser above 1.
    pub fn renyi(mut self, alpha: f64, draws: usize) -> Self {
        self.estimators.renyi = Some(Renyi { alpha, draws });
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

    /// The record for data like `outline`, which says what to take from a stream or another rank.
    fn record(&self, outline: &Outline) -> Result<Record> {
        trace_both(&for_resources(&self.model, &self.resources), &self.guide, outline)
    }

    fn outlined<'a>(&self, data: &Data<'a>) -> Result<Prepared<'a>> {
        Prepared::outlined(data, &self.resources, &|outline| self.record(outline))
    }

    fn prepared<'a>(&self, data: &Data<'a>) -> Result<Prepared<'a>> {
        Prepared::new(data, &self.resources, &|outline| self.record(outline))
    }

    fn program(&self, outline: &Outline) -> Result<StepProgram> {
        let traced = self.traced(outline, self.estimators)?;
        StepProgram::new(traced, &self.training, self.resources.queues_steps())
    }

    fn traced(&self, outline: &Outline, estimators: Estimators) -> Result<Traced> {
        let model = for_resources(&self.model, &self.resources);
        Traced::new(&model, &self.guide, estimators, outline)
    }

    fn forecast_steps(&self, program: &StepProgram, prepared: &Prepared) -> Result<MemoryReport> {
        let StepProgram { record, versions, .. } = program;
        let sizes: Sizes = prepared.sizes(record)?;
        let on_host = [prepared.host_buffers(program)?, sparse_buffers(record, &sizes)].concat();
        let mut resources: Resources = prepared.resources.clone();
        resources.set_aside(&on_host)?;
        let steps = forecast(&record.graph, versions, &resources, resources.target()?, &sizes)?;
        Ok(resources.beside(steps, &on_host))
    }

    /// The memory that a fit would need, without allocating it. `data` need no inputs: sizes given
    /// with [`Data::size`] are enough.
    pub fn forecast(&self, data: &Data) -> Result<MemoryReport> {
        let prepared: Prepared = self.outlined(data)?;
        self.forecast_steps(&self.program(&prepared.outline)?, &prepared)
    }

    /// The kernels that a step would launch on `card`, whatever the chosen device. It needs the
    /// feature `cuda` or `wgpu`, but no card, and allocates no buffer.
    ///
    /// ```no_run
    /// use sumout::{Card, prelude::*};
    ///
    /// fn model(m: &Trace) {
    ///     let rows = m.plate("rows", ..);
    ///     let mean = m.sample("mean", Normal::new(0.0, 10.0));
    ///     rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    /// }
    ///
    /// let sizes = Data::new().size("rows", 50_000_000);
    /// let report = Svi::new(model, AutoNormal::new()).forecast_launches(Card::h100(), &sizes)?;
    /// assert!(report.kernels.iter().any(|kernel| kernel.occupancy == 1.0));
    /// # Ok::<(), sumout::Error>(())
    /// ```
    pub fn forecast_launches(&self, card: Card, data: &Data) -> Result<LaunchReport> {
        let prepared: Prepared = self.outlined(data)?;
        let resources = Resources { device: Device::Cuda(0), ..prepared.resources.clone() };
        let model = for_resources(&self.model, &resources);
        let traced = Traced::new(&model, &self.guide, self.estimators, &prepared.outline)?;
        let program = StepProgram::new(traced, &self.training, resources.queues_steps())?;
        let sizes: Sizes = prepared.sizes(&program.record)?;
        forecast_launches(&program.record.graph, &program.versions, &resources, &card, &sizes)
    }

    /// Like [`Svi::forecast`], with `draws` from the guide kept as `keep` says, and any criticism
    /// that it announces. It refuses what would not meet the budget.
    pub fn forecast_draws(&self, data: &Data, draws: usize, keep: &Keep) -> Result<MemoryReport> {
        let prepared: Prepared = self.outlined(data)?;
        let program = self.program(&prepared.outline)?;
        let StepProgram { record, objective, .. } = &program;
        let sizes: Sizes = prepared.sizes(record)?;
        let steps = self.forecast_steps(&program, &prepared)?;

        let mut graph = record.graph.clone();
        let kept = kept_outputs(objective, record, &mut graph, keep.names())?;
        let series = describe_outputs(&kept, &graph, &sizes, self.resources.precision);
        let mut buffers = keep.buffers(&series, 1, draws);
        buffers.extend(parameter_buffers(record, objective, &sizes));
        if keep.expects_criticism() {
            let held = steps.peak_bytes.saturating_add(total_bytes(&buffers));
            let spare = self.resources.spare(held);
            buffers.extend(criticism::forecast(objective, record, &sizes, draws, spare));
        }
        let report = with_buffers(steps, &buffers, total_bytes(&buffers));
        Budget::new(self.resources.budget).admit(&report, KEEP_LESS)?;
        Ok(report)
    }

    /// Traces the model and the guide, checks them against `data`, and allocates all that the fit
    /// will use.
    pub fn build(&self, data: &Data) -> Result<Fit> {
        ranks_of(data).settle(self.build_here(data))
    }

    fn build_here(&self, data: &Data) -> Result<Fit> {
        let prepared: Prepared = self.prepared(data)?;
        let program = self.program(&prepared.outline)?;
        if program.record.has_guide(Family::Laplace) {
            return self.fit(data);
        }
        let mut fit = Fit::new(program, prepared, self.seed)?;
        if self.starts != 1 {
            fit.choose_start(self.starts, |_, _| Ok(()))?;
        }
        Ok(fit)
    }

    /// Builds the fit that [`Fit::save`] wrote to `path`. With the same model, guide, settings and
    /// data, it goes on bit for bit as the saved one would have.
    pub fn resume(&self, path: impl AsRef<Path>, data: &Data) -> Result<Fit> {
        ranks_of(data).agree("resuming", self.resume_here(path.as_ref(), data))
    }

    fn resume_here(&self, path: &Path, data: &Data) -> Result<Fit> {
        let saved = Saved::open(path)?;
        let mut prepared: Prepared = self.prepared(data)?;
        // A rank may have other rows than before, and so needs a plan of its own.
        let is_plain: bool = prepared.streaming.is_none() && prepared.ranks().is_alone();
        if is_plain {
            prepared.outline = saved.outline()?;
        }
        let is_automatic = saved.state()?.is_automatic;
        let outline: &Outline = &prepared.outline;
        let program =
            if is_automatic { self.automatic_program(outline)? } else { self.program(outline)? };
        if is_plain {
            prepared.resources = saved.resources(&self.resources, &program.record.graph)?;
        }
        prepared.resources.doubts = saved.doubts(program.versions.len())?;
        let is_f64 = saved.file().entries().iter().any(|entry| entry.is_f64());
        if is_automatic && is_f64 && self.may_choose_f64() {
            prepared.resources.precision = Precision::F64;
        }
        prepared.data = knowing(&prepared.data, &saved.global_labels(&program.record.graph)?);
        Fit::new(program, prepared, self.seed)?.restore(&saved)
    }
}
