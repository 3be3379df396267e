//! Nodes that are linear in some *sources*. Such a node is an offset plus a linear map, and either
//! is found by running its operations again.
//!
//! ```text
//! node           y - (mu + x × b)
//! offset         y - mu
//! map at b = 1   -x
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use sumout_ir::{Binary, Compound, Dims, Graph, MatrixOp, NodeId, Op, Reduction, Rewrite, Unary};

/// What lies between some sources and some roots.
pub struct Linear {
    /// The nodes that depend on a source and are none, in the graph's order.
    pub between: Vec<NodeId>,
    /// The sources that the roots reach.
    pub sources: Vec<NodeId>,
}

impl Linear {
    pub fn new(graph: &Graph, roots: &[NodeId], is_source: impl Fn(NodeId) -> bool) -> Self {
        let mut between: Vec<NodeId> = graph.cone_until(roots, &is_source);
        let read = between.iter().flat_map(|&node| graph.sources(node)).chain(roots.to_vec());
        let mut sources: Vec<NodeId> = read.filter(|&node| is_source(node)).collect();
        sources.sort_unstable();
        sources.dedup();
        let depends = graph.downstream(&between, |node| graph.sources(node).any(&is_source));
        between.retain(|node| depends[node]);
        Self { between, sources }
    }

    /// Whether `node` is a source, or depends on one.
    pub fn has(&self, node: NodeId) -> bool {
        self.between.binary_search(&node).is_ok() || self.sources.binary_search(&node).is_ok()
    }

    /// The first node that is not linear in its arguments that depend on a source.
    pub fn first_nonlinear(&self, graph: &Graph) -> Option<NodeId> {
        self.between.iter().copied().find(|&node| {
            let args: Vec<bool> = graph[node].args.iter().map(|&arg| self.has(arg)).collect();
            !is_linear(&graph[node].op, &args)
        })
    }

    /// `root` with each source at 0.
    pub fn offset(&self, graph: &mut Graph, root: NodeId) -> Option<NodeId> {
        let mut values: FxHashMap<NodeId, NodeId> = FxHashMap::default();
        let others = self.between.iter().flat_map(|&node| graph.sources(node)).chain([root]);
        values.extend(others.filter(|&node| !self.has(node)).map(|node| (node, node)));
        self.run(graph, &self.between, values, None).get(&root).copied()
    }

    /// The linear map of `root`, applied to `seed` in the place of each of `seeded` and to 0 in
    /// that of the other sources. Only the seed has the dimensions `own`.
    pub fn map(
        &self,
        graph: &mut Graph,
        root: NodeId,
        seeded: &[NodeId],
        seed: NodeId,
        own: &Dims,
    ) -> Option<NodeId> {
        let reads_seed = |node: NodeId| graph.sources(node).any(|source| seeded.contains(&source));
        let is_reached = graph.downstream(&self.between, reads_seed);
        let nodes: Vec<NodeId> =
            self.between.iter().copied().filter(|own| is_reached[own]).collect();
        let values = seeded.iter().map(|&node| (node, seed)).collect();
        self.run(graph, &nodes, values, Some(own)).get(&root).copied()
    }

    /// Computes `nodes` from `values`, in which a node that is absent is 0. A map has `own`
    /// dimensions, and an offset none.
    fn run(
        &self,
        graph: &mut Graph,
        nodes: &[NodeId],
        mut values: FxHashMap<NodeId, NodeId>,
        own: Option<&Dims>,
    ) -> FxHashMap<NodeId, NodeId> {
        let outer = graph.origin.clone();
        let zero: NodeId = graph.constant(0.0);
        for &node in nodes {
            graph.origin = graph.origin_of(node).clone();
            let signature = graph[node].clone();
            let mut op: Op = signature.op.clone();
            let is_term = |slot: usize| is_term(&op, slot) || self.has(signature.args[slot]);
            let value = |slot: usize| values.get(&signature.args[slot]).copied().unwrap_or(zero);
            let slots = 0..signature.args.len();
            let is_zero: bool = slots.clone().all(|slot| !is_term(slot) || value(slot) == zero);
            let args: Vec<NodeId> = slots
                .map(|slot| if is_term(slot) { value(slot) } else { signature.args[slot] })
                .collect();
            if let Op::Carry(time, _) = op {
                let dims: Dims =
                    own.map_or(signature.dims.clone(), |own| signature.dims.union(own));
                values.insert(node, graph.carry(time, args[0], &dims));
            } else if !is_zero {
                // The zeros of a seed then fold away.
                if let (Op::Binary(product @ Binary::Mul) | Op::Contract(product, _), Some(_)) =
                    (&mut op, own)
                {
                    *product = Binary::MulOrZero;
                }
                values.insert(node, graph.apply(&op, &args));
            }
        }
        for &node in nodes {
            if let Some(next) = graph.next_of(node) {
                graph.bind(values[&node], values.get(&next).copied().unwrap_or(zero));
            }
        }
        graph.origin = outer;
        values
    }
}

/// Whether `op` adds or chooses its argument `slot`, and does not use it as a coefficient.
fn is_term(op: &Op, slot: usize) -> bool {
    match op {
        Op::Binary(Binary::Add | Binary::Sub) | Op::Carry(..) => true,
        Op::Select => slot > 0,
        _ => false,
    }
}

/// Whether `op` is linear in those of its arguments that `vary`.
fn is_linear(op: &Op, vary: &[bool]) -> bool {
    match op {
        Op::Unary(Unary::Neg)
        | Op::Compound(Compound::Detach | Compound::Tangent)
        | Op::Binary(Binary::Add | Binary::Sub)
        | Op::Reduce(Reduction::Sum, _)
        | Op::Rename { .. }
        | Op::Carry(..)
        | Op::Sealed => true,
        Op::Binary(Binary::Mul | Binary::MulOrZero) | Op::Contract(..) => vary.contains(&false),
        Op::Select | Op::Matrix(MatrixOp::Solve { .. }, _) => !vary[0],
        Op::Binary(Binary::Div) | Op::Shift { .. } | Op::Gather(_) | Op::Scatter { .. } => {
            !vary[1..].contains(&true)
        }
        _ => false,
    }
}

/// `roots` with each key of `values` replaced. What depends on none stays the node that it is.
pub fn substitute(
    graph: &mut Graph,
    roots: &[NodeId],
    values: &FxHashMap<NodeId, NodeId>,
) -> Vec<NodeId> {
    let is_key = |node: NodeId| values.contains_key(&node);
    let cone: Vec<NodeId> = graph.cone_until(roots, is_key);
    let changed: FxHashSet<NodeId> =
        Linear::new(graph, roots, is_key).between.into_iter().collect();
    let mut rewrite = Rewrite::default();
    for node in cone.into_iter().filter(|node| !changed.contains(node)) {
        rewrite.replace(node, node);
    }
    for (&old, &new) in values {
        rewrite.replace(old, new);
    }
    roots.iter().map(|&root| rewrite.apply(graph, root)).collect()
}
