//! Lowering: replaces compound functions and shifts by the operations that every executor has. It
//! runs after the adjoint, which knows their exact derivatives.
//!
//! ```text
//! before   Softplus(x)
//! after    max(x, 0) + ln(1 + exp(-|x|))
//! ```

use rustc_hash::FxHashSet;

use crate::error_function::{FOR_F32, FOR_F64, PIVOT, SLOPE_FOR_F32, SLOPE_FOR_F64};
use crate::stirling::{Stirling, leading_terms};
use crate::{Binary, Compound, Graph, NodeId, Op, Precision, Rewrite, Unary, polynomial};

/// `roots` without any [`Op::Compound`], [`Op::Shift`] or [`Op::Training`], accurate to
/// `precision`.
pub fn lower_compounds(graph: &mut Graph, roots: &[NodeId], precision: Precision) -> Vec<NodeId> {
    let mut rewrite = Rewrite::default();
    let cone: Vec<NodeId> = graph.cone(roots);
    let paired: FxHashSet<NodeId> = paired_sigmoids(graph, &cone);
    // What only a tangent reads is never lowered.
    for node in cone {
        if graph[node].op == Op::Compound(Compound::Tangent) {
            rewrite.replace(node, graph.constant(0.0));
        } else if graph[node].op == Op::Training {
            rewrite.replace(node, graph.truth(true));
        }
    }
    let special = |graph: &mut Graph, old: NodeId, op: &Op, args: &[NodeId]| match op {
        Op::Compound(function) => Some(lower(graph, *function, args[0], precision)),
        Op::Shift { from, to } => Some(graph.shift_by_lookup(args[0], *from, *to, args[1])),
        _ => paired.contains(&old).then(|| sigmoid_from_decay(graph, args[0])),
    };
    let lowered: Vec<NodeId> =
        roots.iter().map(|&root| rewrite.apply_by_node(graph, root, special)).collect();
    // Taking out a `Detach` lets simplification see further, and it may bring in new compounds.
    let is_left = |node: &NodeId| matches!(graph[*node].op, Op::Compound(_) | Op::Shift { .. });
    if graph.cone(&lowered).iter().any(is_left) {
        lower_compounds(graph, &lowered, precision)
    } else {
        lowered
    }
}

fn lower(graph: &mut Graph, function: Compound, x: NodeId, precision: Precision) -> NodeId {
    let series = Stirling::accurate_to(precision);
    match function {
        Compound::Detach | Compound::Unlikely => x,
        Compound::Tangent => graph.constant(0.0),
        Compound::Softplus => {
            let decay = decay(graph, x);
            let ramp = graph.with_number(Binary::Max, x, 0.0);
            let bend = graph.unary(Unary::Log1pOfFraction, decay);
            graph.add(ramp, bend)
        }
        Compound::Erfcx => Erfcx::at(graph, x, precision).value,
        Compound::ErfcxSlope => Erfcx::at(graph, x, precision).slope(graph),
        Compound::LogGamma => {
            let rest = series.log_gamma_rest(graph, x);
            let leading = leading_terms(graph, x);
            graph.add(rest, leading)
        }
        Compound::LogGammaRest => series.log_gamma_rest(graph, x),
        Compound::LogFactorialRest => series.log_factorial_rest(graph, x),
        Compound::DigammaRest => series.digamma_rest(graph, x),
    }
}

/// erfcx(x), with the parts that its derivative shares.
struct Erfcx {
    value: NodeId,
    /// 2 pivot / (x + pivot), which is 1 - t.
    nearness: NodeId,
    t: NodeId,
    /// 1 + 2x.
    divisor: NodeId,
    slope_coefficients: &'static [f64],
}

impl Erfcx {
    fn at(graph: &mut Graph, x: NodeId, precision: Precision) -> Self {
        let (coefficients, slope_coefficients): (&[f64], &[f64]) = match precision {
            Precision::F32 => (&FOR_F32, &SLOPE_FOR_F32),
            Precision::F64 => (&FOR_F64, &SLOPE_FOR_F64),
        };
        let distance = graph.with_number(Binary::Add, x, PIVOT);
        let span = graph.constant(2.0 * PIVOT);
        let nearness = graph.binary(Binary::Div, span, distance);
        let one = graph.constant(1.0);
        let t = graph.sub(one, nearness);
        let divisor = polynomial::build(graph, x, &[1.0, 2.0]);
        let scaled = polynomial::build(graph, t, coefficients);
        let value = graph.binary(Binary::Div, scaled, divisor);
        Self { value, nearness, t, divisor, slope_coefficients }
    }

    fn slope(&self, graph: &mut Graph) -> NodeId {
        let in_t = polynomial::build(graph, self.t, self.slope_coefficients);
        let square = graph.unary(Unary::Square, self.nearness);
        let slope_of_t = graph.scale(square, 0.5 / PIVOT);
        let of_polynomial = graph.mul(in_t, slope_of_t);
        let of_divisor = graph.scale(self.value, -2.0);
        let total = graph.add(of_polynomial, of_divisor);
        graph.binary(Binary::Div, total, self.divisor)
    }
}

/// exp(-|x|).
pub(crate) fn decay(graph: &mut Graph, x: NodeId) -> NodeId {
    let magnitude = graph.unary(Unary::Abs, x);
    let exponent = graph.neg(magnitude);
    graph.unary(Unary::Exp, exponent)
}

/// The sigmoids of a tensor u and of -u, wherever `cone` has both and a softplus of u. They are the
/// slopes of a density in logits, and can all share one exponential. A lone sigmoid is as quick by
/// itself.
fn paired_sigmoids(graph: &Graph, cone: &[NodeId]) -> FxHashSet<NodeId> {
    let arguments = |op: Op| -> FxHashSet<NodeId> {
        let nodes = cone.iter().filter(|&&node| graph[node].op == op);
        nodes.map(|&node| graph[node].args[0]).collect()
    };
    let of_sigmoids = arguments(Op::Unary(Unary::Sigmoid));
    let of_softpluses = arguments(Op::Compound(Compound::Softplus));
    let mut paired: FxHashSet<NodeId> = FxHashSet::default();
    for &negated in &of_sigmoids {
        if let Some(u) = graph.under(Unary::Neg, negated)
            && !graph[u].dims.is_empty()
            && of_sigmoids.contains(&u)
            && of_softpluses.contains(&u)
        {
            paired.extend([u, negated]);
        }
    }
    let is_paired =
        |node: &NodeId| graph.under(Unary::Sigmoid, *node).is_some_and(|x| paired.contains(&x));
    cone.iter().copied().filter(is_paired).collect()
}

fn sigmoid_from_decay(graph: &mut Graph, x: NodeId) -> NodeId {
    let decay = decay(graph, x);
    let total = graph.with_number(Binary::Add, decay, 1.0);
    let larger = graph.reciprocal(total);
    let smaller = graph.mul(decay, larger);
    let (u, if_negative, otherwise) = match graph.under(Unary::Neg, x) {
        Some(u) => (u, larger, smaller),
        None => (x, smaller, larger),
    };
    let is_negative = graph.with_number(Binary::Less, u, 0.0);
    graph.select(is_negative, if_negative, otherwise)
}
