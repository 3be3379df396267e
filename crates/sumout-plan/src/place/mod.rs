//! The passes that give every value of a schedule its lifetime, shape and place. `Planner::plan`
//! calls them, and they are listed here in its order.

pub(crate) mod nest;

pub(crate) mod lifetimes;

pub(crate) mod buffers;

pub(crate) mod regions;

pub(crate) mod sharing;

pub(crate) mod grouping;

pub(crate) mod tables;

pub(crate) mod footprint;
