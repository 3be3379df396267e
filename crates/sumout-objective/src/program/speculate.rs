//! The versions of a program. Leaves the unlikely branches out of each version of the loss, and
//! counts the times that one should have been taken.
//!
//! ```text
//! before:  select(unlikely(c), tail, body);  misspeculations m
//! after:   body;                             misspeculations Σ c, m
//!          select(unlikely(c), tail, body);  misspeculations 0, m
//! ```

use sumout_ir::{Graph, NodeId};

use crate::loss::{SHORTCUT_KINDS, is_short};

/// `versions` are lists of roots, ordered as [`Traced::losses`](crate::Traced::losses) are, and so
/// is the result. The counts of misspeculations start at the root `counts`.
pub fn speculate(graph: &mut Graph, versions: Vec<Vec<NodeId>>, counts: usize) -> Vec<Vec<NodeId>> {
    let Some(first) = without_unlikely(graph, &versions[0], counts) else { return versions };
    let exact: &[NodeId] = versions.last().expect("a program has an exact version");
    if versions.len() > 1 && !is_short(graph, exact) {
        return vec![as_one_kind(graph, first, counts), exact.to_vec()];
    }
    let mut first: Option<Vec<NodeId>> = Some(first);
    let mut all: Vec<Vec<NodeId>> = Vec::new();
    for roots in versions {
        let speculative = first.take().or_else(|| without_unlikely(graph, &roots, counts));
        let zero: NodeId = graph.constant(0.0);
        let with_branches: Vec<NodeId> = with_first_count(roots, counts, zero);
        all.push(speculative.unwrap_or_else(|| with_branches.clone()));
        all.push(with_branches);
    }
    all
}

fn without_unlikely(graph: &mut Graph, roots: &[NodeId], counts: usize) -> Option<Vec<NodeId>> {
    let (speculative, missed) = graph.without_unlikely(roots)?;
    Some(with_first_count(speculative, counts, missed))
}

/// Puts `count` before the others, since a missed branch spoils what the other shortcuts look at.
fn with_first_count(mut roots: Vec<NodeId>, counts: usize, count: NodeId) -> Vec<NodeId> {
    roots[counts..counts + SHORTCUT_KINDS].rotate_right(1);
    roots[counts] = count;
    roots
}

fn as_one_kind(graph: &mut Graph, mut roots: Vec<NodeId>, counts: usize) -> Vec<NodeId> {
    let own: &mut [NodeId] = &mut roots[counts..counts + SHORTCUT_KINDS];
    let total: NodeId = graph.add_all(own);
    own.fill(graph.constant(0.0));
    own[0] = total;
    roots
}
