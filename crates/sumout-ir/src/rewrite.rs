//! Rewrites: rebuilding part of a graph with some nodes replaced. What is rebuilt goes through the
//! constructors again, so it is simplified; the old nodes stay as they were.
//!
//! ```text
//! before   z × w + b, replacing z by 1
//! after    w + b
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Dims, Graph, NodeId, Op, Reduction};

impl Graph {
    /// Builds `op` on `args`, through the simplifying constructors.
    pub fn apply(&mut self, op: &Op, args: &[NodeId]) -> NodeId {
        match op {
            Op::Const(_)
            | Op::Size(_)
            | Op::Iota(_)
            | Op::Input(_)
            | Op::Placeholder(_)
            | Op::Training
            | Op::Random(..)
            | Op::Carry(..) => {
                unreachable!("{op:?} is not made from arguments alone")
            }
            Op::Unary(function) => self.unary(*function, args[0]),
            Op::Compound(function) => self.compound(*function, args[0]),
            Op::Binary(function) => self.binary(*function, args[0], args[1]),
            Op::Select => self.select(args[0], args[1], args[2]),
            Op::ToFloat => self.to_float(args[0]),
            Op::ToIndex(dim) => self.to_index(args[0], *dim),
            Op::Reduce(Reduction::Sum, over) => self.sum(args[0], over),
            Op::Reduce(Reduction::Max, over) => self.max(args[0], over),
            Op::Contract(product, over) => {
                let terms = self.binary(*product, args[0], args[1]);
                self.sum(terms, over)
            }
            Op::Rename { from, to } => self.rename(args[0], *from, *to),
            Op::Shift { from, to } => self.shift(args[0], *from, *to, args[1]),
            Op::Gather(along) => self.gather_many(args[0], along, &args[1..]),
            Op::Scatter { into, over } => self.scatter(args[0], into, &args[1..], over),
            Op::Affine(time, product) => self.affine(*time, *product, args),
            Op::Matrix(function, square) => self.matrix(*function, *square, args),
            Op::External(external, part) => self.external(external, part.clone(), args),
            Op::Sealed => self.seal(args[0]),
            Op::AddInto(input) => self.add_into(*input, args[0]),
            Op::Store(input) => self.store(*input, args[0]),
        }
    }
}

/// A substitution that remembers its results, so that many roots cost one pass in all.
///
/// A replacement may lack dimensions of the node that it replaces, and may add dimensions that
/// nothing above that node mentions.
#[derive(Clone, Debug, Default)]
pub struct Rewrite {
    done: FxHashMap<NodeId, NodeId>,
}

impl Rewrite {
    /// One that leaves as it is all of `cone` that depends on no node that `is_picked`. Any other
    /// rewrite builds each recurrence anew.
    pub(crate) fn above(
        graph: &Graph,
        cone: &[NodeId],
        is_picked: impl Fn(NodeId) -> bool,
    ) -> Self {
        let is_above = graph.downstream(cone, is_picked);
        let others = cone.iter().filter(|node| !is_above[node]);
        Self { done: others.map(|&node| (node, node)).collect() }
    }

    /// Replaces `old` by `new` in whatever is rewritten from now on.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        self.done.insert(old, new);
    }

    /// `root` with the replacements made.
    pub fn apply(&mut self, graph: &mut Graph, root: NodeId) -> NodeId {
        self.apply_with(graph, root, |_, _, _| None)
    }

    /// Like [`Rewrite::apply`], but `special` may build a node from its operation and new
    /// arguments.
    pub fn apply_with(
        &mut self,
        graph: &mut Graph,
        root: NodeId,
        mut special: impl FnMut(&mut Graph, &Op, &[NodeId]) -> Option<NodeId>,
    ) -> NodeId {
        self.apply_by_node(graph, root, |graph, _, op, args| special(graph, op, args))
    }

    /// Like [`Rewrite::apply_with`], but `special` is also told the old node.
    pub(crate) fn apply_by_node(
        &mut self,
        graph: &mut Graph,
        root: NodeId,
        mut special: impl FnMut(&mut Graph, NodeId, &Op, &[NodeId]) -> Option<NodeId>,
    ) -> NodeId {
        let outer = graph.origin.clone();
        let cone = graph.cone_until(&[root], |node| self.done.contains_key(&node));
        let gained = self.gained_dims(graph, &cone);
        for &old in &cone {
            let op = graph[old].op.clone();
            let args: SmallVec<[NodeId; 3]> =
                graph[old].args.iter().map(|arg| self.done[arg]).collect();
            graph.origin = graph.origin_of(old).clone();
            let new = match op {
                Op::Carry(time, _) => {
                    graph.carry(time, args[0], &graph[old].dims.union(&gained[&old]))
                }
                _ => match special(graph, old, &op, &args) {
                    Some(built) => built,
                    None if args[..] == graph[old].args[..] => old,
                    None => graph.apply(&op, &args),
                },
            };
            self.done.insert(old, new);
        }
        for old in cone {
            if let Some(next) = graph.next_of(old) {
                graph.bind(self.done[&old], self.done[&next]);
            }
        }
        graph.origin = outer;
        self.done[&root]
    }

    /// The dimensions that the replacements add to each node. A carry must know its own before its
    /// next value is rebuilt.
    fn gained_dims(&self, graph: &Graph, cone: &[NodeId]) -> FxHashMap<NodeId, Dims> {
        if cone.iter().all(|&node| graph.next_of(node).is_none()) {
            return FxHashMap::default();
        }
        let mut gained: FxHashMap<NodeId, Dims> = FxHashMap::default();
        for old in cone.iter().flat_map(|&node| graph.sources(node)) {
            if let Some(&new) = self.done.get(&old) {
                gained.insert(old, graph[new].dims.without(&graph[old].dims));
            }
        }
        graph.propagate(cone, &mut gained, |_, own: &mut Dims, _, source| own.absorb(source));
        gained
    }
}
