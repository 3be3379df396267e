//! Runs a plan one operation at a time on any Burn backend, dropping each tensor at its last use.
//! Burn's types stay inside this crate.

mod executor;
mod flat;
mod operations;
mod run;

pub use executor::Burn;
#[cfg(any(feature = "ndarray", feature = "wgpu"))]
use {sumout_ir::Precision, sumout_plan::Executor};

/// An executor on Burn's ndarray backend.
#[cfg(feature = "ndarray")]
pub fn ndarray(precision: Precision) -> Box<dyn Executor> {
    Box::new(Burn::<burn_ndarray::NdArray>::new(Default::default(), precision))
}

/// An executor on Burn's wgpu backend, in f32. The caller must know that an adapter exists.
#[cfg(feature = "wgpu")]
pub fn wgpu() -> Box<dyn Executor> {
    Box::new(Burn::<burn_wgpu::Wgpu>::new(Default::default(), Precision::F32))
}
