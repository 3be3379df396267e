//! A step only learns that something is wrong. The slow reruns here, with the same draws, find
//! what.

mod gradient;
mod incoming;
mod message;
mod resolution;
mod search;

pub use self::gradient::explain_gradient;
pub use self::incoming::DataChecks;
pub use self::resolution::Resolution;
pub use self::search::{check_data, explain_loss};
