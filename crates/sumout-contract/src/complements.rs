//! Σ x a + Σ (1 - x) b as Σ x (a - b) + Σ b, which is one contraction for two.

use sumout_ir::{Binary, Dims, Graph, NodeId, Op, Rewrite, Unary};

/// The rewrite cancels b, so its error grows with b. Beyond this size, or at -∞, it is in doubt.
const LARGEST: f64 = 32.0;
/// The tables must be this many times smaller than the contraction.
const SAVING: f64 = 8.0;

/// x, a, b and the dimensions that are summed, if the two nodes have that form.
fn parts(graph: &Graph, [first, second]: [NodeId; 2]) -> Option<([NodeId; 3], Dims)> {
    let Op::Contract(Binary::MulOrZero, over) = &graph[first].op else { return None };
    let is_complement = |node: NodeId, x: NodeId| {
        graph[node].op == Op::Binary(Binary::Sub)
            && graph.as_constant(graph[node].args[0]) == Some(1.0)
            && graph[node].args[1] == x
    };
    let orders =
        |node: NodeId| [[0, 1], [1, 0]].map(|slots| slots.map(|slot| graph[node].args[slot]));
    let mut pairs = (graph[second].op == graph[first].op).then(|| {
        orders(first).into_iter().flat_map(|own| orders(second).map(|other| (own, other)))
    })?;
    let ([x, a], [_, b]) = pairs.find(|(own, other)| is_complement(other[0], own[0]))?;
    (SAVING * graph.typical_count(&graph[a].dims.union(&graph[b].dims))
        <= graph.typical_count(&graph.loop_dims(first)))
    .then(|| ([x, a, b], over.clone()))
}

/// `log_density` with the rewrite made. Adds to `misspeculations` how many of the tables' entries are too
/// large for it.
pub fn merge_complements(
    graph: &mut Graph,
    log_density: NodeId,
    misspeculations: &mut Vec<NodeId>,
) -> NodeId {
    // Only the sums and masks above a density are searched, so no recurrence is rebuilt.
    let top = graph.cone_until(&[log_density], |node| {
        !matches!(graph[node].op, Op::Binary(Binary::Add) | Op::Select)
    });
    let mut rewrite = Rewrite::default();
    let mut is_changed = false;
    top.iter()
        .flat_map(|&node| graph[node].args.clone())
        .filter(|arg| top.binary_search(arg).is_err())
        .for_each(|arg| rewrite.replace(arg, arg));
    for &node in &top {
        let &[first, second] = &graph[node].args[..] else { continue };
        let Some(([x, a, b], over)) =
            parts(graph, [first, second]).or_else(|| parts(graph, [second, first]))
        else {
            continue;
        };
        let gap = graph.sub(a, b);
        let size = graph.unary(Unary::Abs, b);
        let terms = graph.mul_or_zero(x, gap);
        let is_safe = graph.with_number(Binary::LessOrEqual, size, LARGEST);
        let sums = [terms, b].map(|part| graph.sum(part, &over));
        let is_unreliable = graph.unary(Unary::Not, is_safe);
        let count = graph.to_float(is_unreliable);
        misspeculations.push(graph.sum(count, &graph[count].dims.clone()));
        rewrite.replace(node, graph.add(sums[0], sums[1]));
        is_changed = true;
    }
    if is_changed { rewrite.apply(graph, log_density) } else { log_density }
}
