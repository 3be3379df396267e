//! Tests that need no card: the schedules and kernels of large and small ones, run on the host by
//! `sumout-simulator`.

mod conformance;
mod driver;
mod faults;
#[cfg(feature = "cuda")]
mod nvrtc;
