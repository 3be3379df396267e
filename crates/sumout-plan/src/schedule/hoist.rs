//! Finds the small values of the data alone, so that the data phase computes them once, not every
//! step.
//!
//! ```text
//! each step: mean = Sum(x) / n     =>  when data change: mean = Sum(x) / n
//!            loss = mean * w           each step:        loss = mean * w
//! ```

use sumout_ir::{Graph, MatrixOp, NodeId, Op};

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
    let is_small = |node: NodeId| shapes.capacity.count(&graph[node].dims) <= WORTH_KEEPING;
    let can_be_kept =
        |node: NodeId| !varies[&node] && (is_small(node) || is_kept_at_any_size(&graph[node].op));
    let in_each_step = graph.cone_until(roots, can_be_kept).into_iter();
    let mut roots: Vec<NodeId> = in_each_step
        .flat_map(|node| graph.sources(node))
        .chain(roots.iter().copied())
        .filter(|&source| can_be_kept(source) && !graph[source].args.is_empty())
        .collect();
    roots.sort_unstable();
    roots.dedup();
    Hoisted { roots, node_count: cone.len() }
}

/// A factor or a call takes far longer to compute than to read. A sealed value is one that a
/// rewrite wants kept, such as a sum over each group's rows.
fn is_kept_at_any_size(op: &Op) -> bool {
    matches!(op, Op::Sealed | Op::Matrix(MatrixOp::Cholesky, _) | Op::External(..))
}
