//! Applies a module while a model is traced: declares its parameters, and records a call for each
//! mode.

use std::panic::Location;
use std::sync::Arc;

use burn_core::module::AutodiffModule;
use burn_core::tensor::backend::AutodiffBackend;
use sumout_model::external::{Argument, Call, Grouping, Layer};
use sumout_model::mode::{Statistic, is_training, within_lengths};
use sumout_model::{Dim, IntoDims, Value};

use crate::evaluating::Evaluating;
use crate::module::{BurnModule, Template};
use crate::training::Training;

/// A query gives a module this many rows at a time, so that its memory does not grow with them.
const ROWS_OF_A_QUERY: usize = 256;

/// A [`BurnModule`] with some of its inputs; made by [`BurnModule::call`].
///
/// The dimensions that are listed for an input or an output are the axes of its tensor after the
/// first. All other dimensions of the inputs make up that first axis, and the outputs have them
/// too.
#[must_use]
pub struct BurnCall<B: AutodiffBackend, M: AutodiffModule<B>> {
    network: BurnModule<B, M>,
    name: String,
    inputs: Vec<Argument>,
}

impl<B: AutodiffBackend, M: AutodiffModule<B>> std::fmt::Debug for BurnCall<B, M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BurnCall").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B> + 'static> BurnModule<B, M> {
    /// Starts to apply it, with its parameters under `name`. Calls of one name share them.
    pub fn call(&self, name: &str) -> BurnCall<B, M> {
        BurnCall { network: self.clone(), name: name.into(), inputs: Vec::new() }
    }
}

impl<B: AutodiffBackend, M: AutodiffModule<B> + 'static> BurnCall<B, M> {
    /// Adds the next input. A row that has a NaN is not given to the module, and gets NaN.
    pub fn input(mut self, value: Value, dims: impl IntoDims) -> Self {
        self.inputs.push(Argument { value, dims: dims.into_dims(), is_weight: false });
        self
    }

    /// The output of a module that has one.
    #[track_caller]
    pub fn output(self, dims: impl IntoDims) -> Value {
        let [output] = self.outputs([dims]);
        output
    }

    /// The outputs of a module that returns a tuple.
    #[track_caller]
    pub fn outputs<const COUNT: usize>(self, dims: [impl IntoDims; COUNT]) -> [Value; COUNT] {
        let results: Vec<Vec<Dim>> = dims.map(IntoDims::into_dims).into();
        let outputs: Vec<Value> =
            Layer::trace(&self.name, Location::caller(), |layer| self.record(layer, results));
        std::array::from_fn(|at| outputs[at])
    }

    fn record(&self, layer: &Layer, results: Vec<Vec<Dim>>) -> Vec<Value> {
        let template: &Arc<Template<B, M>> = &self.network.template;
        layer.claim(Arc::as_ptr(template).addr());
        if let Some(message) = self.misfit(results.len()) {
            layer.refuse(message);
        }
        let mut weights: Vec<Argument> = Vec::new();
        let mut statistics: Vec<(Statistic, Vec<Dim>)> = Vec::new();
        for own in &template.weights.all {
            if own.is_statistic {
                statistics.push(layer.statistic(&own.path, &own.shape, &own.start));
            } else {
                weights.push(layer.weight(&own.path, &own.shape, &own.start));
            }
        }
        let arguments = |read: fn(&Statistic) -> Value| -> Vec<Argument> {
            let of_statistic = |(own, dims): &(Statistic, Vec<Dim>)| Argument {
                value: read(own).detach(),
                dims: dims.clone(),
                is_weight: true,
            };
            let given = weights.iter().cloned().chain(statistics.iter().map(of_statistic));
            given.chain(self.inputs.iter().cloned()).collect()
        };

        let scratch_bytes: usize = self.network.scratch_bytes;
        let evaluating = Call {
            name: layer.name().into(),
            function: Arc::new(Evaluating::new(template.clone(), scratch_bytes)),
            inputs: arguments(Statistic::held),
            results: results.clone(),
            summaries: Vec::new(),
            grouping: Grouping::Blocks(ROWS_OF_A_QUERY),
        };
        // Padding must not reach the statistics, and a row whose seed is NaN is left out.
        let rows: Vec<Dim> = layer.rows(&self.inputs);
        let counts: Value = if statistics.is_empty() { true.into() } else { within_lengths(&rows) };
        let seeds: Value = counts.select(layer.seeds(&rows), f64::NAN);
        let seeds = Argument { value: seeds, dims: Vec::new(), is_weight: false };
        let training = Call {
            name: layer.name().into(),
            function: Arc::new(Training::new(template.clone(), scratch_bytes)),
            inputs: [arguments(Statistic::latest), vec![seeds]].concat(),
            results,
            summaries: statistics.iter().map(|(_, dims)| dims.clone()).collect(),
            grouping: if statistics.is_empty() {
                Grouping::Blocks(usize::MAX)
            } else {
                Grouping::Joint
            },
        };
        let evaluated: Vec<Value> = evaluating.outputs();
        let trained: Vec<Value> = training.outputs();
        for ((statistic, _), &next) in statistics.iter().zip(&trained[evaluated.len()..]) {
            statistic.advance(next);
        }
        trained
            .into_iter()
            .zip(evaluated)
            .map(|(a, b)| counts.select(is_training().select(a, b), 0.0))
            .collect()
    }

    /// How the module's functions differ from its inputs and so many `outputs`, if they do.
    fn misfit(&self, outputs: usize) -> Option<String> {
        let Template { train, evaluate, .. } = &*self.network.template;
        let ranks: Vec<usize> = self.inputs.iter().map(|input| 1 + input.dims.len()).collect();
        if let Some(wanted) =
            [&train.input_ranks, &evaluate.input_ranks].into_iter().find(|own| **own != ranks)
        {
            return Some(format!(
                "the module takes tensors of the ranks {wanted:?}, but these inputs have \
                 {ranks:?}, which is one for the rows and one for each dimension listed; make the \
                 two agree"
            ));
        }
        let counts = [&train.output_ranks, &evaluate.output_ranks].map(Vec::len);
        let count: usize = counts.into_iter().find(|&count| count != outputs)?;
        Some(format!("the module has {count} outputs, not {outputs}; list the dimensions of each"))
    }
}
