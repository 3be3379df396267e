//! Merges the two halves of a Bernoulli density in logits, which then takes half the operations.
//! It runs before the adjoint, and states the slopes outright.
//!
//! ```text
//! before   x × -softplus(-u) + (1 - x) × -softplus(u)
//! after    -(ln(1 + exp(-|u|)) + u × ([u ≥ 0] - x))
//! ```

use crate::compound::decay;
use crate::sharing::{Shared, rebuild_above};
use crate::{Binary, Compound, Graph, NodeId, Op, Unary};

/// `roots` with each such density merged, if its logits have all the dimensions of its outcomes.
/// Otherwise the softpluses are the smaller part of the work, and stay apart.
pub fn merge_logits(graph: &mut Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let is_softplus = |op: &Op| *op == Op::Compound(Compound::Softplus);
    if !graph.signatures().any(|own| is_softplus(&own.op) && !own.dims.is_empty()) {
        return roots.to_vec();
    }
    let cone: Vec<NodeId> = graph.cone(roots);
    let is_picked = |graph: &Graph, node: NodeId| {
        Density::find(graph, &graph[node].op, &graph[node].args).is_some()
    };
    let build = |graph: &mut Graph, _: &Shared, op: &Op, args: &[NodeId]| {
        Density::find(graph, op, args).map(|density| density.merged(graph))
    };
    rebuild_above(graph, roots, &cone, is_picked, build)
}

struct Density {
    outcome: NodeId,
    logits: NodeId,
}

/// The w and the v of `node`, if it is w × -softplus(v).
fn weighted_softplus(graph: &Graph, node: NodeId) -> Option<(NodeId, NodeId)> {
    let (Op::Binary(Binary::MulOrZero), &[a, b]) = (&graph[node].op, &graph[node].args[..]) else {
        return None;
    };
    [(a, b), (b, a)].into_iter().find_map(|(weight, factor)| {
        let softplus = &graph[graph.under(Unary::Neg, factor)?];
        (softplus.op == Op::Compound(Compound::Softplus)).then(|| (weight, softplus.args[0]))
    })
}

impl Density {
    fn find(graph: &Graph, op: &Op, args: &[NodeId]) -> Option<Self> {
        let (Op::Binary(Binary::Add), &[a, b]) = (op, args) else { return None };
        Self::of_halves(graph, a, b).or_else(|| Self::of_halves(graph, b, a))
    }

    fn of_halves(graph: &Graph, of_one: NodeId, of_zero: NodeId) -> Option<Self> {
        let (outcome, negated) = weighted_softplus(graph, of_one)?;
        let (complement, logits) = weighted_softplus(graph, of_zero)?;
        let are_opposite: bool = graph.under(Unary::Neg, negated) == Some(logits)
            || graph.under(Unary::Neg, logits) == Some(negated);
        let fits: bool = are_opposite
            && graph.is_complement(complement, outcome)
            && graph[outcome].dims.within(&graph[logits].dims);
        fits.then_some(Self { outcome, logits })
    }

    fn merged(self, graph: &mut Graph) -> NodeId {
        let Self { outcome, logits } = self;
        let zero: NodeId = graph.constant(0.0);
        let expects_one: NodeId = graph.binary(Binary::LessOrEqual, zero, logits);
        let expected: NodeId = graph.to_float(expects_one);
        let miss: NodeId = graph.sub(expected, outcome);

        let odds: NodeId = decay(graph, logits);
        let bend: NodeId = graph.unary(Unary::Log1pOfFraction, odds);
        let ramp: NodeId = graph.mul_or_zero(miss, logits);
        let cost: NodeId = graph.add(bend, ramp);

        // The probability of the outcome that is not expected, which is exact however small it is.
        let total: NodeId = graph.with_number(Binary::Add, odds, 1.0);
        let doubt: NodeId = graph.binary(Binary::Div, odds, total);
        let lowered: NodeId = graph.sub(miss, doubt);
        let raised: NodeId = graph.add(miss, doubt);
        let in_logits: NodeId = graph.select(expects_one, lowered, raised);
        let in_outcome: NodeId = graph.neg(logits);

        let mut cost: NodeId = graph.compound(Compound::Detach, cost);
        for (variable, slope) in [(logits, in_logits), (outcome, in_outcome)] {
            let tangent: NodeId = graph.compound(Compound::Tangent, variable);
            let slope: NodeId = graph.compound(Compound::Detach, slope);
            let term: NodeId = graph.mul_or_zero(tangent, slope);
            cost = graph.add(cost, term);
        }
        graph.neg(cost)
    }
}
