//! Distributions that are made from another, by a method of `Distribution`.

mod censored;
mod clamped;
mod independent;
mod marked;
pub(super) mod refusals;
mod transformed;
mod truncated;
pub(super) mod types;
mod window;
mod zero_inflated;

pub use types::{
    Censored, Clamped, Independent, Sampled, SummedOut, Transformed, Truncated, ZeroInflated,
};
pub(super) use window::Window;
