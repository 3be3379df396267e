//! Burn's modules in a model or a guide, as external functions. The fit holds their weights, and
//! each call puts those into a copy of the module. This crate knows neither inference nor
//! executors.

mod applying;
mod evaluating;
mod module;
mod probe;
mod tape;
mod tensors;
mod training;
mod weights;

pub use applying::BurnCall;
pub use module::{BurnModule, with_weights};
pub use tensors::Tensors;
