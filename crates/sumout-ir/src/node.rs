//! What a graph holds about each node and each input.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::panic::Location;
use std::sync::Arc;

use crate::{DimId, Dims, NodeId, Op};

/// The type of a node's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A number in the program's precision.
    Float,
    /// A position along some dimension.
    Index,
    /// True or false.
    Bool,
}

/// What an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Changes only when the caller writes it.
    Data,
    /// Is being fitted.
    Parameter,
    /// The optimiser's moments.
    Optimiser,
    /// One number that only the caller writes, and may change at every step: a rate or a weight.
    Setting,
}

/// A tensor that the executor holds between runs.
#[derive(Clone, Debug)]
pub struct Input {
    /// For reports and errors.
    pub name: Arc<str>,
    /// Its dimensions, in the order in which callers list its elements.
    pub order: Vec<DimId>,
    /// What it holds.
    pub role: Role,
    /// The node that reads it.
    pub node: NodeId,
}

/// What caused a node, for the memory report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The site or parameter that it serves.
    pub site: Option<Arc<str>>,
    /// The line of the user's source.
    pub location: Option<&'static Location<'static>>,
    /// Whether it belongs to the adjoint pass.
    pub adjoint: bool,
}

/// Leaves out the file, whose name is long and seldom differs.
impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.site.hash(state);
        self.location.map(|at| (at.line(), at.column())).hash(state);
        self.adjoint.hash(state);
    }
}

/// All of a node but its arguments. A graph keeps each signature once, so that the nodes of a model
/// written in a loop take few bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The operation.
    pub op: Op,
    /// The dimensions along which the result varies.
    pub dims: Dims,
    /// The type of the result.
    pub ty: Ty,
}

/// The arguments of a node. Up to three take no allocation, and no bytes for their count.
#[derive(Clone)]
pub struct Args(Stored);

/// Each variant also holds the node's origin, counted from 1. The compiler then tells the variants
/// apart by a zero in that place, and a node takes 24 bytes where it would take 32.
#[derive(Clone)]
enum Stored {
    Few([NodeId; 3], NonZeroU32),
    /// Only an external function has more. A thin pointer keeps the other nodes small.
    Many(Box<(Vec<NodeId>, NonZeroU32)>),
}

/// Fills the unused places of [`Stored::Few`].
const NO_NODE: NodeId = NodeId(u32::MAX);

impl Args {
    pub(crate) fn new(nodes: &[NodeId]) -> Self {
        let mut few = [NO_NODE; 3];
        let Some(used) = few.get_mut(..nodes.len()) else {
            return Self(Stored::Many(Box::new((nodes.to_vec(), NonZeroU32::MIN))));
        };
        used.copy_from_slice(nodes);
        Self(Stored::Few(few, NonZeroU32::MIN))
    }
}

impl PartialEq for Args {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for Args {}

impl std::ops::Deref for Args {
    type Target = [NodeId];

    #[inline]
    fn deref(&self) -> &[NodeId] {
        match &self.0 {
            Stored::Few(few, _) => &few[..few.iter().filter(|&&node| node != NO_NODE).count()],
            Stored::Many(many) => &many.0,
        }
    }
}

impl<'a> IntoIterator for &'a Args {
    type Item = &'a NodeId;
    type IntoIter = std::slice::Iter<'a, NodeId>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl IntoIterator for Args {
    type Item = NodeId;
    type IntoIter = smallvec::IntoIter<[NodeId; 3]>;

    fn into_iter(self) -> Self::IntoIter {
        smallvec::SmallVec::from_slice(&self).into_iter()
    }
}

impl std::fmt::Debug for Args {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self[..].fmt(f)
    }
}

/// One operation on earlier nodes. It also has the fields of its [`Signature`].
#[derive(Clone, Debug)]
pub struct Node {
    /// Its arguments.
    pub args: Args,
    pub(crate) signature: Arc<Signature>,
}

impl Node {
    /// Its position among the graph's origins, which plays no part in its identity.
    pub(crate) fn origin(&self) -> u32 {
        let origin: NonZeroU32 = match &self.args.0 {
            Stored::Few(_, origin) => *origin,
            Stored::Many(many) => many.1,
        };
        origin.get() - 1
    }

    pub(crate) fn set_origin(&mut self, position: u32) {
        let origin: &mut NonZeroU32 = match &mut self.args.0 {
            Stored::Few(_, origin) => origin,
            Stored::Many(many) => &mut many.1,
        };
        *origin = NonZeroU32::MIN.saturating_add(position);
    }
}

impl std::ops::Deref for Node {
    type Target = Signature;

    #[inline]
    fn deref(&self) -> &Signature {
        &self.signature
    }
}

/// Within a graph and its clones, equal signatures have one address.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.signature, &other.signature) && self.args == other.args
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.signature).hash(state);
        for arg in &self.args {
            arg.hash(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Node;

    /// A model written in a loop has millions.
    #[test]
    fn a_node_takes_at_most_24_bytes() {
        assert!(size_of::<Node>() <= 24, "{} bytes", size_of::<Node>());
    }
}
