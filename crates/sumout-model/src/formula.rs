//! Runs a user's function of values on nodes of a graph whose trace has ended. That is how an
//! optimiser's rule joins a step, after the gradients that it reads have been added.

use std::panic::Location;

use sumout_ir::{DimId, Dims, Graph, NodeId, Op, Origin};

use crate::recorded::Record;
use crate::tracer::{Entry, attempt, make, on_behalf_of, trace};
use crate::{Dim, ErrorKind, Outline, Result, Value, new_error};

/// An argument of a formula.
pub struct Argument {
    /// Its numbers.
    pub node: NodeId,
    /// The dimensions that the user sees it have.
    pub dims: Dims,
}

/// Adds to `graph` what `function` computes from `arguments` and `dims`, and returns the results
/// as numbers. They are charged to `origin`. After an error, the graph is of no further use.
#[track_caller]
pub fn formula(
    graph: &mut Graph,
    origin: &Origin,
    arguments: &[Argument],
    dims: &[DimId],
    function: impl FnOnce(&[Value], &[Dim]) -> Vec<Value>,
) -> Result<Vec<NodeId>> {
    let line: &Location = origin.location.unwrap_or(Location::caller());
    let old_dims: usize = graph.dim_ids().count();
    let old_nodes: usize = graph.node_count();
    let mut results: Vec<NodeId> = Vec::new();
    let record: Record = trace(Outline::default(), |_| {
        let handles: Option<Vec<Dim>> = attempt(|tracer| {
            tracer.record.graph = std::mem::take(graph);
            Ok(tracer.dim_handles(dims))
        });
        on_behalf_of(origin.site.as_deref(), line, || {
            let value = |own: &Argument| make(|_| Ok(Entry::new(own.node, own.dims.clone())));
            let values: Vec<Value> = arguments.iter().map(value).collect();
            for result in function(&values, &handles.unwrap_or_default()) {
                results.extend(attempt(|tracer| Ok(tracer.number(result)?.node)));
            }
        });
    })?;

    let new_nodes: Vec<NodeId> = record.graph.cone_until(&results, |node| node.index() < old_nodes);
    // Its results are stored in place, so an element must not read its neighbours one by one.
    let reads_neighbours = |&node: &NodeId| match &record.graph[node].op {
        Op::Carry(..) | Op::Shift { .. } | Op::Rename { .. } | Op::Matrix(..) => true,
        // Its failure would be known only once the results are stored.
        Op::External(..) => true,
        Op::Gather(along) => along.iter().any(|dim| dims.contains(dim)),
        _ => false,
    };
    // Nothing else of this record is kept, so a formula must need nothing but its nodes.
    let declares: bool = !record.model.is_empty()
        || !record.inputs.is_empty()
        || !record.parameters.is_empty()
        || record.graph.dim_ids().count() > old_dims;
    if declares || new_nodes.iter().any(reads_neighbours) {
        let message: &str = "it declares a dimension or a table, scans, slices, looks up or calls \
                             an operation; use only arithmetic and reductions";
        let site: &str = origin.site.as_deref().unwrap_or_default();
        return new_error(ErrorKind::InvalidSetting, message).site(site).at(line).fail();
    }
    *graph = record.graph;
    graph.origin = origin.clone();
    Ok(results)
}
