//! Questions to a posterior, which a guide or kept draws stand for.
//!
//! Each query copies the runtime's graph, adds the nodes that it wants, and has
//! `Posterior::over_draws` run them at one draw after another. `predict.rs` has the shortest.

mod discrete;
mod draws;
mod keeping;
mod pointwise;
mod predict;
mod runner;
mod scores;
mod sites;
mod state;

pub use self::draws::{Draws, Summary, SummaryRow};
pub use self::sites::{SiteReport, SiteTable};
pub use self::state::Posterior;
