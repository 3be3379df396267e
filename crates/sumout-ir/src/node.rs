//! What a graph holds about each node and each input.

use std::hash::{Hash, Hasher};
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

/// The arguments of a node: a slice of at most three, which takes no bytes for its length.
#[derive(Clone, PartialEq, Eq)]
pub struct Args([NodeId; 3]);

/// Fills the unused places of [`Args`].
const NO_NODE: NodeId = NodeId(u32::MAX);

impl Args {
    pub(crate) fn new(nodes: &[NodeId]) -> Self {
        let mut all = [NO_NODE; 3];
        all[..nodes.len()].copy_from_slice(nodes);
        Self(all)
    }
}

impl std::ops::Deref for Args {
    type Target = [NodeId];

    #[inline]
    fn deref(&self) -> &[NodeId] {
        let len = self.0.iter().filter(|&&node| node != NO_NODE).count();
        &self.0[..len]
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
    type IntoIter = std::iter::Take<std::array::IntoIter<NodeId, 3>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().take(self.len())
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
    /// Its position among the graph's origins, which plays no part in its identity.
    pub(crate) origin: u32,
    pub(crate) signature: Arc<Signature>,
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
