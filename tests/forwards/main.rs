//! Queries against a scalar simulator that runs random models forwards, and their calibration.

mod answers;
mod case;
mod comparison;
mod data;
mod description;
mod model;
mod questions;
mod random_models;
mod simulator;
