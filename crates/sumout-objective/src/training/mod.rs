//! How parameters move: the optimisers' settings, and their updates as nodes of the graph.

mod access;
mod custom;
mod guard;
mod interface;
mod lazy;
mod meaning;
mod optimizer;
mod rescaled;
mod rule;
mod update;

pub use self::guard::Guard;
pub use self::interface::{UpdateRule, UpdateStep};
pub use self::lazy::Rows;
pub use self::meaning::{Meaning, meanings};
pub use self::optimizer::{
    Adam, AdamW, ClippedAdam, CustomOptimizer, Optimizer, Sgd, check_not_negative,
};
pub use self::rescaled::Pace;
pub use self::rule::RateChange;
pub use self::update::{Trained, Training, Update};
