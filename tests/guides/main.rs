//! The flow, guides that tie sites together, importance-weighted bounds, and a user's own loop.

mod bounds;
#[path = "../common/mod.rs"]
mod common;
mod flow;
mod joint;
mod moments;
mod own_loop;
