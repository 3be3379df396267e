//! What passes between a runtime and a store: rows of draws, and the model's own parameters.

use rustc_hash::FxHashSet;
use sumout_data::series::{Number, Series};
use sumout_data::tensors::Tensor;
use sumout_ir::{Graph, InputId, NodeId, Precision, Sizes};
use sumout_model::{ErrorKind, Result, new_error};
use sumout_objective::{Objective, Output};
use sumout_plan::text::extents;
use sumout_runtime::{Loaded, Runtime};

use super::contents::Store;
use crate::array::named_sizes;

fn number_type(precision: Precision) -> Number {
    match precision {
        Precision::F32 => Number::F32,
        Precision::F64 => Number::F64,
    }
}

/// The series that keep `outputs`.
pub fn describe_outputs(
    outputs: &[Output],
    graph: &Graph,
    sizes: &Sizes,
    precision: Precision,
) -> Vec<Series> {
    let series = |output: &Output| Series {
        name: output.name.clone(),
        is_statistic: false,
        dims: named_sizes(graph, &output.order, sizes),
        number: number_type(precision),
    };
    outputs.iter().map(series).collect()
}

/// Appends to `row` one draw of `outputs`, which `loaded` has computed from its number `first` on.
pub fn encode_outputs(outputs: &[Output], loaded: &Loaded, first: usize, row: &mut Vec<u8>) {
    let number = number_type(loaded.precision());
    for (at, output) in outputs.iter().enumerate() {
        loaded.visit(first + at, &output.order, |_, element| number.encode(element, row));
    }
}

/// The parameters that the model reads, whatever its guide is.
fn inputs_of_model(runtime: &Runtime, objective: &Objective) -> Vec<InputId> {
    let mut roots: Vec<NodeId> = Vec::new();
    for site in &objective.neutral.sites {
        roots.extend([site.log_density, site.inside, site.scale]);
        roots.extend(&site.masks);
    }
    roots.extend(objective.neutral.deterministics.iter().map(|named| named.node));
    let graph = runtime.graph();
    let read: FxHashSet<NodeId> = graph.cone(&roots).into_iter().collect();
    let parameters = runtime.record().parameters.iter().map(|parameter| parameter.id);
    parameters.filter(|&input| read.contains(&graph.input(input).node)).collect()
}

/// The model's own parameters, unconstrained, to keep with its draws.
pub fn model_parameters(runtime: &Runtime, objective: &Objective) -> Vec<Tensor> {
    let tensor = |input: InputId| Tensor {
        name: runtime.graph().input(input).name.to_string(),
        shape: runtime.shape(input),
        elements: runtime.read(input),
    };
    inputs_of_model(runtime, objective).into_iter().map(tensor).collect()
}

/// Sets the model's own parameters to those that `store` was made with.
pub fn take_parameters(runtime: &mut Runtime, objective: &Objective, store: &Store) -> Result<()> {
    for input in inputs_of_model(runtime, objective) {
        let name = &runtime.graph().input(input).name;
        let shape = runtime.shape(input);
        let matches = |tensor: &&Tensor| tensor.name == **name && tensor.shape == shape;
        let Some(tensor) = store.parameters().iter().find(matches) else {
            let message = format!(
                "the draws were made without a parameter of this name and the shape {shape:?}; use \
                 the model that made them"
            );
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        };
        runtime.write(input, &|at| tensor.elements[at]);
    }
    Ok(())
}

/// The series of `store` for the latent that the parameter `name` holds.
pub fn series_of_latent(runtime: &Runtime, name: &str, store: &Store) -> Result<usize> {
    let at = store.find_value(name)?;
    let parameter = runtime.parameter(name)?;
    let graph = runtime.graph();
    let kept = &store.series()[at].dims;
    let own = named_sizes(graph, &graph.input(parameter.id).order, runtime.sizes());
    if *kept != own {
        let message = format!(
            "its draws are over [{}], but here it is over [{}]; keep all its rows, and use data of \
             the same sizes",
            extents(kept),
            extents(&own)
        );
        let error = new_error(ErrorKind::DimensionMismatch, message);
        return error.site(name).at(parameter.line).fail();
    }
    Ok(at)
}
