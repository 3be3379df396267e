//! The flow, guides that tie sites together, importance-weighted bounds, and a user's own loop.

#[path = "../common/mod.rs"]
mod common;
mod own_loop;
mod starts;
