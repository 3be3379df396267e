//! The ids of a graph's dimensions, nodes and inputs.

/// A dimension of one [`Graph`](crate::Graph).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DimId(pub(crate) u32);

impl DimId {
    /// The dimension whose [`index`](Self::index) this is.
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its position among the graph's dimensions.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node of one [`Graph`](crate::Graph). Arguments have smaller ids than their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u32);

impl NodeId {
    /// Its position among the graph's nodes.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An input of one [`Graph`](crate::Graph).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub(crate) u32);

impl InputId {
    /// The input whose [`index`](Self::index) this is.
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its position among the graph's inputs.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
