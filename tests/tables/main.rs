//! Arrow's batches and Parquet files: whole, as streams, and as results.

mod batches;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod files;
mod python;
mod results;
mod streams;
mod writing;
