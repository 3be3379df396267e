//! How the versions of a loss count their misspeculations.

use sumout_ir::{Graph, NodeId};

/// Unlikely branches, merged complements and products of weights.
pub const SHORTCUT_KINDS: usize = 3;

/// Each kind of shortcut doubles the graph, so a loss with more nodes treats all kinds as one.
const MOST_NODES: usize = 2000;

/// Whether the program of `roots` can afford a version for each choice of shortcuts.
pub fn is_short(graph: &Graph, roots: &[NodeId]) -> bool {
    graph.cone(roots).len() <= MOST_NODES
}

/// The total of each of `kinds`, and then zeros.
pub fn total_counts(graph: &mut Graph, kinds: &[&[NodeId]]) -> [NodeId; SHORTCUT_KINDS] {
    std::array::from_fn(|kind| graph.add_all(kinds.get(kind).copied().unwrap_or_default()))
}
