//! Speculation on rare branches: leaves out what runs only under an unlikely condition, and counts
//! the elements at which the condition held. The result is exact if that count is 0.
//!
//! ```text
//! before   y = select(Unlikely(c), tail, usual)
//! after    y = usual,  misspeculations = Sum(c)
//! ```

use crate::{Compound, Graph, NodeId, Op, Rewrite, Ty};

impl Graph {
    /// `roots` as if no [`Compound::Unlikely`] condition held, and the count of those that do.
    /// Returns `None` if they have no such condition.
    pub fn without_unlikely(&mut self, roots: &[NodeId]) -> Option<(Vec<NodeId>, NodeId)> {
        let is_marked = |op: &Op| *op == Op::Compound(Compound::Unlikely);
        if !self.cone(roots).into_iter().any(|node| is_marked(&self[node].op)) {
            return None;
        }
        let mut rewrite = Rewrite::default();
        let mut counts: Vec<NodeId> = Vec::new();
        let mut assume_false = |graph: &mut Graph, op: &Op, args: &[NodeId]| {
            if !is_marked(op) {
                return None;
            }
            counts.push(graph.count_true(args[0]));
            Some(graph.typed_constant(0.0, Ty::Bool))
        };
        let mut speculative: Vec<NodeId> = Vec::new();
        for &root in roots {
            speculative.push(rewrite.apply_with(self, root, &mut assume_false));
        }
        Some((speculative, self.add_all(&counts)))
    }
}
