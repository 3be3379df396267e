//! The passes that decide what is computed, and in which order. `Planner::plan` calls them, and
//! they are listed here in its order.

pub(crate) mod hoist;

pub(crate) mod lower;

pub(crate) mod pieces;

pub(crate) mod recurrences;

pub(crate) mod fusion;

pub(crate) mod recompute;

pub(crate) mod slabs;

pub(crate) mod kernels;

pub(crate) mod patches;

// What several passes share.
mod cheap;
pub(crate) mod costs;
