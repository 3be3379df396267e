//! Questions to a posterior, which a guide or kept draws stand for.
//!
//! Each query takes a `Question`, adds the nodes that it wants, and has `Posterior::over_draws` run
//! them at one draw after another. `predict.rs` has the shortest.

mod discrete;
mod doubts;
mod draws;
mod elbo;
mod explaining;
mod exporting;
mod feed;
mod fixing;
mod held_out;
mod importance;
mod inheritance;
mod intervening;
mod keeping;
mod memo;
mod moments;
mod on_data;
#[cfg(feature = "plots")]
mod picture;
mod pointwise;
mod positions;
mod predict;
mod prediction;
mod preparing;
mod question;
mod runner;
mod running;
mod scores;
mod simulating;
mod sites;
mod state;
mod view;

#[cfg(feature = "nuts")]
pub use self::draws::rounded;
pub use self::draws::{Draws, Summary, SummaryRow};
pub(crate) use self::importance::{Reweighted, Weights};
pub(crate) use self::memo::Memo;
pub use self::simulating::simulate;
pub use self::sites::{SiteReport, SiteTable};
pub(crate) use self::state::Learnt;
pub use self::state::Posterior;
