//! From a posterior to kept draws.

use sumout_model::Result;
use sumout_objective::forward::kept_names;

use super::draws::{Draws, Summary};
use super::question::Basis;
use super::state::Posterior;
use crate::store::{Keep, Recorder, Run, describe_outputs, encode_outputs, model_parameters};

impl Posterior<'_> {
    /// Makes the draws and keeps them as one chain: for a summary, for ArviZ, or to start a
    /// sampler.
    pub fn keep(&mut self, keep: &Keep) -> Result<Draws> {
        let mut question = self.question()?;
        let names = kept_names(&question.model, keep.names());
        let kept = question.outputs(Basis::Posterior, &names)?;

        let draws = self.source.count;
        let sizes = self.sizes(&question.graph);
        let mut fitted = &*self;
        while let Some(parent) = fitted.parent.as_ref().filter(|_| fitted.is_prediction()) {
            fitted = &parent.posterior;
        }
        let run = Run {
            series: describe_outputs(&kept, &question.graph, &sizes, self.runtime.precision()),
            labels: self.labels.clone(),
            chains: 1,
            draws,
            seed: self.source.seed,
            parameters: model_parameters(&fitted.runtime, &self.objective),
            resources: self.runtime.resources().for_other_data(),
            warnings: self.warnings.clone(),
        };
        let buffers = keep.buffers(&run.series, 1, draws);
        let roots = kept.iter().map(|output| output.node).collect();
        self.over_draws(question, roots, &buffers, |runner| {
            let mut recorder = Recorder::new(keep, run)?;
            let mut row = Vec::new();
            for draw in 0..draws {
                runner.run(draw)?;
                row.clear();
                encode_outputs(&kept, runner.query, 0, &mut row);
                recorder.push(0, &row)?;
            }
            Ok(Draws::new(recorder.finish()?))
        })
    }

    /// The summary of every latent that is not summed out, and of every deterministic value.
    pub fn summary(&mut self) -> Result<Summary> {
        self.keep(&Keep::in_memory())?.summary()
    }
}
