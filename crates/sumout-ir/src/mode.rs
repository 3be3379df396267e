//! Settles whether a computation trains or evaluates, which dropout and the like ask.
//!
//! ```text
//! before       select(Training, x × mask, x)
//! evaluating   x
//! ```

use crate::{Graph, NodeId, Op, Rewrite};

/// What [`Op::Training`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As in a step of a fit.
    Training,
    /// As in a query.
    Evaluating,
}

impl Graph {
    /// Whether any node asks for the mode.
    pub fn has_modes(&self) -> bool {
        self.signatures().any(|signature| signature.op == Op::Training)
    }

    /// Whether any node calls an external function.
    pub fn has_calls(&self) -> bool {
        self.signatures().any(|signature| matches!(signature.op, Op::External(..)))
    }

    /// The name of each external function that `nodes` call, once.
    pub fn names_of_calls(&self, nodes: &[NodeId]) -> Vec<&str> {
        let name = |&node: &NodeId| match &self[node].op {
            Op::External(external, _) => Some(&*external.name),
            _ => None,
        };
        let mut names: Vec<&str> = nodes.iter().filter_map(name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// `roots` in `mode`.
    pub fn in_mode(&mut self, roots: &[NodeId], mode: Mode) -> Vec<NodeId> {
        if !self.has_modes() {
            return roots.to_vec();
        }
        let training: NodeId = self.training();
        let mut rewrite = Rewrite::above(self, &self.cone(roots), |node| node == training);
        rewrite.replace(training, self.truth(mode == Mode::Training));
        roots.iter().map(|&root| rewrite.apply(self, root)).collect()
    }
}
