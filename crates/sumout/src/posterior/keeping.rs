//! From a posterior to kept draws.

use sumout_model::Result;
use sumout_objective::forward::kept_names;
use sumout_runtime::Runtime;

use super::draws::{Draws, Summary};
use super::question::Basis;
use super::state::Posterior;
use crate::store::{
    KEEP_LESS, Keep, Recorder, Run, Store, describe_outputs, encode_outputs, model_parameters,
    parameter_buffers, room, row_bytes,
};

impl Posterior<'_> {
    /// Makes the draws and keeps them as one chain: for a summary, for ArviZ, or to start a
    /// sampler.
    pub fn keep(&mut self, keep: &Keep) -> Result<Draws> {
        self.record(keep, None).map(Draws::new)
    }

    /// Makes the draws. Those of a sampler's `run` get its statistics, and its chains if they divide
    /// among those.
    pub(super) fn record(&mut self, keep: &Keep, run: Option<&Store>) -> Result<Store> {
        let keep: &Keep = &keep.on_rank(self.fitted_runtime().ranks());
        let mut question = self.question()?;
        let names = kept_names(&question.model, keep.names());
        let kept = question.outputs(Basis::Posterior, &names)?;

        let draws = self.source.count;
        let sizes = self.sizes(&question.graph);
        let chains: usize =
            run.map(Store::chains).filter(|&own| draws.is_multiple_of(own)).unwrap_or(1);
        let per_chain: usize = draws / chains;
        let of_run =
            run.into_iter().flat_map(|store| (0..store.series().len()).map(move |at| (store, at)));
        let statistics: Vec<(&Store, usize)> =
            of_run.filter(|(store, at)| store.series()[*at].is_statistic).collect();
        let mut series = describe_outputs(&kept, &question.graph, &sizes, self.runtime.precision());
        series.extend(statistics.iter().map(|(store, at)| store.series()[*at].clone()));
        let mut buffers = keep.buffers(&series, chains, per_chain);
        let fitted = self.fitted_runtime();
        buffers.extend(parameter_buffers(fitted.record(), &self.objective, fitted.sizes()));
        self.make_way(&buffers, KEEP_LESS)?;
        let run = Run {
            is_independent: self.has_independent_draws(),
            coordinates: vec![0; series.len()],
            series,
            labels: self.labels.clone(),
            chains,
            draws: per_chain,
            seed: self.source.seed,
            parameters: model_parameters(self.fitted_runtime(), &self.objective)?,
            resources: self.runtime.resources().for_other_data(),
            warnings: self.warnings.clone(),
        };
        let roots = kept.iter().map(|output| output.node).collect();
        self.over_draws(question, roots, &buffers, |runner| {
            let mut row = room(row_bytes(&run.series))?;
            let mut recorder = Recorder::new(keep, run)?;
            let mut values: Vec<f64> = Vec::new();
            for draw in 0..draws {
                runner.run(draw)?;
                row.clear();
                encode_outputs(&kept, runner.query, 0, &mut row);
                for &(store, at) in &statistics {
                    runner.source.read_kept(store, at, draw, &mut values)?;
                    values.iter().for_each(|&own| store.series()[at].number.encode(own, &mut row));
                }
                recorder.push(draw / per_chain, &row)?;
            }
            Ok(recorder.finish()?)
        })
    }

    /// The summary of every latent that is not summed out, and of every deterministic value.
    pub fn summary(&mut self) -> Result<Summary> {
        let run: Option<&Store> = self.source.stored.as_ref().map(|stored| stored.store);
        let draws = Draws::new(self.record(&Keep::in_memory(), run)?);
        self.make_way(&draws.buffers_of_summary(), "keep fewer sites, and summarise those")?;
        draws.summary()
    }

    /// Whether its latents come from a guide, and not from a sampler's chains.
    fn has_independent_draws(&self) -> bool {
        self.source.stored.as_ref().is_none_or(|stored| stored.store.is_independent())
            && self.parent.as_ref().is_none_or(|parent| parent.posterior.has_independent_draws())
    }

    /// The runtime that has the fitted parameters.
    pub(super) fn fitted_runtime(&self) -> &Runtime {
        match self.parent.as_ref().filter(|_| self.is_prediction()) {
            Some(parent) => parent.posterior.fitted_runtime(),
            None => &self.runtime,
        }
    }
}
