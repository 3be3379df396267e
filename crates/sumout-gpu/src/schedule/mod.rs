//! From a plan to launches and the memory that they need. Nothing here touches a device, so a
//! forecast runs it too.

pub mod context;
mod cost;
pub mod epilogue;
pub mod launch;
pub mod pages;
pub mod pass;
mod persistent;
pub mod print;
pub mod product;
mod region;
pub mod scan;
mod scheduler;
mod scratch;
mod solo;
pub mod team;
pub mod total;
mod unit;
pub mod uses;
pub mod watchdog;
mod wave;

pub use context::Context;
pub use scheduler::{Schedule, footprint};

#[cfg(test)]
mod tests;
