//! Kept draws, as users read them.

mod access;
#[cfg(feature = "plots")]
mod picture;
mod summarise;
mod summary;

pub use self::access::Draws;
pub use self::summary::{Summary, SummaryRow};
