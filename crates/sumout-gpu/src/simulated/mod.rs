//! Tests that need no card: the schedules and kernels of large and small ones, run on the host by
//! `sumout-simulator`, and given to the compilers of real ones.

mod compilers;
mod conformance;
mod driver;
mod faults;
mod limits;
mod traffic;
