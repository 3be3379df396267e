//! Sums the terms of the data alone apart from the others, so that a plan can keep their total.
//!
//! ```text
//! before   Sum<rows>(select(kept, f(w, y) - LogFactorialRest(y), 0))
//! after    Sum<rows>(select(kept, f(w, y), 0)) + Sum<rows>(select(kept, -LogFactorialRest(y), 0))
//! ```
//!
//! Two totals lose whatever would have cancelled row by row, as in Σ (y - mean). So only the rests
//! of gamma functions are moved: they are costly, and no larger than a logarithm.

use rustc_hash::FxHashMap;

use crate::sharing::{Shared, rebuild_above};
use crate::stirling::leading_terms;
use crate::{Binary, Compound, Graph, NodeId, Op, Reduction, Unary};

/// How many operations may lie between a sum and a term that is moved out of it.
const DEEPEST_TERM: u32 = 16;

/// `roots` with the terms of the data apart in each sum whose result has at most `most_kept`
/// elements.
pub fn separate_data_terms(graph: &mut Graph, roots: &[NodeId], most_kept: usize) -> Vec<NodeId> {
    if !graph.signatures().any(|own| is_gamma(&own.op) && !own.dims.is_empty()) {
        return roots.to_vec();
    }
    let cone: Vec<NodeId> = graph.cone(roots);
    let varies = graph.varying(&cone);
    let is_picked = |graph: &Graph, node: NodeId| {
        is_gamma(&graph[node].op) && !graph[node].dims.is_empty() && !varies[&node]
    };
    let build = |graph: &mut Graph, shared: &Shared, op: &Op, args: &[NodeId]| {
        let (Op::Reduce(Reduction::Sum, over) | Op::Contract(_, over)) = op else { return None };
        let search = Search { varies: &varies, shared };
        let elements: f64 = graph.typical_count(&graph.dims_of(args).without(over));
        if elements > most_kept as f64 || args.iter().all(|&arg| search.is_fixed(arg)) {
            return None;
        }
        let Parts { others, of_data } = search.parts_of(graph, op, args, DEEPEST_TERM)?;
        Some(others.map_or(of_data, |others| graph.add(others, of_data)))
    };
    rebuild_above(graph, roots, &cone, is_picked, build)
}

fn is_gamma(op: &Op) -> bool {
    use Compound::{LogFactorialRest, LogGamma, LogGammaRest};
    matches!(op, Op::Compound(LogGamma | LogGammaRest | LogFactorialRest))
}

/// A value as a sum of two.
struct Parts {
    /// None if nothing is left.
    others: Option<NodeId>,
    of_data: NodeId,
}

struct Search<'a> {
    /// For the nodes from before the rewrite.
    varies: &'a FxHashMap<NodeId, bool>,
    shared: &'a Shared,
}

impl Search<'_> {
    fn is_fixed(&self, node: NodeId) -> bool {
        self.varies.get(&node) == Some(&false)
    }

    /// The parts of `node`, if it has a term to move.
    fn parts(&self, graph: &mut Graph, node: NodeId, depth: u32) -> Option<Parts> {
        let own = graph[node].clone();
        if own.dims.is_empty() {
            return None;
        }
        if own.op == Op::Compound(Compound::LogGamma) && self.is_fixed(node) {
            let others: NodeId = leading_terms(graph, own.args[0]);
            let of_data: NodeId = graph.compound(Compound::LogGammaRest, own.args[0]);
            return Some(Parts { others: Some(others), of_data });
        }
        if is_gamma(&own.op) && self.is_fixed(node) {
            return Some(Parts { others: None, of_data: node });
        }
        if depth == 0 || self.shared.has(node) {
            return None;
        }
        self.parts_of(graph, &own.op, &own.args, depth - 1)
    }

    /// The parts of `op` on `args`, through the arguments in which it is linear.
    fn parts_of(&self, graph: &mut Graph, op: &Op, args: &[NodeId], depth: u32) -> Option<Parts> {
        let slots: &[usize] = match op {
            Op::Unary(Unary::Neg) | Op::Reduce(Reduction::Sum, _) => &[0],
            Op::Binary(Binary::Add | Binary::Sub) => &[0, 1],
            Op::Select if self.is_fixed(args[0]) => &[1, 2],
            Op::Binary(Binary::Mul | Binary::MulOrZero) | Op::Contract(..) => {
                let mut weighted = (0..2).filter(|&slot| self.is_fixed(args[1 - slot]));
                return weighted.find_map(|slot| self.through(graph, op, args, &[slot], depth));
            }
            _ => return None,
        };
        self.through(graph, op, args, slots, depth)
    }

    /// Applies `op` to each part of the arguments in `slots`.
    fn through(
        &self,
        graph: &mut Graph,
        op: &Op,
        args: &[NodeId],
        slots: &[usize],
        depth: u32,
    ) -> Option<Parts> {
        let zero: NodeId = graph.constant(0.0);
        let mut others: Vec<NodeId> = args.to_vec();
        let mut of_data: Vec<NodeId> = args.to_vec();
        for &slot in slots {
            of_data[slot] = zero;
            if let Some(parts) = self.parts(graph, args[slot], depth) {
                others[slot] = parts.others.unwrap_or(zero);
                of_data[slot] = parts.of_data;
            }
        }
        let has_terms = |args: &[NodeId]| slots.iter().any(|&slot| args[slot] != zero);
        if !has_terms(&of_data) {
            return None;
        }
        let others: Option<NodeId> = has_terms(&others).then(|| graph.apply(op, &others));
        Some(Parts { others, of_data: graph.apply(op, &of_data) })
    }
}
