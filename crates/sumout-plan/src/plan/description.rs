//! The memory that describes a program: its sites, its graph, its plans and the loaded code.

use sumout_ir::Graph;

use super::definition::{Target, TargetKind};

/// What the description takes for each node at its peak, which is while it is planned or loaded.
/// Sites and instructions grow in step with the nodes, so this holds to a factor of 1.5 for most
/// models, and it is known before any plan is made.
const BYTES_PER_NODE: usize = 165;

/// The same on an executor that keeps its instructions unpacked.
const BYTES_PER_UNPACKED_NODE: usize = 370;

/// What a node takes in the graph alone.
const BYTES_PER_TRACED_NODE: usize = 50;

/// What it takes for each dimension, such as that of a summed-out site, which has regions of its own.
const BYTES_PER_DIM: usize = 1000;

/// This much goes uncounted, like the stack and the code of the process. It holds any model that is
/// not written in a long loop, so the budget of such a model is for its numbers alone.
const UNCOUNTED: usize = 4_000_000;

/// An estimate of the bytes that a trace needs, beyond the first few million, if it has `graph` so
/// far and `other_bytes` besides. Its program will need at least what the graph alone calls for.
pub fn tracing_bytes(graph: &Graph, other_bytes: usize) -> usize {
    let held = graph.node_count() * BYTES_PER_TRACED_NODE + other_bytes;
    held.max(all_bytes(graph, BYTES_PER_NODE)).saturating_sub(UNCOUNTED)
}

/// The least that [`Target::description_bytes`] can be once `graph` has `more_nodes`.
pub fn rewriting_bytes(graph: &Graph, more_nodes: usize) -> usize {
    (all_bytes(graph, BYTES_PER_NODE) + more_nodes * BYTES_PER_NODE).saturating_sub(UNCOUNTED)
}

fn all_bytes(graph: &Graph, per_node: usize) -> usize {
    graph.node_count() * per_node + graph.dim_ids().count() * BYTES_PER_DIM
}

impl Target {
    /// An estimate of the bytes that describe the program of `graph`, beyond the first few million.
    pub fn description_bytes(&self, graph: &Graph) -> usize {
        let per_node = match self.kind {
            TargetKind::Cpu { .. } | TargetKind::Evaluator => BYTES_PER_NODE,
            TargetKind::Gpu(_) | TargetKind::Unfused => BYTES_PER_UNPACKED_NODE,
        };
        all_bytes(graph, per_node).saturating_sub(UNCOUNTED)
    }
}
