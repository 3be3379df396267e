//! Distribution functions and their inverses, in logarithms: what the families share of them.

mod finite;
mod incomplete_beta;
mod incomplete_gamma;
mod precision;
mod quadrature;
mod range;
mod search;
pub(super) mod standard;
mod tails;

pub(super) use finite::{draw_finite, finite_tails};
pub(super) use incomplete_beta::incomplete_beta;
pub(super) use incomplete_gamma::incomplete_gamma;
pub(super) use precision::rounding;
pub(super) use quadrature::{Legendre, NEGLIGIBLE_NATS, legendre_points};
pub(super) use range::{Range, refuse_for_lack_of_cdf};
pub(super) use search::search;
pub use tails::LogTails;
