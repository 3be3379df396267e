//! Moves a computation from some dimensions to others.
//!
//! ```text
//! before   Sum<batch>(x[rows] at indices[batch] + Normal[batch])
//! after    Sum<rows>(x[rows] + Normal[rows]),   with rows for batch and its positions for indices
//! ```

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::external::Part;
use crate::{DimId, Dims, Graph, NodeId, Op, Square, Time};

/// A change of dimensions that remembers its results, as a [`Rewrite`](crate::Rewrite) does.
#[derive(Debug, Default)]
pub struct Redimension {
    dims: FxHashMap<DimId, DimId>,
    done: FxHashMap<NodeId, NodeId>,
}

impl Redimension {
    /// Puts `new` in the place of `old`. No node may have both.
    pub fn replace_dim(&mut self, old: DimId, new: DimId) {
        self.dims.insert(old, new);
    }

    /// Replaces `old` by `new`. Every input along a dimension that changes needs that.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        self.done.insert(old, new);
    }

    /// What takes the place of `dim`.
    pub fn dim(&self, dim: DimId) -> DimId {
        self.dims.get(&dim).copied().unwrap_or(dim)
    }

    /// What takes the place of `square`.
    pub fn square(&self, Square { rows, columns, spare, turn }: Square) -> Square {
        let [rows, columns, spare, turn] = [rows, columns, spare, turn].map(|dim| self.dim(dim));
        Square { rows, columns, spare, turn }
    }

    fn each<T: FromIterator<DimId>>(&self, dims: &[DimId]) -> T {
        dims.iter().map(|&dim| self.dim(dim)).collect()
    }

    fn op(&self, op: &Op) -> Op {
        match op {
            Op::ToIndex(dim) => Op::ToIndex(self.dim(*dim)),
            Op::Reduce(reduction, over) => Op::Reduce(*reduction, self.each(over)),
            Op::Contract(product, over) => Op::Contract(*product, self.each(over)),
            Op::Rename { from, to } => Op::Rename { from: self.dim(*from), to: self.dim(*to) },
            Op::Shift { from, to } => Op::Shift { from: self.dim(*from), to: self.dim(*to) },
            Op::Gather(along) => Op::Gather(self.each(along)),
            Op::Scatter { into, over } => {
                Op::Scatter { into: self.each(into), over: self.each(over) }
            }
            Op::Matrix(function, square) => Op::Matrix(*function, self.square(*square)),
            Op::External(external, part) => {
                let part: Part = match part {
                    Part::Output(_) => part.clone(),
                    Part::Gradient(input, over) => {
                        Part::Gradient(*input, Box::new(self.each(over)))
                    }
                };
                Op::External(Arc::new(external.along(|dim| self.dim(dim))), part)
            }
            other => other.clone(),
        }
    }

    /// `root` along the new dimensions.
    pub fn apply(&mut self, graph: &mut Graph, root: NodeId) -> NodeId {
        let outer = graph.origin.clone();
        let cone = graph.cone_until(&[root], |node| self.done.contains_key(&node));
        for &old in &cone {
            graph.origin = graph.origin_of(old).clone();
            let new = self.rebuilt(graph, old);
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

    fn rebuilt(&self, graph: &mut Graph, old: NodeId) -> NodeId {
        let node = graph[old].clone();
        let dims: Dims = self.each(&node.dims);
        let args: SmallVec<[NodeId; 3]> = node.args.iter().map(|arg| self.done[arg]).collect();
        match node.op {
            Op::Size(dim) => graph.size(self.dim(dim)),
            Op::Iota(dim) => graph.iota(self.dim(dim)),
            Op::Random(noise, stream) => graph.random(noise, stream, dims),
            Op::Placeholder(_) if dims != node.dims => graph.placeholder(dims, node.ty),
            Op::Const(_) | Op::Input(_) | Op::Placeholder(_) | Op::Training => old,
            Op::Carry(time, _) => {
                graph.carry(Time { dim: self.dim(time.dim), ..time }, args[0], &dims)
            }
            _ => graph.apply(&self.op(&node.op), &args),
        }
    }
}
