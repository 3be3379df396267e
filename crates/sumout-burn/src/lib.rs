//! Runs a plan one operation at a time on any Burn backend, dropping each tensor at its last use.
//! Burn's types stay inside this crate.

mod executor;
mod flat;
mod operations;

pub use executor::Burn;
#[cfg(any(feature = "ndarray", feature = "cuda"))]
use {sumout_ir::Precision, sumout_plan::Executor};

/// An executor on Burn's ndarray backend.
#[cfg(feature = "ndarray")]
pub fn ndarray(precision: Precision) -> Box<dyn Executor> {
    Box::new(Burn::<burn_ndarray::NdArray>::new(Default::default(), precision))
}

/// An executor on an NVIDIA GPU, or the reason why there is none.
#[cfg(feature = "cuda")]
pub fn cuda(number: usize, precision: Precision) -> Result<Box<dyn Executor>, String> {
    // Without a driver, Burn panics on a thread of its own, so this asks first.
    #[allow(unsafe_code)]
    // SAFETY: this loads NVIDIA's own libraries, as any use of the device would.
    let has_libraries = unsafe {
        cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present()
    };
    if !has_libraries {
        return Err(
            "the NVIDIA driver or NVRTC is not installed; install both, or use the device `cpu`"
                .into(),
        );
    }
    match cudarc::driver::CudaContext::device_count().unwrap_or(0) as usize {
        count if number < count => Ok(Box::new(Burn::<burn_cuda::Cuda>::new(
            burn_cuda::CudaDevice::new(number),
            precision,
        ))),
        count => Err(format!(
            "this machine has {count} NVIDIA GPUs, numbered from 0; choose one of them, or the device `cpu`"
        )),
    }
}
