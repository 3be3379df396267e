//! A kernel in WGSL.

use cubecl::wgpu::WgslCompiler;
use cubecl::{Compiler, ExecutionMode};

use super::signature::Signature;
use super::translate::Kernel;
use crate::driver::Outcome;

pub fn source(kernel: &Kernel) -> Outcome<(String, Signature)> {
    let written = WgslCompiler::default()
        .compile(
            kernel.define(),
            &Default::default(),
            ExecutionMode::Unchecked,
            kernel.address_type(),
        )
        .map_err(|cause| cause.to_string())?;
    Ok((written.to_string(), Signature::new(&kernel.program, &written.info)))
}
