//! What runs a plan.

mod interface;
mod machine;
mod reference;

pub use interface::{Activity, Executor, LoadError, PlanId, RegionTime, Source};
pub use machine::Machine;
pub use reference::Reference;
