//! Merges two contractions with complementary factors into one. A Bernoulli likelihood over many
//! features has this form, with a = ln p and b = ln(1 - p).
//!
//! ```text
//! before   Σ x a + Σ (1 - x) b
//! after    Σ x (a - b) + Σ b
//! ```
//!
//! This is speculative: b is subtracted and added again, which loses precision if it is large.

use sumout_ir::{Binary, Dims, Graph, NodeId, Op, Rewrite, Unary};

use crate::Elimination;

/// A b beyond this size, or at -∞, is a misspeculation.
const LARGEST: f64 = 32.0;
/// The tables a and b must be this many times smaller than the contraction.
const SAVING: f64 = 8.0;

/// Σ x a + Σ (1 - x) b.
struct Complements {
    x: NodeId,
    a: NodeId,
    b: NodeId,
    over: Dims,
}

impl Complements {
    /// The parts of `node`, if it is such a sum in either order.
    fn at(graph: &Graph, node: NodeId) -> Option<Self> {
        let &[first, second] = &graph[node].args[..] else { return None };
        Self::find(graph, first, second).or_else(|| Self::find(graph, second, first))
    }

    /// The parts of `first + second`, if it has the form and is worth merging.
    fn find(graph: &Graph, first: NodeId, second: NodeId) -> Option<Self> {
        let Op::Contract(Binary::MulOrZero, over) = &graph[first].op else { return None };
        if graph[second].op != graph[first].op {
            return None;
        }
        let both_orders = |node: NodeId| {
            let args = &graph[node].args;
            [(args[0], args[1]), (args[1], args[0])]
        };
        for (x, a) in both_orders(first) {
            for (complement, b) in both_orders(second) {
                if graph.is_complement(complement, x) {
                    let tables = graph.typical_count(&graph[a].dims.union(&graph[b].dims));
                    let work = graph.typical_count(&graph.loop_dims(first));
                    return (SAVING * tables <= work).then(|| Self { x, a, b, over: over.clone() });
                }
            }
        }
        None
    }

    /// The merged form. Adds to `misspeculations` how many entries of b are too large for it.
    fn merge(self, graph: &mut Graph, misspeculations: &mut Vec<NodeId>) -> NodeId {
        let Self { x, a, b, over } = self;
        let gap = graph.sub(a, b);
        let size = graph.unary(Unary::Abs, b);
        let terms = graph.mul_or_zero(x, gap);
        let is_safe = graph.with_number(Binary::LessOrEqual, size, LARGEST);
        let sum_of_terms = graph.sum(terms, &over);
        let sum_of_b = graph.sum(b, &over);
        let is_too_large = graph.unary(Unary::Not, is_safe);
        misspeculations.push(graph.count_true(is_too_large));
        graph.add(sum_of_terms, sum_of_b)
    }
}

impl Elimination {
    /// `log_density` with its complements merged, if this elimination may speculate.
    pub(crate) fn merge_complements(&mut self, graph: &mut Graph, log_density: NodeId) -> NodeId {
        if self.cancellations.is_none() && !self.notes_shortcuts {
            return log_density;
        }
        // Only the sums and masks at the top of the density are searched.
        let top = graph.cone_until(&[log_density], |node| {
            !matches!(graph[node].op, Op::Binary(Binary::Add) | Op::Select)
        });
        if top.iter().all(|&node| Complements::at(graph, node).is_none()) {
            return log_density;
        }
        self.has_shortcut = true;
        let Some(misspeculations) = &mut self.cancellations else { return log_density };

        // What lies below the top is replaced by itself, so that no recurrence is rebuilt.
        let mut rewrite = Rewrite::default();
        for &arg in top.iter().flat_map(|&node| &graph[node].args) {
            if top.binary_search(&arg).is_err() {
                rewrite.replace(arg, arg);
            }
        }
        for &node in &top {
            if let Some(complements) = Complements::at(graph, node) {
                let merged = complements.merge(graph, misspeculations);
                rewrite.replace(node, merged);
            }
        }
        rewrite.apply(graph, log_density)
    }
}
