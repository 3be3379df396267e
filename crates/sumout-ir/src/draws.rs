//! Rewrites of a graph's random numbers.
//!
//! ```text
//! before               loc + scale × Normal[rows]
//! with_more_draws      loc + scale × Normal[rows, particles]
//! at_median_draws      loc + scale × 0
//! ```

use crate::random::Key;
use crate::{DimId, Graph, NodeId, Noise, Op, Rewrite};

impl Graph {
    /// `roots` with independent random numbers for each position of `dim`, which they do not
    /// mention.
    pub fn with_more_draws(&mut self, roots: &[NodeId], dim: DimId) -> Vec<NodeId> {
        let mut rewrite = Rewrite::default();
        for node in self.cone(roots) {
            if let Op::Random(noise, stream) = self[node].op {
                self.origin = self.origin_of(node).clone();
                let dims = self[node].dims.union(&[dim]);
                rewrite.replace(node, self.random(noise, stream, dims));
            }
        }
        roots.iter().map(|&root| rewrite.apply(self, root)).collect()
    }

    /// `roots` with other random numbers along `rows` for each number of a `batch`, and the same
    /// elsewhere.
    pub fn with_draws_of_batch(
        &mut self,
        roots: &[NodeId],
        rows: DimId,
        batch: u64,
    ) -> Vec<NodeId> {
        let mut rewrite = Rewrite::default();
        for node in self.cone(roots) {
            if let Op::Random(noise, stream) = self[node].op
                && self[node].dims.iter().any(|&dim| self.root(dim) == rows)
            {
                self.origin = self.origin_of(node).clone();
                let [other, _] = Key::new(batch, stream.into()).words();
                rewrite.replace(node, self.random(noise, other, self[node].dims.clone()));
            }
        }
        roots.iter().map(|&root| rewrite.apply(self, root)).collect()
    }

    /// `roots` with each random number at its median.
    pub fn at_median_draws(&mut self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut rewrite = Rewrite::default();
        let median = |graph: &mut Graph, op: &Op, _: &[NodeId]| match op {
            Op::Random(Noise::Normal, _) => Some(graph.constant(0.0)),
            Op::Random(Noise::Uniform, _) => Some(graph.constant(0.5)),
            _ => None,
        };
        roots.iter().map(|&root| rewrite.apply_with(self, root, median)).collect()
    }
}
