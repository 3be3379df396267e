//! The public API of the first release (commit ee1b478), which every later one must keep.
//!
//! **These files are only ever added to.** If a line here stops compiling, so does somebody's
//! program: mend the library, not the line. A release adds the items that it brings.
//!
//! Each item is named by its path and used with its exact types, lifetimes and bounds, so nearly
//! all of the checking is done by the compiler. A function may come to accept more than it did,
//! but nothing less. What the documentation hides is not part of the API.
//!
//! `cargo-semver-checks` cannot do this job: `sumout` re-exports all of its items from other
//! crates, and the tool sees one crate at a time
//! (<https://github.com/obi1kenobi/cargo-semver-checks/issues/638>).
//!
//! This package always has the features `ndarray`, `plots` and `progress`, so
//! `.ci/released_api.py` also compiles these files with no feature and with each alone. It checks
//! the examples' flags too.

#![allow(dead_code, reason = "most functions here are only compiled, never called")]

#[macro_use]
mod checks;

mod borrows;
mod data;
mod defaults;
mod distributions;
mod features;
mod fitting;
mod models;
mod posteriors;
mod prelude;
mod user_types;
mod values;
mod with_ndarray;
#[cfg(feature = "nuts")]
mod with_nuts;
#[cfg(feature = "nuts")]
mod with_nuts_and_progress;
mod with_plots;
mod with_progress;
