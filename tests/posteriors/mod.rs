//! Reference posteriors, for the tests and benchmarks of samplers and fits.

#![allow(dead_code, unused_imports)]

mod case;
mod own;
mod posteriordb;
mod rescaled;
mod simulate;

pub use self::case::{Case, Errors, Reference};
pub use self::own::{FIXTURE, own};
pub use self::posteriordb::{lotka_volterra_by, posteriordb};
pub use self::rescaled::rescaled;
