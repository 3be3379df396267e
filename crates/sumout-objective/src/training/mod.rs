//! How parameters move: the optimisers' settings, and their updates as nodes of the graph.

mod guard;
mod lazy;
mod optimizer;
mod rule;
mod update;

pub use self::guard::Guard;
pub use self::lazy::Rows;
pub use self::optimizer::{Adam, AdamW, ClippedAdam, Optimizer, Sgd, check_not_negative};
pub use self::rule::RateChange;
pub use self::update::{Trained, Training, Update};
