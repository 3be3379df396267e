//! From a plan to launches and the memory that they need. Nothing here touches a device, so a
//! forecast runs it too.

pub mod context;
mod cost;
pub mod launch;
pub mod pass;
mod persistent;
#[cfg(test)]
pub mod print;
pub mod product;
mod region;
mod scheduler;
mod scratch;
mod solo;
pub mod team;
pub mod total;
mod unit;
pub mod uses;
mod wave;

pub use context::Context;
pub use scheduler::{LONGEST_UPLOAD, Schedule, footprint};
pub use scratch::ALIGNMENT;

#[cfg(test)]
mod tests;
