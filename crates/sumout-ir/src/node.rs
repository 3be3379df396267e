//! What a graph holds about each node and each input.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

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

/// One operation on earlier nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The operation.
    pub op: Op,
    /// Its arguments.
    pub args: SmallVec<[NodeId; 3]>,
    /// The dimensions along which the result varies.
    pub dims: Dims,
    /// The type of the result.
    pub ty: Ty,
}
