//! Estimates of predictive accuracy, their comparison, and the memory that making them takes.
//! [`Posterior`](crate::Posterior) makes them.

mod comparison;
mod elpd;
mod units;

pub use self::comparison::{Comparison, Ranked, compare};
pub use self::elpd::{Elpd, Scored};
pub use self::units::{Units, forecast};
