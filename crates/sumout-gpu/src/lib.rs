//! Runs a plan on a GPU, as kernels that are generated for CubeCL, the compiler beneath Burn. This
//! crate knows nothing of probability, and CubeCL's types stay inside it.
//!
//! ```text
//! Plan ─schedule→ launches ─emit→ scalar programs ─translate→ CubeCL → WGSL or CUDA
//! ```

#![cfg(any(feature = "wgpu", feature = "cuda"))]

mod commands;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod device;
mod driver;
mod emit;
mod executor;
mod hardware;
mod kernels;
mod parallel;
mod report;
mod round_trip;
mod schedule;
mod shuffle;
#[cfg(test)]
mod simulated;
mod source;
mod transfer;
#[cfg(feature = "wgpu")]
#[allow(unsafe_code)]
mod wgpu;

#[cfg(feature = "cuda")]
pub use crate::cuda::open as cuda;
pub use crate::hardware::described;
pub use crate::report::report;
#[cfg(feature = "wgpu")]
pub use crate::wgpu::open as wgpu;
