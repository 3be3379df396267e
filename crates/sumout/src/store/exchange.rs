//! What passes between a runtime and a store: rows of draws, and the model's own parameters.

use rustc_hash::FxHashSet;
use sumout_data::series::{Number, Series};
use sumout_data::tensors::Tensor;
use sumout_ir::{Graph, InputId, NodeId, Op, Precision, Sizes};
use sumout_model::labels::{Axis, check_same_meaning, not_one_of, positions, rearranged};
use sumout_model::record::Record;
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_objective::{Objective, Output};
use sumout_plan::text::extents;
use sumout_plan::{BufferReport, BufferRole, host_buffer};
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
fn inputs_of_model(record: &Record, objective: &Objective) -> Vec<InputId> {
    let mut roots: Vec<NodeId> = Vec::new();
    for site in &objective.neutral.sites {
        roots.extend([site.log_density, site.inside, site.scale]);
        roots.extend(&site.masks);
    }
    roots.extend(objective.neutral.deterministics.iter().map(|named| named.node));
    let graph = &record.graph;
    let read: FxHashSet<NodeId> = graph.cone(&roots).into_iter().collect();
    let parameters = record.parameters.iter().map(|parameter| parameter.id);
    parameters.filter(|&input| read.contains(&graph.input(input).node)).collect()
}

/// The model's own parameters, unconstrained, to keep with its draws.
pub fn model_parameters(runtime: &Runtime, objective: &Objective) -> Result<Vec<Tensor>> {
    let tensor = |input: InputId| {
        Ok(Tensor {
            name: runtime.graph().input(input).name.to_string(),
            shape: runtime.shape(input),
            elements: runtime.try_read(input)?,
        })
    };
    inputs_of_model(runtime.record(), objective).into_iter().map(tensor).collect()
}

/// The memory that [`model_parameters`] take.
pub fn parameter_buffers(
    record: &Record,
    objective: &Objective,
    sizes: &Sizes,
) -> Vec<BufferReport> {
    let buffer = |input: InputId| {
        let declared = record.graph.input(input);
        let dims = named_sizes(&record.graph, &declared.order, sizes);
        host_buffer(&declared.name, BufferRole::Parameter, dims, size_of::<f64>())
    };
    inputs_of_model(record, objective).into_iter().map(buffer).collect()
}

/// Sets the model's own parameters to those that `store` was made with, each element by its labels.
pub fn take_parameters(runtime: &mut Runtime, objective: &Objective, store: &Store) -> Result<()> {
    let inputs = inputs_of_model(runtime.record(), objective);
    if !inputs.is_empty() {
        check_same_meaning(runtime.record(), store.labels(), runtime.labels())?;
    }
    for input in inputs {
        let name = &runtime.graph().input(input).name;
        let tensor = store.parameters().iter().find(|tensor| tensor.name == **name);
        let axes = tensor.map(|tensor| match_axes(runtime, input, store, &tensor.shape));
        let Some((tensor, axes)) = tensor.zip(axes.transpose()?.flatten()) else {
            let message = format!(
                "the draws were made without a parameter of this name and the shape {:?}; use the \
                 model that made them",
                runtime.shape(input)
            );
            return new_error(ErrorKind::InvalidInput, message).site(name).fail();
        };
        if axes.iter().all(Axis::is_unchanged) {
            runtime.write(input, &|at| tensor.elements[at]);
        } else {
            check_can_move(runtime, input)?;
            let elements = rearranged(&tensor.elements, &axes);
            runtime.write(input, &|at| elements[at]);
        }
    }
    Ok(())
}

/// Refuses to rearrange a parameter whose constraint depends on the order of its elements.
fn check_can_move(runtime: &Runtime, input: InputId) -> Result<()> {
    let graph = runtime.graph();
    let name = &graph.input(input).name;
    let parameter = runtime.parameter(name)?;
    let uses_order = |&node: &NodeId| {
        matches!(graph[node].op, Op::Iota(_) | Op::Shift { .. } | Op::Carry(..) | Op::Matrix(..))
    };
    if !graph.cone(&[parameter.value]).iter().any(uses_order) {
        return Ok(());
    }
    let message = format!(
        "it is {}, and the draws have its labels in another order; give theirs with `Data::labels`",
        parameter.constraint
    );
    new_error(ErrorKind::InvalidInput, message).site(name).at(parameter.line).fail()
}

/// Where `store` has each position of `input`, in elements of the shape `kept`. Dimensions that
/// both have labelled are matched by label. None if the sizes of the others differ.
fn match_axes(
    runtime: &Runtime,
    input: InputId,
    store: &Store,
    kept: &[usize],
) -> Result<Option<Vec<Axis>>> {
    let declared = runtime.graph().input(input);
    let mut axes = Vec::new();
    for (&dim, &size) in declared.order.iter().zip(kept) {
        let name = runtime.graph().dim_name(dim);
        let both = runtime.labels().get(name).zip(store.labels().get(name));
        let mut axis = Axis::unchanged(size);
        if let Some((own, theirs)) = both.filter(|(own, theirs)| own != theirs) {
            axis.sources = positions(own, theirs).or_else(|label| {
                let message = format!(
                    "in the draws, {}; correct it, or use draws that have it",
                    not_one_of(label, name, theirs)
                );
                new_error(ErrorKind::InvalidInput, message).site(&declared.name).fail::<_, Error>()
            })?;
        }
        let fits = axis.sources.len() == runtime.sizes()[dim];
        if !fits || axis.sources.iter().any(|&source| source >= size) {
            return Ok(None);
        }
        axes.push(axis);
    }
    Ok((kept.len() == declared.order.len()).then_some(axes))
}

/// A series of a store, matched to a latent.
struct Matched {
    series: usize,
    axes: Vec<Axis>,
}

/// The series of `store` for the latent that the parameter `name` holds.
fn match_latent(runtime: &Runtime, name: &str, store: &Store) -> Result<Matched> {
    let series = store.find_value(name)?;
    let parameter = runtime.parameter(name)?;
    let graph = runtime.graph();
    let kept = &store.series()[series].dims;
    let own = named_sizes(graph, &graph.input(parameter.id).order, runtime.sizes());
    let shape: Vec<usize> = kept.iter().map(|&(_, size)| size).collect();
    if kept.iter().map(|(dim, _)| dim).eq(own.iter().map(|(dim, _)| dim))
        && let Some(axes) = match_axes(runtime, parameter.id, store, &shape)?
    {
        return Ok(Matched { series, axes });
    }
    let message = format!(
        "its draws are over [{}], but here it is over [{}]; keep all its rows, and use data of the \
         same sizes",
        extents(kept),
        extents(&own)
    );
    new_error(ErrorKind::DimensionMismatch, message).site(name).at(parameter.line).fail()
}

/// The series of `store` whose draws can be written, as they are, to the parameter `name`.
pub fn series_of_latent(runtime: &Runtime, name: &str, store: &Store) -> Result<usize> {
    let Matched { series, axes } = match_latent(runtime, name, store)?;
    if !axes.iter().all(Axis::is_unchanged) {
        let message = "its draws have other labels than these data, or another order; give \
                       theirs with `Data::labels`";
        return new_error(ErrorKind::InvalidInput, message).site(name).fail();
    }
    Ok(series)
}

/// One draw of the latent that the parameter `name` holds, in the order of the runtime's labels.
#[cfg(feature = "nuts")]
pub fn read_latent(
    runtime: &Runtime,
    name: &str,
    store: &Store,
    chain: usize,
    draw: usize,
) -> Result<Vec<f64>> {
    let Matched { series, axes } = match_latent(runtime, name, store)?;
    let mut elements = Vec::new();
    store.read_draw(series, chain, draw, &mut elements)?;
    Ok(rearranged(&elements, &axes))
}
