//! The rewrites of a finished loss that come before its adjoint.

use sumout_ir::{Graph, NodeId, merge_logits, merge_lookups};

pub(super) fn ready_for_adjoint(graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let merged: Vec<NodeId> = merge_logits(graph, roots);
    merge_lookups(graph, &merged)
}
