//! What a graph holds about each node and each input.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use arrayvec::ArrayVec;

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

/// One operation on earlier nodes. It also has the fields of its [`Signature`].
#[derive(Clone, Debug)]
pub struct Node {
    /// Its arguments.
    pub args: ArrayVec<NodeId, 3>,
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
