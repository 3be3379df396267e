//! `Svi::fit`, `Fit::check` and `run_to_convergence`.

mod budget;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod guides;
mod large;
mod plateaus;
#[path = "../posteriors/mod.rs"]
mod posteriors;
mod references;
mod regression;
mod resampling;
mod ridges;
mod settings;
