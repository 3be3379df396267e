//! What an elimination starts from.

use sumout_ir::{DimId, Dims, Graph, NodeId};

/// A table of log weights, repeated independently along its plates.
#[derive(Clone, Debug)]
pub struct Factor {
    /// The log weights. The node may lack any of the plates and variables.
    pub node: NodeId,
    /// The dimensions whose elements multiply.
    pub plates: Dims,
    /// The discrete variables that it is a function of.
    pub variables: Dims,
}

/// Data in long format: each row belongs to one element of `plate`, so the rows' plates are nested
/// in it although nobody declared them so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grouping {
    /// The plate of groups.
    pub plate: DimId,
    /// Each row's group.
    pub index: NodeId,
}

impl Grouping {
    /// Whether what lies in `plates` lies in a row.
    pub fn covers(self, graph: &Graph, plates: &Dims) -> bool {
        graph[self.index].dims.within(plates)
    }
}
