//! What the tests of several crates share: a counting allocator, and one conformance suite that
//! holds every executor to the f64 evaluator.

pub mod allocator;
pub mod conformance;
mod program;
mod random_program;
pub mod resident;

pub use program::{Program, series_of_contractions};
pub use random_program::{Features, random_program};
