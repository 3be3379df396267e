//! Writes the kernels of a schedule, as scalar programs.

mod addresses;
mod emitter;
mod instruction;
mod launch;
mod memory;
mod product;
mod scan;
mod solo;
mod team;
mod thread;
mod total;

pub use addresses::{Addresses, Span};
pub use emitter::{Source, builder_for};
pub use launch::kernel;
