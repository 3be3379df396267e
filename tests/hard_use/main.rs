//! Random models, damaged files and sizes at the limits.

#[path = "../common/mod.rs"]
mod common;
mod comparison;
mod expected;
mod generator;
mod planted_errors;
mod questions;
mod random_models;
mod readers;
mod sizes;
mod versions;
