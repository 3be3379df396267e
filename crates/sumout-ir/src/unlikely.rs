//! Branches that are seldom taken. A program can leave them out, if it counts the times that one was due.

use crate::{Compound, Graph, NodeId, Op, Rewrite, Ty};

impl Graph {
    /// `roots` as if no [`Compound::Unlikely`] condition held, and how many do. There is none if they have no
    /// such condition.
    pub fn without_unlikely(&mut self, roots: &[NodeId]) -> Option<(Vec<NodeId>, NodeId)> {
        let is_marked = |op: &Op| *op == Op::Compound(Compound::Unlikely);
        self.cone(roots).into_iter().find(|&node| is_marked(&self[node].op))?;
        let mut rewrite = Rewrite::default();
        let mut counts = Vec::new();
        let mut assume = |graph: &mut Graph, op: &Op, args: &[NodeId]| {
            is_marked(op).then(|| {
                let times = graph.to_float(args[0]);
                counts.push(graph.sum(times, &graph[times].dims.clone()));
                graph.typed_constant(0.0, Ty::Bool)
            })
        };
        let roots = roots.iter().map(|&root| rewrite.apply_with(self, root, &mut assume)).collect();
        Some((roots, self.add_all(&counts)))
    }
}
