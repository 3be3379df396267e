//! Runs a plan one operation at a time on any Burn backend, dropping each tensor at its last use.
//! Burn's types stay inside this crate.

mod executor;
mod flat;
mod operations;
mod run;

pub use executor::Burn;
#[cfg(any(feature = "cuda", feature = "ndarray", feature = "wgpu"))]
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

/// An executor on Burn's CUDA backend, or the reason why there is none. The caller must know that
/// the card of this `number` exists.
#[cfg(feature = "cuda")]
pub fn cuda(number: usize, precision: Precision) -> Result<Box<dyn Executor>, String> {
    if precision == Precision::F64 {
        return Err("it has no f64; use `precision(Precision::F32)`, or the device `cuda`".into());
    }
    // Burn would panic at its first kernel.
    let toolkit = cubecl::cuda::install::cuda_path();
    if !toolkit.is_some_and(|folder| folder.join("include/cuda_runtime.h").exists()) {
        return Err(
            "Burn needs the headers of the CUDA toolkit; install that and set `CUDA_PATH`, \
                    or use the device `cuda`"
                .into(),
        );
    }
    Ok(Box::new(Burn::<burn_cuda::Cuda>::new(burn_cuda::CudaDevice::new(number), precision)))
}
