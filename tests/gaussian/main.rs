//! Normal sites that are summed out, and Gaussian processes.

#[path = "../common/mod.rs"]
mod common;

mod classes;
mod dense;
mod edges;
mod estimators;
mod mistakes;
mod processes;
mod queries;
mod random_models;
mod series;
mod shapes;
mod stored;
mod truncated;
