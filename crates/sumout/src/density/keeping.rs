//! From positions to kept draws.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sumout_data::series::Series;
use sumout_ir::random::Key;
use sumout_model::{ErrorKind, Result, new_error};
use sumout_objective::DensityOutputs;
use sumout_plan::{total_bytes, with_buffers};
use sumout_runtime::{Budget, Resources};

use super::evaluate::LogDensity;
use crate::posterior::Draws;
use crate::store::{
    KEEP_LESS, Recorder, Run, Store, describe_outputs, encode_outputs, model_parameters,
};

impl LogDensity {
    /// Turns another sampler's positions into draws, for summaries and criticism. Each chain lists
    /// as many positions, one after another.
    pub fn draws(&mut self, chains: &[impl AsRef<[f64]>]) -> Result<Draws> {
        let dimension = self.dimension();
        let len = chains.first().map_or(0, |chain| chain.as_ref().len());
        let are_equal = chains.iter().all(|chain| chain.as_ref().len() == len);
        if len == 0 || !len.is_multiple_of(dimension) || !are_equal {
            let message = format!(
                "each chain must list the same number of whole positions, of {dimension} numbers \
                 each, and at least one"
            );
            return new_error(ErrorKind::InvalidInput, message).fail();
        }
        let draws = len / dimension;
        let resources = self.runtime.resources().clone();
        let mut recorder = self.recorder(Vec::new(), chains.len(), draws, 0, resources)?;
        let mut row = Vec::new();
        for (chain, positions) in chains.iter().enumerate() {
            for (draw, position) in positions.as_ref().chunks(dimension).enumerate() {
                row.clear();
                self.encode(position, Key::new(!0, (chain * draws + draw) as u64), &mut row)?;
                recorder.push(chain, &row)?;
            }
        }
        let store: Store = recorder.finish()?;
        let held: usize = self.memory().peak_bytes.saturating_add(total_bytes(&store.buffers()));
        let wanted: usize = Draws::buffer_of_review(chains.len(), draws).bytes;
        Draws::reviewed(store, wanted <= self.runtime.resources().spare(held))
    }

    /// Appends what is kept of the draw at `position`.
    pub(crate) fn encode(&mut self, position: &[f64], key: Key, row: &mut Vec<u8>) -> Result<()> {
        self.run(position)?;
        let mut program = self.runtime.load()?;
        program.run(DensityOutputs::KEPT_PHASE, key);
        let first: usize = self.outputs.first_kept();
        program.fetch(first..first + self.outputs.kept.len());
        encode_outputs(&self.outputs.kept, &program, first, row);
        self.runtime.check_calls()
    }

    /// The name and the elements of each kept continuous latent at `position`.
    #[cfg(feature = "nuts")]
    pub(crate) fn latents_at(&mut self, position: &[f64]) -> Result<Vec<(String, Vec<f64>)>> {
        self.run(position)?;
        let mut program = self.runtime.load()?;
        program.run(DensityOutputs::KEPT_PHASE, Key::default());
        let mut latents: Vec<(String, Vec<f64>)> = Vec::new();
        for (output, at) in self.outputs.kept.iter().zip(self.outputs.first_kept()..) {
            if self.outputs.latents.iter().any(|latent| *latent.free.name == output.name) {
                let mut elements: Vec<f64> = Vec::new();
                program.visit(at, &output.order, |_, element| elements.push(element));
                latents.push((output.name.clone(), elements));
            }
        }
        self.runtime.check_calls()?;
        Ok(latents)
    }

    /// A recorder within the budget of `resources`. A sampler's `statistics` come first in a row.
    pub(crate) fn recorder(
        &self,
        statistics: Vec<Series>,
        chains: usize,
        draws: usize,
        seed: u64,
        resources: Resources,
    ) -> Result<Recorder> {
        let Self { runtime, outputs, keep, .. } = self;
        let kept =
            describe_outputs(&outputs.kept, runtime.graph(), runtime.sizes(), runtime.precision());
        let series = [statistics, kept].concat();
        let buffers = keep.buffers(&series, chains, draws);
        let report = with_buffers(self.memory(), &buffers, total_bytes(&buffers));
        Budget { bytes: resources.budget, ..runtime.budget() }.admit(&report, KEEP_LESS)?;

        let labels = runtime.labels().clone();
        let parameters = model_parameters(runtime, &outputs.objective)?;
        let warnings = runtime.warnings().to_vec();
        let spans: FxHashMap<&str, Range<usize>> = self.coordinates().collect();
        let count =
            |own: &Series| spans.get(&*own.name).filter(|_| !own.is_statistic).map(Range::len);
        let coordinates: Vec<usize> = series.iter().map(|own| count(own).unwrap_or(0)).collect();
        let run = Run {
            series,
            labels,
            chains,
            draws,
            seed,
            parameters,
            resources,
            warnings,
            is_independent: false,
            coordinates,
        };
        Recorder::new(keep, run)
    }
}
