//! Questions to a posterior, which a guide or kept draws stand for.

mod discrete;
mod predict;
mod replay;

use std::sync::Arc;

pub use replay::{Holds, Observations, Replay};
use sumout_ir::random::Key;
use sumout_ir::{DimId, Graph, InputId, NodeId};
use sumout_model::{Data, Error, ErrorKind, Outline, Result, Trace, guiding, knowing, new_error};
use sumout_plan::{BufferReport, Machine, MemoryReport, PlanId, total_bytes, with_buffers};

use crate::array::named_sizes;
use crate::objective::{Objective, Traced};
use crate::session::Session;
use crate::{Array, Draws, diagnose};

/// Draws, summaries, predictions and criticism. [`Fit::posterior`](crate::Fit::posterior) and
/// [`Draws::posterior`] make it.
///
/// Scales and subsampling play no part. A site that the guide enumerates has the guide's distribution.
pub struct Posterior<'a> {
    session: Held<'a>,
    pub(crate) objective: Arc<Objective>,
    pub(crate) seed: u64,
    pub(crate) draws: usize,
    stored: Option<Stored<'a>>,
}

enum Held<'a> {
    Borrowed(&'a mut Session),
    Owned(Box<Session>),
}

/// Draws that take the place of a guide.
#[derive(Clone)]
struct Stored<'a> {
    draws: &'a Draws,
    /// The input that holds each latent, and its series.
    latents: Vec<(InputId, usize)>,
}

/// Runs a query at one draw after another.
pub(crate) struct Runner<'a> {
    pub machine: &'a mut Machine,
    pub query: PlanId,
    pub graph: &'a Graph,
    pub draws: usize,
    seed: u64,
    stored: Option<&'a Stored<'a>>,
}

impl Runner<'_> {
    pub fn run(&mut self, draw: usize) -> Result<()> {
        let mut values = Vec::new();
        for (stored, &(input, series)) in self
            .stored
            .iter()
            .flat_map(|stored| stored.latents.iter().map(|latent| (stored.draws, latent)))
        {
            let at = (draw as u128 * (stored.chains() * stored.per_chain()) as u128
                / self.draws as u128) as usize;
            let chain = at / stored.per_chain();
            let at = at % stored.per_chain();
            values.clear();
            stored.read(
                series,
                chain,
                at..at + 1,
                0..stored.manifest.series[series].count(),
                &mut values,
            )?;
            self.machine.write(self.graph, input, &|at| values[at]);
        }
        self.machine.run(self.query, 0, Key::new(!self.seed, draw as u64));
        Ok(())
    }
}

impl std::fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Posterior").field("draws", &self.draws).finish_non_exhaustive()
    }
}

impl<'a> Posterior<'a> {
    fn holding(session: Held<'a>, objective: &Arc<Objective>, seed: u64) -> Self {
        Self { session, objective: objective.clone(), seed, draws: 100, stored: None }
    }

    pub(crate) fn new(session: &'a mut Session, objective: &Arc<Objective>, seed: u64) -> Self {
        Self::holding(Held::Borrowed(session), objective, seed)
    }

    pub(crate) fn on(
        fitted: &Session,
        objective: &Arc<Objective>,
        seed: u64,
        data: &Data,
    ) -> Result<Self> {
        let mut session = Session::new(
            fitted.record.clone(),
            vec![Vec::new()],
            &[],
            fitted.resources.afresh(),
            &knowing(data, &fitted.labels),
            Some(fitted.sizes()),
        )?;
        session.restore(&fitted.snapshot());
        session.draw_rows(seed, 0);
        diagnose::check_data(&mut session, &objective.joint)?;
        Ok(Self::holding(Held::Owned(Box::new(session)), objective, seed))
    }

    pub(crate) fn of_draws(draws: &'a Draws, model: &dyn Fn(&Trace), data: &Data) -> Result<Self> {
        draws.check_not_empty()?;
        let data = &knowing(data, &draws.manifest.labels);
        let given = |_: &Trace| {
            guiding::latents()
                .iter()
                .filter(|latent| !latent.is_finite)
                .for_each(guiding::Latent::given)
        };
        let known = draws
            .manifest
            .series
            .iter()
            .filter(|series| !series.is_statistic)
            .flat_map(|series| series.dims.clone())
            .collect();
        let Traced { record, objective, .. } = Traced::placing(model, &given, Outline::of(data))?;
        let sizes = sumout_model::bind::sizes_or(&record, Outline::of(data), &known)?;
        let mut session = Session::new(
            record,
            vec![Vec::new()],
            &[],
            draws.resources.afresh(),
            data,
            Some(&sizes),
        )?;
        session.take_parameters(&objective, &draws.parameters)?;
        let latents = objective
            .latents()
            .map(|name| Ok((session.parameter(name)?.id, session.series_of(name, draws)?)))
            .collect::<Result<_>>()?;
        diagnose::check_data(&mut session, &objective.joint)?;
        let this = Self::holding(
            Held::Owned(Box::new(session)),
            &Arc::new(objective),
            draws.manifest.seed,
        );
        Ok(Self {
            draws: draws.chains() * draws.per_chain(),
            stored: Some(Stored { draws, latents }),
            ..this
        })
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        match &mut self.session {
            Held::Borrowed(session) => session,
            Held::Owned(session) => session,
        }
    }

    /// How many draws to use, at least 1. A guide makes 100 by default; kept draws are all used, or thinned
    /// evenly to this many. Marginals are averaged over as many.
    #[must_use]
    pub fn with_draws(self, draws: usize) -> Self {
        let most = self
            .stored
            .as_ref()
            .map_or(usize::MAX, |stored| stored.draws.chains() * stored.draws.per_chain());
        Self { draws: draws.clamp(1, most), ..self }
    }

    /// What is held, with `more` beside it.
    pub(crate) fn memory(&mut self, more: &[BufferReport]) -> MemoryReport {
        let all = [
            self.stored.as_ref().map(|stored| stored.draws.buffers()).unwrap_or_default(),
            more.to_vec(),
        ]
        .concat();
        with_buffers(self.session().memory(), &all, total_bytes(&all))
    }

    /// Loads `roots` of `graph` for `body`, which may hold `beside` of its own within the budget.
    pub(crate) fn replay<T>(
        &mut self,
        graph: Graph,
        roots: Vec<NodeId>,
        beside: &[BufferReport],
        body: impl FnOnce(&mut Runner) -> Result<T>,
    ) -> Result<T> {
        let report = self.memory(beside);
        let stored = self.stored.clone();
        let draws = self.draws;
        let seed = self.seed;
        let session = self.session();
        session.budget().admit(&report, crate::budget::KEEP_LESS)?;
        let budget = session.resources.budget;
        let aside = report.peak_bytes - session.memory().peak_bytes;
        session.resources.budget = budget.map(|bytes| bytes - aside);
        let result = session.with_query(graph.clone(), roots, |machine, query| {
            body(&mut Runner {
                machine,
                query,
                graph: &graph,
                draws,
                seed,
                stored: stored.as_ref(),
            })
        });
        session.resources.budget = budget;
        result?
    }

    /// The mean of `node` over the draws, or its value at the first if it is the same at all.
    fn averaged(&mut self, graph: Graph, node: NodeId, order: &[DimId]) -> Result<Array> {
        let is_random = graph
            .cone(&[node])
            .iter()
            .any(|&node| matches!(graph[node].op, sumout_ir::Op::Random(..)));
        let draws = if is_random || self.stored.is_some() { self.draws } else { 1 };
        let dims = named_sizes(&graph, order, self.session().sizes());
        let mut totals = vec![0.0; self.session().sizes().count(order)];
        self.replay(graph, vec![node], &[], |runner| {
            (0..draws).try_for_each(|draw| {
                let mut totals = totals.iter_mut();
                runner.run(draw).map(|()| {
                    runner
                        .machine
                        .visit(runner.query, 0, order, |x| *totals.next().expect("they match") += x)
                })
            })
        })?;
        Ok(Array::over(dims, totals.into_iter().map(|total| total / draws as f64).collect()))
    }

    /// Puts the mean of kept draws in the place of their latents.
    fn centre(&mut self) -> Result<()> {
        let Some(Stored { draws, latents }) = self.stored.clone() else { return Ok(()) };
        let Session { machine, record, .. } = self.session();
        latents.into_iter().try_for_each(|(input, series)| {
            draws
                .mean(&draws.manifest.series[series].name)
                .map(|mean| machine.write(&record.graph, input, &|at| mean[at]))
        })
    }

    fn check_has_guide(&self) -> Result<()> {
        let message = "kept draws have no density, and so no ELBO; ask the fit, or use `waic`";
        self.stored.as_ref().map_or(Ok(()), |_| new_error(ErrorKind::InvalidValue, message).fail())
    }

    /// Why draw number `draw`, the last that was run, is not finite.
    pub(crate) fn explain(&mut self, draw: usize) -> Error {
        let objective = self.objective.clone();
        let key = Key::new(!self.seed, draw as u64);
        diagnose::explain_loss(self.session(), &objective, key)
    }
}
