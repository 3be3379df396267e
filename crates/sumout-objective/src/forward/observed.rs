//! Works back from an observed value to the input that it is computed from, so that a draw of the
//! site reaches whatever reads either.
//!
//! ```text
//! observed   ln(y) - 1
//! drawn      ln(y) - 1 := draw,   ln(y) := draw + 1,   y := exp(draw + 1)
//! ```

use sumout_ir::{Binary, Dims, Graph, InputId, NodeId, Op, Rewrite, Ty, Unary};
use sumout_model::record::Site;

/// A node that follows from the value of an observed site.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub node: NodeId,
    /// What it is, if the site has the value that was given.
    pub value: NodeId,
}

/// `value` as one of type `ty`. A number becomes an index only by way of its range, so not here.
pub fn converted(graph: &mut Graph, value: NodeId, ty: Ty) -> Option<NodeId> {
    match ty {
        _ if graph[value].ty == ty => Some(value),
        Ty::Float => Some(graph.to_float(value)),
        Ty::Bool => {
            let number = graph.to_float(value);
            Some(graph.with_number(Binary::Equal, number, 1.0))
        }
        Ty::Index => None,
    }
}

fn inputs_of(graph: &Graph, node: NodeId) -> impl Iterator<Item = InputId> {
    graph.cone(&[node]).into_iter().filter_map(|own| match graph[own].op {
        Op::Input(input) => Some(input),
        _ => None,
    })
}

/// Whether each element of `site` has an element of the data to itself.
pub(super) fn has_own_data(graph: &Graph, site: &Site) -> bool {
    graph[site.value].dims == Dims::from(&site.order()[..])
        && graph.fixed_by_data(&[site.value])[&site.value]
        && inputs_of(graph, site.value).next().is_some()
}

/// The value of `site` and the nodes that it can be undone to, each with what `value` makes it.
pub(super) fn targets(graph: &mut Graph, site: &Site, value: NodeId) -> Vec<Target> {
    let mut targets = Vec::new();
    let mut next = has_own_data(graph, site).then_some(Target { node: site.value, value });
    while let Some(Target { node, value }) = next {
        let Some(value) = converted(graph, value, graph[node].ty) else { break };
        targets.push(Target { node, value });
        // An index stays one, since it could not be had back from a number.
        let kept = if graph[node].op == Op::ToFloat { next } else { None };
        next = undo(graph, site, node, kept.map_or(value, |target| target.value));
    }
    targets
}

/// The value of `site`, and then the nodes that it can be undone to.
pub(super) fn sources(graph: &mut Graph, site: &Site) -> Vec<NodeId> {
    targets(graph, site, site.value).into_iter().map(|target| target.node).collect()
}

/// The input that the value of `site` can be undone to, with what `value` makes it.
pub fn source_input(graph: &mut Graph, site: &Site, value: NodeId) -> Option<(InputId, NodeId)> {
    let last = targets(graph, site, value).pop()?;
    let Op::Input(input) = graph[last.node].op else { return None };
    Some((input, last.value))
}

/// The argument of `node` that holds the observation, with what it is if `node` is `value`.
fn undo(graph: &mut Graph, site: &Site, node: NodeId, value: NodeId) -> Option<Target> {
    let args = graph[node].args.clone();
    let value = match graph[node].op {
        Op::ToFloat | Op::ToIndex(_) | Op::Sealed => value,
        Op::Unary(Unary::Neg) => graph.neg(value),
        Op::Unary(Unary::Not) => graph.not(value),
        Op::Unary(Unary::Log) => graph.unary(Unary::Exp, value),
        Op::Unary(Unary::Exp) => graph.unary(Unary::Log, value),
        Op::Unary(Unary::Sqrt) => graph.unary(Unary::Square, value),
        Op::Unary(Unary::Log1p) => {
            let one_more = graph.unary(Unary::Exp, value);
            graph.with_number(Binary::Sub, one_more, 1.0)
        }
        Op::Rename { from, to } => graph.rename(value, to, from),
        Op::Binary(function) => {
            let slot = observed_slot(graph, site, node)?;
            let value = solved(graph, function, slot, args[1 - slot], value)?;
            return Some(Target { node: args[slot], value });
        }
        _ => return None,
    };
    Some(Target { node: args[0], value })
}

/// Which of the two arguments of `node` is the observation: the only one with all its dimensions,
/// or else the only one that reads an input at the same step, or one of the site's name.
fn observed_slot(graph: &Graph, site: &Site, node: NodeId) -> Option<usize> {
    let args = &graph[node].args;
    let only = |holds: &dyn Fn(NodeId) -> bool| match [holds(args[0]), holds(args[1])] {
        [true, false] => Some(0),
        [false, true] => Some(1),
        _ => None,
    };
    let is_whole =
        |arg: NodeId| graph[arg].dims == graph[node].dims && inputs_of(graph, arg).next().is_some();
    let has_its_name =
        |arg: NodeId| inputs_of(graph, arg).any(|input| graph.input(input).name == site.name);
    let is_current = |arg: NodeId| {
        let is_of_other_step =
            |own: NodeId| matches!(graph[own].op, Op::Carry(..) | Op::Shift { .. });
        let mut step = graph.cone_until(&[arg], is_of_other_step).into_iter();
        step.any(|own| matches!(graph[own].op, Op::Input(_)))
    };
    only(&is_whole)
        .or_else(|| only(&|arg| is_whole(arg) && is_current(arg)))
        .or_else(|| only(&|arg| is_whole(arg) && has_its_name(arg)))
}

/// A rewrite of `root` that leaves alone whatever brings values from other elements of the plates of
/// `site`, so that it can replace the site's own element only.
pub(super) fn within_one_step(graph: &Graph, site: &Site, root: NodeId) -> Rewrite {
    let mut rewrite = Rewrite::default();
    for node in graph.cone(&[root]) {
        let is_scan = graph.direction(node).is_some_and(|time| site.plates.contains(&time.dim));
        if is_scan || graph.mixed_dims(node, 0).meets(&site.plates) {
            rewrite.replace(node, node);
        }
    }
    rewrite
}

/// What the latent `site` must be for `node`, which is a location plus a scale times it, to be
/// `value`.
pub fn standardised(graph: &mut Graph, site: &Site, node: NodeId, value: NodeId) -> Option<NodeId> {
    if node == site.value {
        return Some(value);
    }
    let Op::Binary(function) = graph[node].op else { return None };
    let args = graph[node].args.clone();
    let reads_it = |&arg: &NodeId| {
        let step = graph.cone_until(&[arg], |own| graph.direction(own).is_some());
        step.binary_search(&site.value).is_ok()
    };
    let slot = args.iter().position(reads_it)?;
    let value = solved(graph, function, slot, args[1 - slot], value)?;
    standardised(graph, site, args[slot], value)
}

/// The argument at `slot` for which `function` gives `value`, beside the `other`.
fn solved(
    graph: &mut Graph,
    function: Binary,
    slot: usize,
    other: NodeId,
    value: NodeId,
) -> Option<NodeId> {
    Some(match (function, slot) {
        (Binary::Add, _) => graph.sub(value, other),
        (Binary::Sub, 0) => graph.add(value, other),
        (Binary::Sub, _) => graph.sub(other, value),
        (Binary::Mul, _) => graph.binary(Binary::Div, value, other),
        (Binary::Div, 0) => graph.mul(value, other),
        _ => return None,
    })
}
