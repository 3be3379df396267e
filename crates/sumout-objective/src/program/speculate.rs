//! Leaves the unlikely branches out of a program's first version, and counts the times that one
//! should have been taken.
//!
//! ```text
//! before:  select(unlikely(c), tail, body);  misspeculations m
//! after:   body;                             misspeculations m + Σ c
//! ```

use sumout_ir::{Graph, NodeId};

/// `versions` are lists of roots, of which number `misspeculations` is the count. The last version
/// is exact, and stays so: if it is the only one, the speculative one is new.
pub fn speculate(
    graph: &mut Graph,
    mut versions: Vec<Vec<NodeId>>,
    misspeculations: usize,
) -> Vec<Vec<NodeId>> {
    let Some((mut speculative, missed)) = graph.without_unlikely(&versions[0]) else {
        return versions;
    };
    speculative[misspeculations] = graph.add(speculative[misspeculations], missed);
    let exact = versions.pop().expect("a program has an exact version");
    vec![speculative, exact]
}
