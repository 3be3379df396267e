//! Writes the kernels of a schedule, as scalar programs.

mod auxiliary;
mod emitter;
mod instruction;
mod launch;
mod pass;
mod thread;

pub use emitter::{Addresses, Emitter, Source, Span};
pub use launch::copy;
