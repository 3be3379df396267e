//! The methods of [`Value`](crate::Value).

mod elementwise;
mod linear;
mod lookup;
mod operators;
mod reduce;
mod special;

pub use reduce::log_einsum;
