//! Integrates out the normal sites that are marked as `summed_out`.
//!
//! Each site that reads one is an *equation*: its residual is linear in them, and is normal with
//! some weight. An unknown is eliminated by putting its least-squares solution into its equations,
//! which is Gram-Schmidt, and so keeps the precision of a square-root form. A state that a scan
//! carries is eliminated by a Kalman filter, whose innovations are equations in the unknowns above
//! it.
//!
//! ```text
//! before   b[groups] ~ Normal(0, τ),  y[rows] ~ Normal(b at group, σ)
//! after    a factor over [groups]: the log density of each group's rows, given τ and σ alone
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `cluster.rs`, `reading.rs` | Which sites are integrated together, and the residual of each |
//! | `linear.rs` | The offset and the coefficients of a linear node |
//! | `place.rs`, `layout.rs`, `order.rs` | Which elements each equation reads, and the order of elimination |
//! | `parts.rs`, `equation.rs` | The unknowns as scalars and vectors; equations in those |
//! | `sums.rs`, `factoring.rs` | Rows as sums of the data for each group |
//! | `effects.rs`, `picks.rs` | Eliminating effects; coefficients that are mostly 0 |
//! | `transition.rs`, `steps.rs`, `filter.rs` | Eliminating a carried state |
//! | `system.rs`, `factors.rs` | All of that in order; its result as sites |
//! | `conditional.rs`, `left_out.rs` | Draws, means and variances; the score of each row |
//! | `candidates.rs` | Which sites could be marked |

mod candidates;
mod cluster;
mod conditional;
mod effects;
mod equation;
mod factoring;
mod factors;
mod filter;
mod layout;
mod left_out;
mod linear;
mod order;
mod parts;
mod picks;
mod place;
mod reading;
mod steps;
mod sums;
mod system;
mod transition;

pub use self::candidates::could_be_summed_out;
pub(crate) use self::conditional::{Moments, draws, moments};
pub use self::factors::Integral;
pub(crate) use self::factors::{Integrated, integrate};
pub(crate) use self::left_out::{Scores, left_out};
