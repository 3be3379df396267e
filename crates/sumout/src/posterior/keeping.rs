//! From a posterior to kept draws.

use sumout_ir::{Graph, NodeId};
use sumout_model::Result;
use sumout_objective::kept_outputs;

use super::draws::{Draws, Summary};
use super::state::Posterior;
use crate::store::{Keep, Recorder, Run, describe_outputs, encode_outputs, model_parameters};

impl Posterior<'_> {
    /// Makes the draws and keeps them as one chain: for a summary, for ArviZ, or to start a
    /// sampler.
    pub fn keep(&mut self, keep: &Keep) -> Result<Draws> {
        let runtime = &*self.runtime;
        let objective = &self.objective;
        let mut graph = runtime.graph().clone();
        let holds = |graph: &Graph, roots: &[NodeId]| runtime.holds(graph, roots);
        let kept = kept_outputs(objective, runtime.record(), &mut graph, keep.names(), &holds)?;

        let draws = self.source.count;
        let run = Run {
            series: describe_outputs(&kept, &graph, runtime.sizes(), runtime.precision()),
            labels: runtime.labels().clone(),
            chains: 1,
            draws,
            seed: self.source.seed,
            parameters: model_parameters(runtime, objective),
            resources: runtime.resources().for_other_data(),
            warnings: self.warnings().to_vec(),
        };
        let buffers = keep.buffers(&run.series, 1, draws);
        let roots = kept.iter().map(|output| output.node).collect();
        self.over_draws(graph, roots, &buffers, |runner| {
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
