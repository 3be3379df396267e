//! The adjoint: reverse-mode differentiation as a rewrite, in which each rule emits ordinary nodes.
//!
//! The pass visits the nodes from the output back to the leaves. Each node's *cotangent*, the
//! gradient of the output in that node, is complete by then, and gives each argument its share.
//!
//! ```text
//! before   y = Sum<rows>(exp(x) × w)
//! after    dy/dx = exp(x) × w,  dy/dw = Sum<rows>(exp(x))
//! ```

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::external::External;
use crate::{Binary, Compound, Graph, NodeId, Op, Origin, Reduction, Ty, Unary};

/// A node times a constant factor. The factor is applied as late as possible, when sums have made
/// the node small.
#[derive(Clone, Copy)]
struct Cotangent {
    node: NodeId,
    factor: f64,
}

impl Cotangent {
    fn scaled(self, factor: f64) -> Self {
        Self { factor: self.factor * factor, ..self }
    }

    fn with(self, node: NodeId) -> Self {
        Self { node, ..self }
    }

    fn times(self, graph: &mut Graph, partial: NodeId) -> Self {
        // Only a moderate factor is deferred, so that the node cannot overflow without it.
        let is_moderate = |number: &f64| (1e-3..=1e3).contains(&(self.factor * number).abs());
        match graph.as_constant(partial).filter(is_moderate) {
            Some(number) => self.scaled(number),
            None => self.with(graph.mul_or_zero(self.node, partial)),
        }
    }

    fn over(self, graph: &mut Graph, divisor: NodeId) -> Self {
        let reciprocal = graph.reciprocal(divisor);
        self.times(graph, reciprocal)
    }

    fn only_where(self, graph: &mut Graph, condition: NodeId) -> Self {
        self.with(graph.select_or(condition, self.node, 0.0))
    }

    fn plus(self, graph: &mut Graph, other: Self) -> Self {
        let ratio = other.factor / self.factor;
        if let Some(patch) = fills_new_position(graph, self.node, other.node) {
            let value = graph.scale(patch.value, ratio);
            return self.with(graph.select(patch.condition, value, self.node));
        }
        let term = graph.scale(other.node, ratio.abs());
        self.with(if ratio < 0.0 { graph.sub(self.node, term) } else { graph.add(self.node, term) })
    }
}

/// A node of the form `select(along == position, value, rest)`, with a constant position.
struct Patch {
    condition: NodeId,
    along: NodeId,
    position: f64,
    value: NodeId,
    rest: NodeId,
}

impl Patch {
    fn of(graph: &Graph, node: NodeId) -> Option<Self> {
        let (Op::Select, &[condition, value, rest]) = (&graph[node].op, &graph[node].args[..])
        else {
            return None;
        };
        let test = &graph[condition];
        if test.op != Op::Binary(Binary::Equal) {
            return None;
        }
        let position = graph.as_constant(test.args[1])?;
        Some(Self { condition, along: test.args[0], position, value, rest })
    }
}

/// `addend` as a patch, if it is 0 except at one constant position, where `sum` is 0. The two can
/// then be joined by a select in place of an addition. The adjoints of lookups at constant
/// positions, such as a layer's gates, have that form.
fn fills_new_position(graph: &Graph, mut sum: NodeId, addend: NodeId) -> Option<Patch> {
    let is_zero = |node: NodeId| graph.as_constant(node) == Some(0.0);
    let new = Patch::of(graph, addend)?;
    if !is_zero(new.rest) {
        return None;
    }
    while !is_zero(sum) {
        let old = Patch::of(graph, sum)?;
        if old.along != new.along || old.position == new.position {
            return None;
        }
        sum = old.rest;
    }
    Some(new)
}

/// The cotangents gathered so far.
#[derive(Default)]
struct Cotangents(FxHashMap<NodeId, Cotangent>);

impl Cotangents {
    fn add(&mut self, graph: &mut Graph, node: NodeId, share: Cotangent) {
        let total = match self.0.get(&node) {
            Some(sum) => sum.plus(graph, share),
            None => share,
        };
        self.0.insert(node, total);
    }

    fn total(&self, graph: &mut Graph, node: NodeId) -> NodeId {
        enter(graph, node);
        match self.0.get(&node) {
            Some(total) => graph.scale(total.node, total.factor),
            None => graph.constant(0.0),
        }
    }
}

/// Attributes the nodes that follow to the adjoint of `node`.
fn enter(graph: &mut Graph, node: NodeId) {
    graph.origin = Origin { adjoint: true, ..graph.origin_of(node).clone() };
}

/// The gradient of the sum of `output`'s elements with respect to each of `leaves`.
///
/// Like any node, a gradient lacks the dimensions along which it is constant.
pub fn gradients(graph: &mut Graph, output: NodeId, leaves: &[NodeId]) -> Vec<NodeId> {
    let cone: Vec<NodeId> = graph.cone(&[output]);
    let is_leaf: FxHashSet<NodeId> = leaves.iter().copied().collect();
    let has_gradient = |node: NodeId| {
        graph[node].ty == Ty::Float && graph[node].op != Op::Compound(Compound::Detach)
    };
    let active = graph.downstream_through(&cone, |node| is_leaf.contains(&node), has_gradient);
    // What the output reads only through a detached node needs no adjoint, not even a carry's.
    let order: Vec<NodeId> = graph.cone_until(&[output], |node| !active[&node]);

    let outer = graph.origin.clone();
    let mut cotangents = Cotangents::default();
    let zero = graph.constant(0.0);
    let one = graph.constant(1.0);
    cotangents.add(graph, output, Cotangent { node: one, factor: 1.0 });

    // The adjoint of a carry is a carry that runs the other way.
    let mut reversed_carries: Vec<(NodeId, NodeId)> = Vec::new();
    for &node in &order {
        if let Some(time) = graph.direction(node)
            && let Some(next) = graph.next_of(node)
        {
            enter(graph, node);
            let state = graph[node].dims.clone();
            let back = graph.carry(time.reversed(), zero, &state);
            let share = graph.sum(back, &state.without(&graph[next].dims));
            cotangents.add(graph, next, Cotangent { node: share, factor: 1.0 });
            reversed_carries.push((node, back));
        }
    }
    let last_visited: FxHashSet<NodeId> = oldest_siblings(graph, &order);
    for &node in order.iter().rev() {
        if let Op::External(external, _) = graph[node].op.clone() {
            if last_visited.contains(&node) {
                through_call(graph, node, &external, &active, &mut cotangents);
            }
            continue;
        }
        let Some(&cotangent) = cotangents.0.get(&node) else { continue };
        enter(graph, node);
        let args = graph[node].args.clone();
        let is_sum_of_squares = matches!(graph[node].op, Op::Contract(..)) && args[0] == args[1];
        for (slot, &arg) in args.iter().enumerate().filter(|(_, arg)| active[arg]) {
            if let Some(divisor) = divisor(graph, node, slot) {
                let share = through_divisor(graph, node, arg, cotangent);
                cotangents.add(graph, divisor, share);
            } else if !is_sum_of_squares {
                let share = pull_back(graph, node, slot, cotangent);
                cotangents.add(graph, arg, share);
            } else if slot == 0 {
                // Both slots would get the same share, so the first takes it twice.
                let share = pull_back(graph, node, slot, cotangent).scaled(2.0);
                cotangents.add(graph, arg, share);
            }
        }
    }
    for (node, back) in reversed_carries {
        let total = cotangents.total(graph, node);
        graph.bind(back, total);
    }
    let gradients = leaves.iter().map(|&leaf| cotangents.total(graph, leaf)).collect();
    graph.origin = outer;
    gradients
}

/// The first result in `order` of each call of an external function. All the results have their
/// cotangents by the time that the adjoint comes to it.
fn oldest_siblings(graph: &Graph, order: &[NodeId]) -> FxHashSet<NodeId> {
    let mut calls: FxHashSet<(&External, &[NodeId])> = FxHashSet::default();
    let is_oldest = |&node: &NodeId| match &graph[node].op {
        Op::External(external, _) => calls.insert((external, &graph[node].args)),
        _ => false,
    };
    order.iter().copied().filter(is_oldest).collect()
}

/// Gives the `active` inputs of the call that `result` is from their shares of all its results.
fn through_call(
    graph: &mut Graph,
    result: NodeId,
    external: &Arc<External>,
    active: &FxHashMap<NodeId, bool>,
    cotangents: &mut Cotangents,
) {
    let inputs: Vec<NodeId> = graph[result].args.to_vec();
    graph.origin = graph.origin_of(result).clone();
    let results: Vec<NodeId> = graph.results_of_call(external, &inputs);
    let totals: Vec<NodeId> = results.iter().map(|&own| cotangents.total(graph, own)).collect();
    let args: Vec<NodeId> = [&inputs[..], &results, &totals].concat();
    enter(graph, result);
    for (slot, &input) in inputs.iter().enumerate().filter(|(_, input)| active[input]) {
        let node: NodeId = graph.pull_back_external(external, slot, &args);
        cotangents.add(graph, input, Cotangent { node, factor: 1.0 });
    }
}

/// b, if `out` is a × (1 / b) with that reciprocal in `slot`, and a is wider than b.
fn divisor(graph: &Graph, out: NodeId, slot: usize) -> Option<NodeId> {
    let factor = &graph[graph[out].args[slot]];
    let is_reciprocal =
        factor.op == Op::Binary(Binary::Div) && graph.as_constant(factor.args[0]) == Some(1.0);
    let is_wider_product =
        graph[out].op == Op::Binary(Binary::Mul) && factor.dims != graph[out].dims;
    (is_reciprocal && is_wider_product).then(|| factor.args[1])
}

/// The share of b in `out` = a × (1 / b). It is computed from `out`, so that a need not be kept.
fn through_divisor(graph: &mut Graph, out: NodeId, reciprocal: NodeId, g: Cotangent) -> Cotangent {
    let terms = g.times(graph, out);
    let total = graph.sum(terms.node, &graph[out].dims.without(&graph[reciprocal].dims));
    terms.with(total).times(graph, reciprocal).scaled(-1.0)
}

/// What argument `slot` of `out` receives from the cotangent `g` of `out`.
fn pull_back(graph: &mut Graph, out: NodeId, slot: usize, g: Cotangent) -> Cotangent {
    let node = graph[out].clone();
    let x = node.args[slot];
    let spread = match &node.op {
        Op::Unary(function) => unary(graph, *function, x, out, g),
        Op::Compound(function) => compound(graph, *function, x, g),
        Op::Binary(function) | Op::Contract(function, _) => {
            binary(graph, *function, [node.args[0], node.args[1]], slot, out, g)
        }
        Op::Select if slot == 1 => g.only_where(graph, node.args[0]),
        Op::Select => {
            let otherwise = graph.unary(Unary::Not, node.args[0]);
            g.only_where(graph, otherwise)
        }
        Op::Reduce(Reduction::Sum, _) | Op::Sealed | Op::Store(_) | Op::AddInto(_) => g,
        Op::Reduce(Reduction::Max, over) => {
            let is_top = graph.binary(Binary::Equal, x, out);
            let ties = graph.to_float(is_top);
            let ties = graph.sum(ties, over);
            g.over(graph, ties).only_where(graph, is_top)
        }
        Op::Carry(time, _) => {
            let first = graph.at_first_step(g.node, *time);
            let broadcast = node.dims.without(&[time.dim]).without(&graph[x].dims);
            return g.with(graph.sum(first, &broadcast));
        }
        Op::Matrix(..) => return g.with(graph.pull_back_matrix(out, slot, g.node)),
        Op::Rename { from, to } => return g.with(graph.rename(g.node, *to, *from)),
        Op::Shift { .. } if slot == 1 => return g.with(graph.constant(0.0)),
        Op::Shift { from, to } => {
            let back = graph.neg(node.args[1]);
            return g.with(graph.shift(g.node, *to, *from, back));
        }
        Op::Gather(along) => {
            let over = node.dims.without(&graph[x].dims.without(along));
            return g.with(graph.scatter(g.node, along, &node.args[1..], &over));
        }
        Op::Scatter { into, .. } => g.with(graph.gather_many(g.node, into, &node.args[1..])),
        Op::Const(_)
        | Op::Size(_)
        | Op::Iota(_)
        | Op::Input(_)
        | Op::Placeholder(_)
        | Op::Training
        | Op::External(..)
        | Op::Random(..)
        | Op::Affine(..)
        | Op::ToFloat
        | Op::ToIndex(_) => {
            unreachable!("no gradient flows through {:?}", node.op)
        }
    };
    // An argument that was broadcast gets the sum over the dimensions that it lacks.
    let broadcast = graph.loop_dims(out).without(&graph[x].dims);
    spread.with(graph.sum(spread.node, &broadcast))
}

fn unary(graph: &mut Graph, function: Unary, x: NodeId, out: NodeId, g: Cotangent) -> Cotangent {
    match function {
        Unary::Neg => g.scaled(-1.0),
        Unary::Abs => {
            let zero = graph.constant(0.0);
            let is_above = graph.binary(Binary::Less, zero, x);
            let above = graph.to_float(is_above);
            let is_below = graph.binary(Binary::Less, x, zero);
            let below = graph.to_float(is_below);
            let sign = graph.sub(above, below);
            g.times(graph, sign)
        }
        Unary::Square => g.times(graph, x).scaled(2.0),
        Unary::Sqrt => g.over(graph, out).scaled(0.5),
        Unary::Exp => g.times(graph, out),
        Unary::Log => g.over(graph, x),
        Unary::Log1p | Unary::Log1pOfFraction => {
            let shifted = graph.with_number(Binary::Add, x, 1.0);
            g.over(graph, shifted)
        }
        Unary::Tanh => {
            let square = graph.unary(Unary::Square, out);
            let slope = graph.with_number(Binary::Sub, square, 1.0);
            g.times(graph, slope).scaled(-1.0)
        }
        Unary::Sigmoid => {
            let shortfall = graph.with_number(Binary::Sub, out, 1.0);
            let slope = graph.mul(out, shortfall);
            g.times(graph, slope).scaled(-1.0)
        }
        Unary::FiniteOrZero => {
            let finite = graph.is_finite(x);
            g.only_where(graph, finite)
        }
        Unary::Floor | Unary::Not => g.with(graph.constant(0.0)),
    }
}

fn compound(graph: &mut Graph, function: Compound, x: NodeId, g: Cotangent) -> Cotangent {
    let slope = match function {
        Compound::Tangent => return g,
        Compound::Softplus => graph.unary(Unary::Sigmoid, x),
        Compound::Erfcx => graph.compound(Compound::ErfcxSlope, x),
        Compound::LogGamma => {
            let rest = graph.compound(Compound::DigammaRest, x);
            let log = graph.unary(Unary::Log, x);
            graph.add(rest, log)
        }
        Compound::LogGammaRest => graph.compound(Compound::DigammaRest, x),
        Compound::LogFactorialRest => {
            let rest = graph.compound(Compound::DigammaRest, x);
            let reciprocal = graph.reciprocal(x);
            graph.add(rest, reciprocal)
        }
        Compound::Detach | Compound::Unlikely | Compound::DigammaRest | Compound::ErfcxSlope => {
            unreachable!("{function:?} is never differentiated")
        }
    };
    g.times(graph, slope)
}

fn binary(
    graph: &mut Graph,
    function: Binary,
    args: [NodeId; 2],
    slot: usize,
    out: NodeId,
    g: Cotangent,
) -> Cotangent {
    match (function, slot) {
        (Binary::Add, _) | (Binary::Sub, 0) => g,
        (Binary::Sub, _) => g.scaled(-1.0),
        (Binary::Mul | Binary::MulOrZero, _) => g.times(graph, args[1 - slot]),
        (Binary::Div, 0) => g.over(graph, args[1]),
        // Two steps, because the square of the divisor may overflow.
        (Binary::Div, _) => g.over(graph, args[1]).times(graph, out).scaled(-1.0),
        (Binary::Max, _) => {
            let first_wins = graph.binary(Binary::Less, args[1], args[0]);
            let wins = if slot == 0 { first_wins } else { graph.unary(Unary::Not, first_wins) };
            g.only_where(graph, wins)
        }
        (Binary::Less | Binary::LessOrEqual | Binary::Equal | Binary::And | Binary::Or, _) => {
            unreachable!("no gradient flows through {function:?}")
        }
    }
}
