//! What a posterior holds, and the one way in which its queries run.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sumout_ir::{DimId, Graph, NodeId, Op};
use sumout_model::{Data, Error, Outline, Result, Trace, Warning, bind, guiding, knowing};
use sumout_objective::{JointDraw, Objective, Source, Traced};
use sumout_plan::{BufferReport, BufferRole, MemoryReport, host_buffer, total_bytes, with_buffers};
use sumout_runtime::{Query, Runtime};

use super::runner::{DrawSource, Runner, Stop, StoredLatents};
use crate::array::{Array, named_sizes};
use crate::diagnose;
use crate::store::{KEEP_LESS, Store, room, series_of_latent, take_parameters};

const DEFAULT_DRAWS: usize = 100;

/// Draws, summaries, predictions and criticism. [`Fit::posterior`](crate::Fit::posterior) and
/// [`Draws::posterior`](crate::Draws::posterior) make it.
///
/// Scales and subsampling play no part. A site that the guide enumerates has the guide's
/// distribution.
///
/// ```
/// use sumout::prelude::*;
///
/// fn model(m: &Trace) {
///     let is_ill = m.sample("is_ill", Bernoulli::new(0.1));
///     m.observe("is_positive", Bernoulli::new(0.1 + 0.8 * is_ill), 1.0);
/// }
///
/// let mut fit = Svi::new(model, ()).build(&Data::new())?;
/// let mut posterior = fit.posterior().with_draws(1000);
/// assert!((posterior.marginals("is_ill")?[1] - 0.5).abs() < 1e-6);
/// let second_test = posterior.predictive("is_positive")?;
/// assert!((second_test.mean()[0] - 0.5).abs() < 0.06);
/// # Ok::<(), sumout::Error>(())
/// ```
pub struct Posterior<'a> {
    pub(super) runtime: Held<'a>,
    pub(super) objective: Arc<Objective>,
    pub(super) source: DrawSource<'a>,
}

/// A fit's runtime, or one of the posterior's own.
pub(super) enum Held<'a> {
    Borrowed(&'a mut Runtime),
    Owned(Box<Runtime>),
}

impl Deref for Held<'_> {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        match self {
            Self::Borrowed(runtime) => runtime,
            Self::Owned(runtime) => runtime,
        }
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Runtime {
        match self {
            Self::Borrowed(runtime) => runtime,
            Self::Owned(runtime) => runtime,
        }
    }
}

impl fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Posterior").field("draws", &self.source.count).finish_non_exhaustive()
    }
}

/// A guide with a parameter for each continuous latent, to which a kept draw is written.
fn given_latents(_: &Trace) {
    for latent in guiding::latents().iter().filter(|latent| !latent.is_finite) {
        latent.given();
    }
}

impl<'a> Posterior<'a> {
    fn of_guide(runtime: Held<'a>, objective: &Arc<Objective>, seed: u64) -> Self {
        let source = DrawSource { seed, count: DEFAULT_DRAWS, stored: None };
        Self { runtime, objective: objective.clone(), source }
    }

    pub(crate) fn of_fit(runtime: &'a mut Runtime, objective: &Arc<Objective>, seed: u64) -> Self {
        Self::of_guide(Held::Borrowed(runtime), objective, seed)
    }

    /// With the parameters of `fitted`, on other `data`.
    pub(crate) fn of_fit_on(
        fitted: &Runtime,
        objective: &Arc<Objective>,
        seed: u64,
        data: &Data,
    ) -> Result<Self> {
        let record = fitted.record().clone();
        let resources = fitted.resources().for_other_data();
        let data = knowing(data, fitted.labels());
        let mut runtime = Runtime::for_queries(record, resources, &data, fitted.sizes())?;
        runtime.restore(&fitted.snapshot());
        runtime.draw_rows(seed, 0);
        diagnose::check_data(&mut runtime, &objective.joint)?;
        Ok(Self::of_guide(Held::Owned(Box::new(runtime)), objective, seed))
    }

    pub(super) fn of_store(store: &'a Store, model: &dyn Fn(&Trace), data: &Data) -> Result<Self> {
        store.check_not_empty()?;
        let data = knowing(data, store.labels());
        let outline = Outline::of(&data);
        let Traced { record, objective, .. } = Traced::at_a_point(model, &given_latents, outline)?;
        let values = store.series().iter().filter(|series| !series.is_statistic);
        let kept_sizes = values.flat_map(|series| series.dims.clone()).collect();
        let sizes = bind::sizes(&record, outline, Some(&kept_sizes))?;
        let resources = store.resources().for_other_data();
        let mut runtime = Runtime::for_queries(record, resources, &data, &sizes)?;
        take_parameters(&mut runtime, &objective, store)?;

        let mut latents = Vec::new();
        for name in objective.latents() {
            latents.push((runtime.parameter(name)?.id, series_of_latent(&runtime, name, store)?));
        }
        diagnose::check_data(&mut runtime, &objective.joint)?;
        let stored = Some(StoredLatents { store, latents });
        Ok(Self {
            runtime: Held::Owned(Box::new(runtime)),
            objective: Arc::new(objective),
            source: DrawSource { seed: store.seed(), count: store.total(), stored },
        })
    }

    /// How many draws to use, at least 1. A guide makes 100 by default; kept draws are all used, or
    /// thinned evenly to this many. Marginals are averaged over as many.
    #[must_use]
    pub fn with_draws(mut self, draws: usize) -> Self {
        let most = self.source.stored.as_ref().map_or(usize::MAX, |stored| stored.store.total());
        self.source.count = draws.clamp(1, most);
        self
    }

    /// What there is to doubt in the model, the data, and the answers so far.
    pub fn warnings(&self) -> &[Warning] {
        self.runtime.warnings()
    }

    /// Adds to `graph` one joint draw of all the latents.
    pub(super) fn joint_draw(&self, graph: &mut Graph) -> Result<JointDraw<'_>> {
        let holds = |graph: &Graph, roots: &[NodeId]| self.runtime.holds(graph, roots);
        JointDraw::new(&self.objective, self.runtime.record(), graph, Source::Posterior(&holds))
    }

    /// What is held, with `more` beside it.
    pub(super) fn memory(&self, more: &[BufferReport]) -> MemoryReport {
        let stored = self.source.stored.as_ref();
        let mut buffers = stored.map(|stored| stored.store.buffers()).unwrap_or_default();
        buffers.extend_from_slice(more);
        with_buffers(self.runtime.memory(), &buffers, total_bytes(&buffers))
    }

    /// Loads `roots` of `graph` for `body` to run at the draws. `beside` is the memory that `body`
    /// will hold, which counts against the budget.
    pub(super) fn over_draws<T>(
        &mut self,
        graph: Graph,
        roots: Vec<NodeId>,
        beside: &[BufferReport],
        body: impl FnOnce(&mut Runner) -> Result<T, Stop>,
    ) -> Result<T> {
        let report = self.memory(beside);
        self.runtime.budget().admit(&report, KEEP_LESS)?;
        let on_host = report.peak_bytes - self.runtime.memory().peak_bytes;
        let query = Query::new(graph, roots).setting_aside(on_host);
        let source = &self.source;
        match self.runtime.query(query, |query| Ok(body(&mut Runner { query, source })))? {
            Ok(answer) => Ok(answer),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::NotFinite(draw)) => Err(self.explain(draw)),
        }
    }

    /// The elements of `node` at each draw, along a first dimension `draws`.
    pub(super) fn collect(
        &mut self,
        name: &str,
        graph: Graph,
        node: NodeId,
        order: &[DimId],
    ) -> Result<Array> {
        let draws = self.source.count;
        let mut dims = named_sizes(&graph, order, self.runtime.sizes());
        dims.insert(0, ("draws".into(), draws));
        let buffer = host_buffer(name, BufferRole::Draws, dims.clone(), size_of::<f64>());
        let count = buffer.bytes / size_of::<f64>();
        self.over_draws(graph, vec![node], &[buffer], |runner| {
            let mut all = room(count)?;
            for draw in 0..draws {
                runner.visit(draw, order, |_, element| all.push(element))?;
            }
            Ok(Array::over(dims, all))
        })
    }

    /// The mean of `node` over the draws, or its value at the first if it is the same at all.
    pub(super) fn average(&mut self, graph: Graph, node: NodeId, order: &[DimId]) -> Result<Array> {
        let is_noise = |&node: &NodeId| matches!(graph[node].op, Op::Random(..));
        let varies = self.source.stored.is_some() || graph.cone(&[node]).iter().any(is_noise);
        let draws = if varies { self.source.count } else { 1 };
        let dims = named_sizes(&graph, order, self.runtime.sizes());
        let mut totals = vec![0.0; self.runtime.sizes().count(order)];
        self.over_draws(graph, vec![node], &[], |runner| {
            for draw in 0..draws {
                runner.visit(draw, order, |at, element| totals[at] += element)?;
            }
            Ok(())
        })?;
        Ok(Array::over(dims, totals.into_iter().map(|total| total / draws as f64).collect()))
    }

    /// Why draw number `draw`, the last that was run, is not finite.
    pub(super) fn explain(&mut self, draw: usize) -> Error {
        diagnose::explain_loss(&mut self.runtime, &self.objective, self.source.key(draw))
    }
}
