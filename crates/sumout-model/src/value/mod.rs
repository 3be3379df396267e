//! The methods of [`Value`](crate::Value).

mod assemble;
mod elementwise;
mod linear;
mod lookup;
mod operators;
mod reduce;
mod running;
mod special;

pub(crate) use linear::Sides;
pub use reduce::log_einsum;
pub(crate) use special::polynomial;
