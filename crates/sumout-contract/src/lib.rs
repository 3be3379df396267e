//! Log-space einsum and plated variable elimination, as rewrites of a graph. This crate knows
//! neither distributions nor devices.
//!
//! ```
//! use sumout_contract::{Elimination, Factor, Ring};
//! use sumout_ir::{Dims, Evaluator, Extent, Graph, Sizes};
//!
//! let mut graph = Graph::default();
//! let coin = Dims::one(graph.add_dim("coin", Extent::Fixed(2)));
//! let zero = graph.constant(0.0);
//! let flat = Factor { node: zero, plates: Dims::default(), variables: coin.clone() };
//! let total = Elimination::new(Ring::Sum).einsum(&mut graph, vec![flat], &coin).unwrap();
//!
//! let value = Evaluator::new(Sizes::fixed(&graph)).run(&graph, &[total.node]);
//! assert_eq!(value[0].values, [2f64.ln()]);
//! ```

mod blocks;
mod choose;
mod complements;
mod einsum;
mod elimination;
mod factor;
mod forward;
mod groups;
mod link;
mod markov;
mod plated;
mod pool;
mod recursion;
mod refusal;
mod sum;

pub use elimination::{Elimination, Ring, Step};
pub use factor::{Factor, Grouping};
pub use forward::forward_marginal;
pub use groups::connected_groups;
pub use link::Link;
pub use refusal::{MOST_JOINT_VALUES, Refusal};
