//! Random models, damaged files and sizes at the limits.

#[path = "../common/mod.rs"]
mod common;
mod generator;
mod random_models;
mod readers;
mod sizes;
