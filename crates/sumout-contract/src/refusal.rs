//! What elimination refuses to do.

use sumout_ir::{DimId, Dims};

/// The most joint values of the variables in one table, for each element of its plates.
pub const MOST_JOINT_VALUES: f64 = (1u64 << 28) as f64;

/// Why an elimination is refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// Variables in crossed plates meet, so the cost is exponential in the plates' sizes.
    CrossedPlates {
        /// The variables that meet.
        variables: Dims,
    },
    /// A Markov chain is tied to variables that make its steps depend on more than its state.
    TangledMarkovChain {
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
        | Self::TangledMarkovChain { variables }
        | Self::TooLarge { table: variables, .. }) = self;
        variables
    }
}
