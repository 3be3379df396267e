//! Jobs under `mpirun` give the answers of one process, and end together when something is wrong.

mod agreement;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod job;
