//! Log-space einsum and plated variable elimination, as rewrites of a graph. This crate knows
//! neither distributions nor devices.
//!
//! ```
//! use sumout_contract::{Elimination, Factor, Ring};
//! use sumout_ir::{Dims, Evaluator, Extent, Graph, Sizes};
//!
//! let mut graph = Graph::default();
//! let coin = Dims::one(graph.add_dim("coin", Extent::Fixed(2)));
//! let flat = Factor { node: graph.constant(0.0), plates: Dims::default(), variables: coin.clone() };
//! let total = Elimination::new(Ring::Sum).einsum(&mut graph, vec![flat], &coin).unwrap();
//!
//! let value = Evaluator::new(Sizes::fixed(&graph)).run(&graph, &[total.node]);
//! assert_eq!(value[0].values, [2f64.ln()]);
//! ```

mod chain;
mod choose;
mod complements;
mod einsum;
mod groups;
mod plated;
mod sum;

pub use chain::{Link, forward_marginal};
pub use complements::merge_complements;
pub use einsum::{Elimination, MOST_JOINT_VALUES, Step};
pub use groups::connected_groups;
pub use plated::Grouping;
use sumout_ir::{DimId, Dims, NodeId};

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

/// What eliminating a variable does with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// Adds their weights.
    Sum,
    /// Keeps the largest.
    Max,
}

/// Why an elimination is refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// Variables in crossed plates meet, so the cost is exponential in the plates' sizes.
    CrossedPlates {
        /// The variables that meet.
        variables: Dims,
    },
    /// A chain is tied to variables that make its steps depend on more than its state.
    TangledChain {
        /// The variables that do so.
        variables: Dims,
    },
    /// The best order found needs a table of more than [`MOST_JOINT_VALUES`].
    TooLarge {
        /// The variable whose elimination needs it.
        variable: DimId,
        /// The table's variables.
        table: Dims,
    },
}

impl Refusal {
    /// The variables at fault.
    pub fn variables(&self) -> &Dims {
        let (Self::CrossedPlates { variables }
        | Self::TangledChain { variables }
        | Self::TooLarge { table: variables, .. }) = self;
        variables
    }
}
