//! Finds the small values of the data alone, so that the data phase computes them once, not every
//! step.
//!
//! ```text
//! each step: mean = Sum(x) / n     =>  when data change: mean = Sum(x) / n
//!            loss = mean * w           each step:        loss = mean * w
//! ```

use sumout_ir::{Graph, NodeId};

use crate::plan::Shapes;

/// Values of more elements are recomputed in each step, so that a fit holds nothing of the data's
/// size but the data.
pub(crate) const WORTH_KEEPING: usize = 1024;

/// The roots of the data phase.
pub(crate) struct Hoisted {
    pub roots: Vec<NodeId>,
    /// How many nodes all the phases need together.
    pub node_count: usize,
}

/// The small values that depend on the data alone and that a step with these `roots` reads.
pub(crate) fn data_only(graph: &Graph, shapes: &Shapes, roots: &[NodeId]) -> Hoisted {
    let cone = graph.cone(roots);
    let varies = graph.varying(&cone);
    let can_be_kept =
        |node: NodeId| !varies[&node] && shapes.capacity.count(&graph[node].dims) <= WORTH_KEEPING;
    let in_each_step = cone.iter().copied().filter(|&node| !can_be_kept(node));
    let mut roots: Vec<NodeId> = in_each_step
        .flat_map(|node| graph.sources(node))
        .chain(roots.iter().copied())
        .filter(|&source| can_be_kept(source) && !graph[source].args.is_empty())
        .collect();
    roots.sort_unstable();
    roots.dedup();
    Hoisted { roots, node_count: cone.len() }
}
