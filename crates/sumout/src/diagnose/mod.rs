//! A step only learns that something is wrong. The slow reruns here, with the same draws, find
//! what.

mod doubts;
mod gradient;
mod incoming;
mod locate;
mod message;
mod resolution;
mod search;
mod weights;

pub use self::doubts::{check_batch_order, review_density, review_fit};
pub use self::gradient::explain_gradient;
pub use self::incoming::DataChecks;
pub use self::locate::{Search, overflow};
pub use self::message::doubt_calls;
pub use self::resolution::Resolution;
pub use self::search::{check_data, explain_loss};
