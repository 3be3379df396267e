//! A model's log density and its gradient, for samplers.

mod coordinates;
mod evaluate;
mod keeping;
mod settings;
mod start;

pub use self::evaluate::LogDensity;
pub use self::settings::Density;
