//! Runs a plan on a GPU, as kernels that are generated for CubeCL, the compiler beneath Burn. This
//! crate knows nothing of probability, and CubeCL's types stay inside it.
//!
//! ```text
//! Plan ─schedule→ launches ─emit→ scalar programs ─translate→ CubeCL → WGSL or CUDA
//! ```

#![cfg(any(feature = "wgpu", feature = "cuda"))]

mod commands;
#[allow(unsafe_code)]
mod device;
mod emit;
mod executor;
#[allow(unsafe_code)]
mod open;
mod schedule;
mod translate;
mod workgroup;

#[cfg(feature = "cuda")]
pub use open::cuda;
#[cfg(feature = "wgpu")]
pub use open::wgpu;
