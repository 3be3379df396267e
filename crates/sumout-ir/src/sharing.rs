//! Rewrites that take a value apart, which saves work only if nothing else reads that value.

use rustc_hash::FxHashSet;

use crate::{Graph, NodeId, Op, Rewrite};

/// The nodes that are read more than once, where to be a root counts as being read.
pub(crate) struct Shared(FxHashSet<NodeId>);

impl Shared {
    fn find(graph: &Graph, cone: &[NodeId], roots: &[NodeId]) -> Self {
        let mut read: FxHashSet<NodeId> = roots.iter().copied().collect();
        let sources = cone.iter().flat_map(|&node| graph.sources(node));
        Self(sources.filter(|&source| !read.insert(source)).collect())
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.0.contains(&node)
    }
}

/// `roots`, whose cone is `cone`, with each node that is or depends on one that `is_picked` built
/// anew. `build` may make it from its operation and new arguments, and learns which are shared.
pub(crate) fn rebuild_above(
    graph: &mut Graph,
    roots: &[NodeId],
    cone: &[NodeId],
    is_picked: impl Fn(&Graph, NodeId) -> bool,
    mut build: impl FnMut(&mut Graph, &Shared, &Op, &[NodeId]) -> Option<NodeId>,
) -> Vec<NodeId> {
    if !cone.iter().any(|&node| is_picked(graph, node)) {
        return roots.to_vec();
    }
    let mut rewrite = Rewrite::above(graph, cone, |node| is_picked(graph, node));
    let mut shared = Shared::find(graph, cone, roots);
    let mut special = |graph: &mut Graph, old: NodeId, op: &Op, args: &[NodeId]| {
        for (&before, &after) in graph[old].args.iter().zip(args) {
            if shared.has(before) {
                shared.0.insert(after);
            }
        }
        build(graph, &shared, op, args)
    };
    roots.iter().map(|&root| rewrite.apply_by_node(graph, root, &mut special)).collect()
}
