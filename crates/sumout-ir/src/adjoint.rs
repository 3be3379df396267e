//! Reverse-mode differentiation as a rewrite: each rule emits ordinary nodes.

use rustc_hash::FxHashMap;

use crate::{Binary, Compound, Graph, NodeId, Op, Origin, Reduction, Ty, Unary};

/// A node times a number. Numbers ride along until a sum has made the node small.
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
        // Only moderate numbers ride, so that holding them back cannot overflow the node.
        let rides = |number: &f64| (1e-3..=1e3).contains(&(self.factor * number).abs());
        match graph.as_constant(partial).filter(rides) {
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
        if let Some([is_there, part]) = fills_new_position(graph, self.node, other.node) {
            let part = graph.scale(part, ratio);
            return self.with(graph.select(is_there, part, self.node));
        }
        let term = graph.scale(other.node, ratio.abs());
        self.with(if ratio < 0.0 { graph.sub(self.node, term) } else { graph.add(self.node, term) })
    }
}

/// Where `addend` is not 0, and its value there, if that is one constant position at which `sum` is 0. The
/// adjoints of lookups at constant positions, such as a layer's gates, have that form.
fn fills_new_position(graph: &Graph, mut sum: NodeId, addend: NodeId) -> Option<[NodeId; 2]> {
    let placed = |node: NodeId| {
        let test = &graph[*graph[node].args.first().filter(|_| graph[node].op == Op::Select)?];
        let position = graph
            .as_constant(*test.args.get(1).filter(|_| test.op == Op::Binary(Binary::Equal))?)?;
        Some((test.args[0], position, graph[node].args[2]))
    };
    let is_zero = |node: NodeId| graph.as_constant(node) == Some(0.0);
    let (along, position, _) = placed(addend).filter(|found| is_zero(found.2))?;
    while !is_zero(sum) {
        sum = placed(sum).filter(|other| other.0 == along && other.1 != position)?.2;
    }
    Some([graph[addend].args[0], graph[addend].args[1]])
}

/// The cotangents gathered so far.
#[derive(Default)]
struct Cotangents(FxHashMap<NodeId, Cotangent>);

impl Cotangents {
    fn add(&mut self, graph: &mut Graph, node: NodeId, share: Cotangent) {
        let total = self.0.get(&node).map_or(share, |sum| sum.plus(graph, share));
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
    let mut order = graph.cone(&[output]);
    let mut active: FxHashMap<NodeId, bool> = leaves.iter().map(|&leaf| (leaf, true)).collect();
    graph.propagate(&order, &mut active, |node, active, _, &source| {
        let flows = graph[node].ty == Ty::Float && graph[node].op != Op::Compound(Compound::Detach);
        flows && source && !std::mem::replace(active, true)
    });
    order.retain(|node| active[node]);

    let outer = graph.origin.clone();
    let mut cotangents = Cotangents::default();
    let zero = graph.constant(0.0);
    let one = graph.constant(1.0);
    cotangents.add(graph, output, Cotangent { node: one, factor: 1.0 });

    // The adjoint of a carry is a carry that runs the other way.
    let mut returning = Vec::new();
    for &node in &order {
        if let (Op::Carry(time, _), Some(next)) = (graph[node].op.clone(), graph.next_of(node)) {
            enter(graph, node);
            let state = graph[node].dims.clone();
            let back = graph.carry(time.reversed(), zero, &state);
            let share = graph.sum(back, &state.without(&graph[next].dims));
            cotangents.add(graph, next, Cotangent { node: share, factor: 1.0 });
            returning.push((node, back));
        }
    }
    for &node in order.iter().rev() {
        let Some(&cotangent) = cotangents.0.get(&node) else { continue };
        enter(graph, node);
        let args = graph[node].args.clone();
        for (slot, &arg) in args.iter().enumerate().filter(|(_, arg)| active[arg]) {
            let (receiver, share) = match divisor(graph, node, slot) {
                Some(divisor) => (divisor, through_divisor(graph, node, arg, cotangent)),
                None if matches!(graph[node].op, Op::Contract(..)) && args[0] == args[1] => {
                    match slot {
                        0 => (arg, pull_back(graph, node, 0, cotangent).scaled(2.0)),
                        _ => continue,
                    }
                }
                None => (arg, pull_back(graph, node, slot, cotangent)),
            };
            cotangents.add(graph, receiver, share);
        }
    }
    for (node, back) in returning {
        let total = cotangents.total(graph, node);
        graph.bind(back, total);
    }
    let gradients = leaves.iter().map(|&leaf| cotangents.total(graph, leaf)).collect();
    graph.origin = outer;
    gradients
}

/// b, if `out` is a × (1 / b) with that reciprocal in `slot`, and a is wider than b.
fn divisor(graph: &Graph, out: NodeId, slot: usize) -> Option<NodeId> {
    let factor = &graph[graph[out].args[slot]];
    let is_reciprocal =
        factor.op == Op::Binary(Binary::Div) && graph.as_constant(factor.args[0]) == Some(1.0);
    (graph[out].op == Op::Binary(Binary::Mul) && is_reciprocal && factor.dims != graph[out].dims)
        .then(|| factor.args[1])
}

/// What that b receives. It comes from the quotient, so that the dividend need not be kept.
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
            return g
                .with(graph.sum(first, &node.dims.without(&[time.dim]).without(&graph[x].dims)));
        }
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
        | Op::Random(..)
        | Op::ToFloat
        | Op::ToIndex(_) => {
            unreachable!("no gradient flows through {:?}", node.op)
        }
    };
    let broadcast = graph.loop_dims(out).without(&graph[x].dims);
    spread.with(graph.sum(spread.node, &broadcast))
}

fn unary(graph: &mut Graph, function: Unary, x: NodeId, out: NodeId, g: Cotangent) -> Cotangent {
    match function {
        Unary::Neg => g.scaled(-1.0),
        Unary::Abs => {
            let zero = graph.constant(0.0);
            let [above, below] = [(zero, x), (x, zero)].map(|(a, b)| {
                let holds = graph.binary(Binary::Less, a, b);
                graph.to_float(holds)
            });
            let sign = graph.sub(above, below);
            g.times(graph, sign)
        }
        Unary::Square => g.times(graph, x).scaled(2.0),
        Unary::Sqrt => g.over(graph, out).scaled(0.5),
        Unary::Exp => g.times(graph, out),
        Unary::Log => g.over(graph, x),
        Unary::Log1p => {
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
        Compound::Softplus => graph.unary(Unary::Sigmoid, x),
        Compound::LogGamma => {
            let rest = graph.compound(Compound::DigammaRest, x);
            let log = graph.unary(Unary::Log, x);
            graph.add(rest, log)
        }
        Compound::LogGammaRest => graph.compound(Compound::DigammaRest, x),
        Compound::Detach | Compound::Unlikely | Compound::DigammaRest => {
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
