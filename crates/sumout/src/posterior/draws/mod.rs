//! Kept draws, as users read them.

mod access;
mod finding;
#[cfg(feature = "plots")]
mod pairs;
#[cfg(feature = "plots")]
mod picture;
mod review;
mod rows;
mod summarise;
mod summary;
mod verdict;

pub use self::access::Draws;
#[cfg(feature = "nuts")]
pub use self::finding::rounded;
pub use self::summary::{Summary, SummaryRow};
