//! A plate of which each rank has its own rows. Whatever an index places within those rows is the
//! rank's own too: a minibatch, the entries of a sparse matrix, or the observations of its groups.

use sumout_ir::{DimId, Extent, Graph};

use crate::recorded::Input;
use crate::tracer::Tracer;

impl Tracer {
    /// Says that each rank has its own part of `dim`, and of all that lies within it.
    pub(crate) fn shard(&mut self, dim: DimId) {
        self.record.graph.shard(dim);
        self.spread_shards();
    }

    /// Shards each dimension along which an index points into a sharded one.
    pub(crate) fn spread_shards(&mut self) {
        let graph: &Graph = &self.record.graph;
        if graph.is_first().is_none() {
            return;
        }
        let within = |input: &Input| {
            let order: &[DimId] = &graph.input(input.id).order;
            let is_new: bool = graph.is_local(input.range.as_slice()) && !graph.is_local(order);
            let outermost: DimId = graph.root(*order.first()?);
            (is_new && graph.extent(outermost) == Extent::Runtime).then_some(outermost)
        };
        if let Some(dim) = self.record.inputs.iter().find_map(within) {
            self.shard(dim);
        }
    }
}
