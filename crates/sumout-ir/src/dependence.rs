//! Analyses of what depends on what. The *cone* of some nodes is those nodes and all that they
//! need; [`Graph::downstream`] asks the opposite question within a cone.
//!
//! ```text
//! c = a + b, d = exp(b)    the cone of c is a, b, c; downstream of a are a and c
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Dims, Graph, NodeId, Op, Role, Signature};

impl Graph {
    /// `roots` and all that they need, arguments before their users.
    pub fn cone(&self, roots: &[NodeId]) -> Vec<NodeId> {
        self.cone_until(roots, |_| false)
    }

    /// Like [`Graph::cone`], but neither enters nor lists the nodes that `stop` picks.
    pub fn cone_until(&self, roots: &[NodeId], stop: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let mut seen = FxHashSet::default();
        let mut pending = roots.to_vec();
        let mut found = Vec::new();
        while let Some(node) = pending.pop() {
            if !stop(node) && seen.insert(node) {
                found.push(node);
                pending.extend(self.sources(node));
            }
        }
        found.sort_unstable();
        found
    }

    /// Forward dataflow: grows `facts` along every edge among `nodes`, round cycles too, until
    /// `merge` adds nothing. `merge(node, its fact, a source, the source's fact)` returns whether
    /// it changed the fact.
    pub fn propagate<T: Default>(
        &self,
        nodes: &[NodeId],
        facts: &mut FxHashMap<NodeId, T>,
        mut merge: impl FnMut(NodeId, &mut T, NodeId, &T) -> bool,
    ) {
        facts.reserve(nodes.len().saturating_sub(facts.len()));
        let cyclic = nodes.iter().any(|&node| self.next_of(node).is_some());
        loop {
            let mut changed = false;
            for &node in nodes {
                let mut fact = facts.remove(&node).unwrap_or_default();
                for source in self.sources(node) {
                    if let Some(known) = facts.get(&source) {
                        changed |= merge(node, &mut fact, source, known);
                    }
                }
                facts.insert(node, fact);
            }
            // Without a cycle, every source comes before its user and one sweep is enough.
            if !(changed && cyclic) {
                return;
            }
        }
    }

    /// For each of `nodes`, which are a cone: whether it is, or depends on, one that `is_cause`
    /// picks.
    pub fn downstream(
        &self,
        nodes: &[NodeId],
        is_cause: impl Fn(NodeId) -> bool,
    ) -> FxHashMap<NodeId, bool> {
        self.downstream_through(nodes, is_cause, |_| true)
    }

    /// Like [`Graph::downstream`], but dependence spreads only to the nodes that `passes` picks.
    pub(crate) fn downstream_through(
        &self,
        nodes: &[NodeId],
        is_cause: impl Fn(NodeId) -> bool,
        passes: impl Fn(NodeId) -> bool,
    ) -> FxHashMap<NodeId, bool> {
        let mut depends = nodes.iter().map(|&node| (node, is_cause(node))).collect();
        self.propagate(nodes, &mut depends, |node, own: &mut bool, _, &source| {
            let is_new = source && !*own && passes(node);
            *own |= is_new;
            is_new
        });
        depends
    }

    /// For `roots` and all that they need: whether it stays the same as long as the data do.
    pub fn fixed_by_data(&self, roots: &[NodeId]) -> FxHashMap<NodeId, bool> {
        let mut flags = self.downstream(&self.cone(roots), |node| self.changes_by_itself(node));
        for flag in flags.values_mut() {
            *flag = !*flag;
        }
        flags
    }

    /// For each of `nodes`, which are a cone: whether it must be computed at each step of a fit. A
    /// carry counts as varying, since a recurrence cannot be cut in two.
    pub fn varying(&self, nodes: &[NodeId]) -> FxHashMap<NodeId, bool> {
        self.downstream(nodes, |node| self.changes_by_itself(node) || self.next_of(node).is_some())
    }

    /// Whether `node` may change although neither the data nor its arguments do.
    pub fn changes_by_itself(&self, node: NodeId) -> bool {
        match self[node].op {
            Op::Input(input) => self.input(input).role != Role::Data,
            Op::Placeholder(_) | Op::Random(..) | Op::Store(_) | Op::AddInto(_) => true,
            _ => false,
        }
    }

    /// The dimensions that computing `node` loops over.
    pub fn loop_dims(&self, node: NodeId) -> Dims {
        let Signature { op, dims, .. } = &*self[node];
        match op {
            Op::Reduce(_, over) | Op::Contract(_, over) => dims.union(over),
            Op::Scatter { over, .. } => self.dims_of(&self[node].args).union(over),
            Op::External(external, part) => {
                dims.union(part.summed_dims()).union(&external.joint_dims())
            }
            _ => dims.clone(),
        }
    }

    /// The dimensions along which `node` reads other positions of argument `slot` than its own.
    pub fn mixed_dims(&self, node: NodeId, slot: usize) -> Dims {
        match &self[node].op {
            Op::Reduce(_, over) | Op::Contract(_, over) | Op::Scatter { over, .. } => over.clone(),
            Op::Rename { from, .. } | Op::Shift { from, .. } => Dims::one(*from),
            Op::Affine(time, _) => Dims::one(time.dim),
            Op::Matrix(_, square) if slot == 0 => square.sides(),
            Op::Matrix(_, square) => Dims::one(square.rows),
            Op::External(external, part) => external.whole_dims().union(part.summed_dims()),
            Op::Gather(along) if slot == 0 => along[..].into(),
            _ => Dims::default(),
        }
    }
}
