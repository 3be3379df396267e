//! Functions that the engine only calls.

mod call;
mod layer;
mod operation;

pub use call::{Argument, Call, Grouping};
pub use layer::Layer;
pub use operation::{External, ExternalError};
