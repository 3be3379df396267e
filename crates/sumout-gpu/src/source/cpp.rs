//! A kernel in CUDA C++.

use std::sync::{Mutex, PoisonError};

use cubecl::prelude::KernelDefinition;
use cubecl::{Compiler, ExecutionMode};
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};

use super::signature::Signature;
use super::translate::Kernel;
use crate::driver::Outcome;

pub fn source(kernel: &Kernel) -> Outcome<(String, Signature)> {
    // CubeCL numbers temporaries by one counter for the whole process, and resets it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let definition: KernelDefinition = kernel.define();
    let mut options: CompilationOptions = CompilationOptions::default();
    options.supports_features.grid_constants = true;
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let written = CppCompiler::<CudaDialect<CudaWmmaCompiler>>::default()
        .compile(definition, &options, ExecutionMode::Unchecked, kernel.address_type())
        .map_err(|cause| cause.to_string())?;
    // NVRTC has all that a kernel uses of this header, so users need no toolkit.
    let text: String = written.to_string().replacen("#include <cuda_runtime.h>", "", 1);
    let mut signature: Signature = Signature::new(&kernel.program, &written.info);
    signature.shared_bytes = written.shared_memory_size() as u32;
    Ok((text, signature))
}
