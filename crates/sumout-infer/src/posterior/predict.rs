//! Draws: from the posterior, from the prior, and of new observations.

use sumout_ir::{Binary, DimId, Graph, NodeId, Rewrite};
use sumout_model::Result;
use sumout_plan::{BufferRole, host_buffer};

use super::{Observations, Replay};
use crate::array::named_sizes;

use crate::draws::recorder::{Recorder, Run, room};
use crate::sites::SiteTable;
use crate::{Array, Draws, Keep, Posterior, Summary};

impl Posterior<'_> {
    fn drawn(
        &mut self,
        name: &str,
        from_prior: bool,
        observations: Observations,
    ) -> Result<(Graph, NodeId, Vec<DimId>)> {
        let objective = self.objective.clone();
        let session = self.session();
        let mut graph = session.record.graph.clone();
        let mut replay =
            Replay::new(&objective, &session.record, &mut graph, from_prior, &|graph, roots| {
                session.holds(graph, roots)
            })?;
        replay.drawn(&mut graph, name, observations).map(|(node, order)| (graph, node, order))
    }

    /// The elements of `node` at each draw.
    pub(crate) fn collect(
        &mut self,
        name: &str,
        graph: Graph,
        node: NodeId,
        order: &[DimId],
    ) -> Result<Array> {
        let dims = [
            vec![("draws".into(), self.draws)],
            named_sizes(&graph, order, self.session().sizes()),
        ]
        .concat();
        let buffer = [host_buffer(name, BufferRole::Draws, dims.clone(), size_of::<f64>())];
        self.replay(graph, vec![node], &buffer, |runner| {
            let mut all = room(buffer[0].bytes / size_of::<f64>())?;
            (0..runner.draws).try_for_each(|draw| {
                runner
                    .run(draw)
                    .map(|()| runner.machine.visit(runner.query, 0, order, |x| all.push(x)))
            })?;
            Ok(Array::over(dims, all))
        })
    }

    fn all_draws(
        &mut self,
        name: &str,
        from_prior: bool,
        observations: Observations,
    ) -> Result<Array> {
        let (graph, node, order) = self.drawn(name, from_prior, observations)?;
        self.collect(name, graph, node, &order)
    }

    /// Makes the draws and keeps them as one chain, for a summary, for ArviZ, or to start a sampler.
    pub fn keep(&mut self, keep: &Keep) -> Result<Draws> {
        let objective = self.objective.clone();
        let draws = self.draws;
        let seed = self.seed;
        let session = self.session();
        let mut graph = session.record.graph.clone();
        let kept = keep.nodes(&objective, &session.record, &mut graph, &|graph, roots| {
            session.holds(graph, roots)
        })?;
        let series = kept.series(&graph, session.sizes(), session.machine.target().precision);
        let buffers = keep.buffers(&series, 1, draws);
        let run = Run {
            series,
            labels: session.labels.clone(),
            chains: 1,
            draws,
            seed,
            parameters: session.model_parameters(&objective),
            resources: session.resources.afresh(),
        };
        self.replay(graph, kept.nodes.clone(), &buffers, |runner| {
            let mut recorder = Recorder::new(keep, run)?;
            let mut row = Vec::new();
            for draw in 0..draws {
                row.clear();
                runner.run(draw)?;
                kept.encode(runner.machine, runner.query, 0, &mut row);
                recorder.push(0, &row)?;
            }
            recorder.finish()
        })
    }

    /// Draws of a latent or a deterministic value, along a first dimension `draws`. Draw number i of
    /// every name, discrete sites included, comes from one joint draw. Where the data mask a continuous latent, it is NaN.
    pub fn draws(&mut self, name: &str) -> Result<Array> {
        self.all_draws(name, false, Observations::Given)
    }

    /// New values of an observed site, given each of the [`draws`](Posterior::draws).
    ///
    /// New data may leave the observations out. The discrete sites that those would have informed
    /// are then drawn from the model. An element whose parameters are invalid is NaN.
    pub fn predictive(&mut self, name: &str) -> Result<Array> {
        self.all_draws(name, false, Observations::Redrawn)
    }

    /// An observed site's data, with each masked element drawn as for [`predictive`](Posterior::predictive).
    pub fn imputed(&mut self, name: &str) -> Result<Array> {
        self.all_draws(name, false, Observations::RedrawnWhereMasked)
    }

    /// Draws of any site or deterministic value from the model alone, at its current `param`s.
    pub fn prior_predictive(&mut self, name: &str) -> Result<Array> {
        self.all_draws(name, true, Observations::Redrawn)
    }

    /// The mean of the [`draws`](Posterior::draws), which it does not hold.
    pub fn mean(&mut self, name: &str) -> Result<Array> {
        let (graph, node, order) = self.drawn(name, false, Observations::Given)?;
        self.averaged(graph, node, &order)
    }

    /// The summary of every latent that is not summed out, and of every deterministic value.
    pub fn summary(&mut self) -> Result<Summary> {
        self.keep(&Keep::in_memory())?.summary()
    }

    /// The [quantiles](Array::quantiles) of the [`draws`](Posterior::draws).
    pub fn quantiles(&mut self, name: &str, probabilities: &[f64]) -> Result<Array> {
        self.draws(name)?.quantiles(probabilities)
    }

    /// The mean ELBO over the draws, with a KL weight of 1. On new data, it is a held-out score.
    pub fn elbo(&mut self) -> Result<f64> {
        self.check_has_guide()?;
        let mut graph = self.session().record.graph.clone();
        let mut rewrite = Rewrite::default();
        rewrite.replace(graph.input(self.objective.kl_weight).node, graph.constant(1.0));
        let loss =
            graph.add_all(&self.objective.terms.iter().map(|term| term.total).collect::<Vec<_>>());
        let loss = rewrite.apply(&mut graph, loss);
        let loss = self.averaged(graph, loss, &[])?[0];
        if loss.is_nan() { Err(self.explain(0)) } else { Ok(-loss) }
    }

    /// Each site of the model at the first draw, for debugging.
    pub fn sites(&mut self) -> Result<SiteTable> {
        let objective = self.objective.clone();
        let session = self.session();
        let mut graph = session.record.graph.clone();
        let sites = &objective.neutral.0;
        let mut outputs = Vec::new();
        let mut rewrite =
            Replay::new(&objective, &session.record, &mut graph, false, &|graph, roots| {
                session.holds(graph, roots)
            })?
            .rewrite;
        for site in sites {
            let log_prob = graph.select_or(site.inside, site.log_density, f64::NEG_INFINITY);
            let kept =
                site.masks.iter().fold(log_prob, |kept, &mask| graph.select_or(mask, kept, 0.0));
            let weighted = graph.binary(Binary::MulOrZero, kept, site.scale);
            let total = graph.sum(weighted, &site.plate_set());
            let first = graph.typed_constant(0.0, sumout_ir::Ty::Index);
            let is_empty = self.session().sizes().count(&site.order()) == 0;
            let value = if is_empty {
                graph.constant(f64::NAN)
            } else {
                site.order()
                    .into_iter()
                    .fold(site.value, |value, dim| graph.gather(value, dim, first))
            };
            outputs.extend([value, total].map(|node| rewrite.apply(&mut graph, node)));
        }
        let count = outputs.len();
        let numbers: Vec<f64> = self.replay(graph, outputs, &[], |runner| {
            runner
                .run(0)
                .map(|()| (0..count).map(|at| runner.machine.scalar(runner.query, at)).collect())
        })?;
        let session = self.session();
        Ok(SiteTable::new(&session.record.graph, session.sizes(), sites, &numbers))
    }
}
