//! How far the elements of some values reach, for estimators that work element by element.

use rustc_hash::FxHashMap;
use sumout_ir::{Dims, Graph, NodeId};

/// For each node of `cone` that depends on any of `values`: the dimensions along which it may depend
/// on other elements of them than its own.
pub fn spread_of(
    graph: &Graph,
    cone: &[NodeId],
    values: &[NodeId],
) -> FxHashMap<NodeId, Option<Dims>> {
    let mut facts: FxHashMap<NodeId, Option<Dims>> =
        values.iter().map(|&value| (value, Some(Dims::default()))).collect();
    graph.propagate(cone, &mut facts, |node, own: &mut Option<Dims>, source, known| {
        let Some(known) = known else { return false };
        let mut mixed: Dims = known.union(graph.direction(node).map(|time| time.dim).as_slice());
        for (slot, &arg) in graph[node].args.iter().enumerate() {
            if arg == source {
                mixed.absorb(&graph.mixed_dims(node, slot));
            }
        }
        let is_new: bool = own.is_none();
        let has_grown: bool = own.get_or_insert_default().absorb(&mixed);
        is_new || has_grown
    });
    facts
}
