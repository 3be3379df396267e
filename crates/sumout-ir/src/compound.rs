//! Lowering: replaces compound functions and shifts by the operations that every executor has. It
//! runs after the adjoint, which knows their exact derivatives.
//!
//! ```text
//! before   Softplus(x)
//! after    max(x, 0) + ln(1 + exp(-|x|))
//! ```

use std::f64::consts::TAU;

use crate::{Binary, Compound, Graph, NodeId, Op, Precision, Rewrite, Unary};

/// B₂, B₄, ..: the Bernoulli numbers of Stirling's series.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// `roots` without any [`Op::Compound`] or [`Op::Shift`], accurate to `precision`.
pub fn lower_compounds(graph: &mut Graph, roots: &[NodeId], precision: Precision) -> Vec<NodeId> {
    // At `start`, the first term left out is below the rounding error.
    let series = match precision {
        Precision::F32 => Stirling { start: 3, terms: 4 },
        Precision::F64 => Stirling { start: 9, terms: 7 },
    };
    let mut rewrite = Rewrite::default();
    let special = |graph: &mut Graph, op: &Op, args: &[NodeId]| match op {
        Op::Compound(function) => Some(lower(graph, *function, args[0], series)),
        Op::Shift { from, to } => Some(graph.shift_by_lookup(args[0], *from, *to, args[1])),
        _ => None,
    };
    let lowered: Vec<NodeId> =
        roots.iter().map(|&root| rewrite.apply_with(graph, root, special)).collect();
    // Taking out a `Detach` lets simplification see further, and it may bring in new compounds.
    let is_left = |node: &NodeId| matches!(graph[*node].op, Op::Compound(_) | Op::Shift { .. });
    if graph.cone(&lowered).iter().any(is_left) {
        lower_compounds(graph, &lowered, precision)
    } else {
        lowered
    }
}

fn lower(graph: &mut Graph, function: Compound, x: NodeId, series: Stirling) -> NodeId {
    match function {
        Compound::Detach | Compound::Unlikely => x,
        Compound::Softplus => {
            let magnitude = graph.unary(Unary::Abs, x);
            let exponent = graph.neg(magnitude);
            let decay = graph.unary(Unary::Exp, exponent);
            let ramp = graph.with_number(Binary::Max, x, 0.0);
            let bend = graph.unary(Unary::Log1p, decay);
            graph.add(ramp, bend)
        }
        Compound::LogGamma => {
            let rest = series.log_gamma_rest(graph, x);
            let leading = leading_terms(graph, x);
            graph.add(rest, leading)
        }
        Compound::LogGammaRest => series.log_gamma_rest(graph, x),
        Compound::DigammaRest => series.digamma_rest(graph, x),
    }
}

/// x ln x - x.
fn leading_terms(graph: &mut Graph, x: NodeId) -> NodeId {
    let log = graph.unary(Unary::Log, x);
    let product = graph.mul_or_zero(x, log);
    graph.sub(product, x)
}

/// Stirling's series, used from `start` upwards; Γ(x + 1) = x Γ(x) raises smaller arguments by
/// `start`.
#[derive(Clone, Copy)]
struct Stirling {
    start: u32,
    terms: usize,
}

/// An argument that is large enough for the series.
struct Raised {
    /// Whether it had to be raised.
    is_small: NodeId,
    y: NodeId,
}

impl Stirling {
    fn raise(self, graph: &mut Graph, x: NodeId) -> Raised {
        let is_small = graph.with_number(Binary::Less, x, self.start.into());
        let raised = graph.with_number(Binary::Add, x, self.start.into());
        Raised { is_small, y: graph.select(is_small, raised, x) }
    }

    /// x, x + 1, ..: the factors by which Γ grows as x is raised.
    fn factors(self, graph: &mut Graph, x: NodeId) -> Vec<NodeId> {
        (0..self.start).map(|step| graph.with_number(Binary::Add, x, step.into())).collect()
    }

    /// Σₖ B₂ₖ / divisor(2k) × r^(2k - 2).
    fn tail(self, graph: &mut Graph, r: NodeId, divisor: fn(f64) -> f64) -> NodeId {
        let square = graph.unary(Unary::Square, r);
        let zero = graph.constant(0.0);
        let mut sum = zero;
        for k in (0..self.terms).rev() {
            if sum != zero {
                sum = graph.mul(sum, square);
            }
            let coefficient = BERNOULLI[k] / divisor(2.0 * (k + 1) as f64);
            sum = graph.with_number(Binary::Add, sum, coefficient);
        }
        sum
    }

    /// ½ ln(2π / y) + Σₖ B₂ₖ / (2k (2k - 1) y^(2k - 1)).
    fn log_gamma_rest(self, graph: &mut Graph, x: NodeId) -> NodeId {
        let Raised { is_small, y } = self.raise(graph, x);
        let r = graph.reciprocal(y);
        let tail = self.tail(graph, r, |n| n * (n - 1.0));
        let tail = graph.mul(tail, r);
        let log = graph.unary(Unary::Log, y);
        let half_log = graph.scale(log, 0.5);
        let tail = graph.with_number(Binary::Add, tail, 0.5 * TAU.ln());
        let at_y = graph.sub(tail, half_log);

        let mut product = x;
        for factor in self.factors(graph, x).into_iter().skip(1) {
            product = graph.mul(product, factor);
        }
        let log_product = graph.unary(Unary::Log, product);
        let above = leading_terms(graph, y);
        let below = leading_terms(graph, x);
        let growth = graph.sub(above, below);
        let correction = graph.sub(growth, log_product);
        let correction = graph.select_or(is_small, correction, 0.0);
        graph.add(at_y, correction)
    }

    /// -1 / 2y - Σₖ B₂ₖ / (2k y^2k).
    fn digamma_rest(self, graph: &mut Graph, x: NodeId) -> NodeId {
        let Raised { is_small, y } = self.raise(graph, x);
        let r = graph.reciprocal(y);
        let tail = self.tail(graph, r, |n| n);
        let tail = graph.mul(tail, r);
        let tail = graph.with_number(Binary::Add, tail, 0.5);
        let deficit = graph.mul(tail, r);

        let log_y = graph.unary(Unary::Log, y);
        let log_x = graph.unary(Unary::Log, x);
        let mut correction = graph.sub(log_y, log_x);
        for factor in self.factors(graph, x) {
            let reciprocal = graph.reciprocal(factor);
            correction = graph.sub(correction, reciprocal);
        }
        let correction = graph.select_or(is_small, correction, 0.0);
        graph.sub(correction, deficit)
    }
}
