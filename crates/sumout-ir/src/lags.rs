//! Turns each *lag* into a lookup, so that its steps run in parallel. A lag is a carry on no cycle:
//! its next value does not depend on it. The adjoint of a lag is a lag too.
//!
//! ```text
//! before   previous[time] = Carry(start, next: x)
//! after    previous[time] = select(time == 0, start, x[time - 1])
//! ```

use rustc_hash::FxHashSet;

use crate::{Binary, DimId, Dims, Graph, NodeId, Op, Reduction, Rewrite, Time};

/// Some roots, with operations on all the steps at once in place of some carries.
pub struct Shifted {
    /// In the order in which they were given.
    pub roots: Vec<NodeId>,
    /// The dimensions that those ran along.
    pub times: Dims,
}

/// `roots` without lags, or `None` if they have none.
pub fn shift_lags(graph: &mut Graph, roots: &[NodeId]) -> Option<Shifted> {
    let lags: Vec<NodeId> = find(graph, roots);
    if lags.is_empty() {
        return None;
    }
    let is_lag: FxHashSet<NodeId> = lags.iter().copied().collect();
    let mut rewrite = Rewrite::above(graph, &graph.cone(roots), |node| is_lag.contains(&node));
    let mut times = Dims::default();
    let outer = graph.origin.clone();
    for lag in lags {
        let time: Time = graph.direction(lag).expect("a lag is a carry");
        let next: NodeId = graph.next_of(lag).expect("a lag is bound");
        let start: NodeId = rewrite.apply_with(graph, graph[lag].args[0], keep_empty_maxima);
        let next: NodeId = rewrite.apply_with(graph, next, keep_empty_maxima);
        graph.origin = graph.origin_of(lag).clone();
        rewrite.replace(lag, at_step_before(graph, time, start, next));
        times.absorb(&Dims::one(time.dim));
    }
    graph.origin = outer;
    let rebuild = |&root: &NodeId| rewrite.apply_with(graph, root, keep_empty_maxima);
    Some(Shifted { roots: roots.iter().map(rebuild).collect(), times })
}

/// The lags that `roots` need, each after those that it needs itself.
fn find(graph: &Graph, roots: &[NodeId]) -> Vec<NodeId> {
    if graph.carries().next().is_none() {
        return Vec::new();
    }
    let as_lag = |component: Vec<NodeId>| match component[..] {
        [node] if graph.next_of(node).is_some_and(|next| next != node) => Some(node),
        _ => None,
    };
    graph.components(roots).into_iter().rev().filter_map(as_lag).collect()
}

/// `start` at the first step of `time`, and at each other what `next` had at the step before.
fn at_step_before(graph: &mut Graph, time: Time, start: NodeId, next: NodeId) -> NodeId {
    let position: NodeId = graph.iota(time.dim);
    let position: NodeId = graph.to_float(position);
    let step_back: f64 = if time.backwards { 1.0 } else { -1.0 };
    let before: NodeId = graph.with_number(Binary::Add, position, step_back);
    let edge: NodeId = if time.backwards { graph.size(time.dim) } else { graph.constant(-1.0) };
    let is_first: NodeId = graph.binary(Binary::Equal, before, edge);
    let index: NodeId = graph.to_index(before, time.dim);
    let found: NodeId = graph.gather(next, time.dim, index);
    graph.select(is_first, start, found)
}

/// A lookup may lack a dimension that its carry had. The maximum along that must still be -inf if
/// it is empty.
fn keep_empty_maxima(graph: &mut Graph, op: &Op, args: &[NodeId]) -> Option<NodeId> {
    let Op::Reduce(Reduction::Max, over) = op else { return None };
    let lost: Vec<DimId> = over.without(&graph[args[0]].dims).to_vec();
    let mut top: NodeId = graph.max(args[0], over);
    for dim in lost {
        let size: NodeId = graph.size(dim);
        let has_elements: NodeId = graph.is_positive(size);
        top = graph.select_or(has_elements, top, f64::NEG_INFINITY);
    }
    Some(top)
}
