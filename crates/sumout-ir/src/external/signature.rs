//! The dimensions of an external function.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::block::Function;
use crate::{DimId, Dims};

/// A function that is equal only to itself.
#[derive(Clone)]
pub struct Callee(pub Arc<dyn Function>);

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Callee {}

/// An address would make the order of a table differ from run to run.
impl Hash for Callee {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callee")
    }
}

// Its panics are caught where it is called, and leave nothing of the graph's half changed.
impl UnwindSafe for Callee {}
impl RefUnwindSafe for Callee {}

/// One argument or result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    /// The dimensions of one row, in the order in which the function lists its numbers.
    pub dims: Vec<DimId>,
    /// Whether it is one for all the rows of a block, as a weight is. Such a result has no
    /// gradient, and follows the others.
    pub is_shared: bool,
}

/// How the elements of the *batch*, which is all dimensions that no port has, are given to a
/// function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rows {
    /// One at a time, on any thread.
    Single,
    /// In blocks, whose rows do not affect each other.
    Blocks {
        /// The dimensions along which no block extends.
        apart: Dims,
        /// The most rows of a block.
        most: usize,
    },
    /// All along these dimensions at once, since each affects the others.
    Joint(Dims),
}

/// An external function with its dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct External {
    /// For reports and errors.
    pub name: Arc<str>,
    /// What is called.
    pub callee: Callee,
    /// Its arguments.
    pub inputs: Vec<Port>,
    /// Its results.
    pub outputs: Vec<Port>,
    /// How it takes its batch.
    pub rows: Rows,
}

/// What a node takes from an external function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// A result. The node's arguments are the inputs.
    Output(usize),
    /// The gradient in an input, summed over some dimensions of the batch. The node's arguments are
    /// the inputs, the results that have gradients, and the cotangents of those.
    /// The box keeps every other operation small.
    Gradient(usize, Box<Dims>),
}

impl External {
    /// The dimensions of its ports.
    pub fn own_dims(&self) -> Dims {
        let ports = self.inputs.iter().chain(&self.outputs);
        ports.flat_map(|port| port.dims.iter().copied()).collect()
    }

    /// The dimensions along which its rows affect each other.
    pub fn joint_dims(&self) -> Dims {
        match &self.rows {
            Rows::Joint(dims) => dims.clone(),
            Rows::Single | Rows::Blocks { .. } => Dims::default(),
        }
    }

    /// The dimensions of which a call must see every position.
    pub fn whole_dims(&self) -> Dims {
        self.own_dims().union(&self.joint_dims())
    }

    /// The results that have gradients.
    pub fn results(&self) -> &[Port] {
        &self.outputs[..self.outputs.partition_point(|port| !port.is_shared)]
    }

    /// The port of each argument of a gradient. An output has only the first few.
    pub fn argument_ports(&self) -> impl Iterator<Item = &Port> {
        self.inputs.iter().chain(self.results()).chain(self.results())
    }

    /// The port that `part` is written to.
    pub fn port_of(&self, part: &Part) -> &Port {
        match *part {
            Part::Output(output) => &self.outputs[output],
            Part::Gradient(input, _) => &self.inputs[input],
        }
    }

    /// The same function with `new(dim)` in the place of each dimension.
    pub(crate) fn along(&self, new: impl Fn(DimId) -> DimId) -> Self {
        let set = |dims: &Dims| dims.iter().map(|&dim| new(dim)).collect();
        let port =
            |old: &Port| Port { dims: old.dims.iter().map(|&dim| new(dim)).collect(), ..*old };
        Self {
            name: self.name.clone(),
            callee: self.callee.clone(),
            inputs: self.inputs.iter().map(port).collect(),
            outputs: self.outputs.iter().map(port).collect(),
            rows: match &self.rows {
                Rows::Single => Rows::Single,
                Rows::Blocks { apart, most } => Rows::Blocks { apart: set(apart), most: *most },
                Rows::Joint(dims) => Rows::Joint(set(dims)),
            },
        }
    }
}

impl Part {
    /// The dimensions that it is summed over.
    pub fn summed_dims(&self) -> &[DimId] {
        match self {
            Self::Output(_) => &[],
            Self::Gradient(_, over) => over,
        }
    }
}
