//! The part of a dimension that the results of a prediction cover: the steps of a forecast, or the
//! labels that were asked for.

use std::sync::Arc;

use sumout_ir::{DimId, Dims, Graph, NodeId, Sizes, row_major};
use sumout_objective::forward::Output;

/// Some positions along a dimension, which may differ from row to row.
pub struct View {
    /// The whole dimension.
    pub dim: DimId,
    /// The part, under the same name.
    pub part: DimId,
    /// The dimensions along which the positions differ.
    pub rows: Vec<DimId>,
    /// The positions, over `rows` and then `part`.
    pub positions: Vec<usize>,
    /// The input that holds them.
    pub index: NodeId,
    /// Whether its elements depend on the fitted ones before them.
    pub has_past: bool,
    /// Those of the whole dimension.
    pub labels: Option<Arc<[String]>>,
}

impl View {
    /// The dimensions of the part of a value over `order`.
    pub fn order(&self, order: &[DimId]) -> Vec<DimId> {
        if !order.contains(&self.dim) {
            return order.to_vec();
        }
        let gained = self.rows.iter().filter(|dim| !order.contains(dim));
        gained.chain(order).map(|&dim| if dim == self.dim { self.part } else { dim }).collect()
    }

    /// The part of `output`. Draws from `noise`, which nothing else reads, are made for it alone.
    pub fn of(&self, graph: &mut Graph, output: Output, noise: &[NodeId]) -> Output {
        let node = graph.gather_with_fresh_noise(output.node, self.dim, self.index, noise);
        Output { node, order: self.order(&output.order), ..output }
    }

    /// Which positions of the whole dimension it has.
    pub fn covers(&self, graph: &mut Graph) -> NodeId {
        let one = graph.constant(1.0);
        let counts = graph.scatter(one, &[self.dim], &[self.index], &Dims::one(self.part));
        graph.is_positive(counts)
    }

    /// Where element `at` of the part of a value over `order` lies in the whole.
    pub fn place(&self, order: &[DimId], sizes: &Sizes, at: usize) -> usize {
        let shown = self.order(order);
        let along = |dim: DimId| at / row_major(&shown, sizes, dim) % sizes[dim];
        let position = |dim: DimId| {
            if dim != self.dim {
                return along(dim);
            }
            let row = self.rows.iter().fold(0, |row, &own| row * sizes[own] + along(own));
            self.positions[row * sizes[self.part] + along(self.part)]
        };
        order.iter().fold(0, |place, &dim| place * sizes[dim] + position(dim))
    }
}
