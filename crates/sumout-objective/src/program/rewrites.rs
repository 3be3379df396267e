//! The rewrites of a finished loss that come before its adjoint.

use sumout_ir::{Graph, Mode, NodeId, merge_logits, merge_lookups};

pub(super) fn ready_for_adjoint(graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let training: Vec<NodeId> = graph.in_mode(roots, Mode::Training);
    let merged: Vec<NodeId> = merge_logits(graph, &training);
    merge_lookups(graph, &merged)
}
