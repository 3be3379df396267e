//! Inputs that once gave a wrong answer in silence, each with the right one and with a second case
//! of its kind. The letters are those of the families: predictions, labels, models, precision (F),
//! diagnostics (C) and resources.

#[path = "../common/mod.rs"]
mod common;
mod count_densities;
mod diagnostics;
mod files;
mod histories;
mod labels;
mod models;
mod precision;
mod predictions;
mod sorted_rows;
mod starts;
mod tracing;

#[global_allocator]
static ALLOCATOR: sumout_testing::allocator::Counting = sumout_testing::allocator::Counting;
