//! What runs a plan.

mod headroom;
mod interface;
mod machine;
mod reference;
mod shuffle;
mod stash;

pub use headroom::has_headroom;
pub use interface::{Activity, Executor, LoadError, PlanId, RegionTime, Source};
pub use machine::Machine;
pub use reference::Reference;
pub use shuffle::{Rounds, Shuffle};
pub use stash::{Medium, Stash};
