//! Writes the kernels of a schedule, as scalar programs.

mod emitter;
mod instruction;
mod launch;
mod product;
mod solo;
mod team;
mod thread;
mod total;

pub use emitter::{Addresses, Source, Span};
pub use launch::kernel;
