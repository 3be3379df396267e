//! Vulkan, Metal and DirectX 12. CubeCL writes each kernel in WGSL, and the rest goes straight to
//! wgpu: CubeCL's own runtime skips a kernel that is rejected, panics when memory or the device is
//! lost, and keeps every kernel for ever.

mod adapter;
mod driver;
mod limits;
mod pipeline;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use sumout_ir::Precision;
use sumout_plan::{Executor, Target, TargetKind};

use self::adapter::Adapter;
use self::driver::Wgpu;
use crate::executor::Gpu;

/// An executor on the GPU that wgpu prefers, or the reason why there is none.
pub fn open(precision: Precision) -> Result<Box<dyn Executor>, String> {
    if precision == Precision::F64 {
        return Err(
            "it has no f64; use `precision(Precision::F32)`, or the device `cpu` or `cuda`".into(),
        );
    }
    executor(Adapter::shared()?)
}

fn executor(adapter: Arc<Adapter>) -> Result<Box<dyn Executor>, String> {
    let target = Target { precision: Precision::F32, kind: TargetKind::Gpu(adapter.hardware) };
    let driver: Wgpu = Wgpu::new(adapter)
        .map_err(|cause| format!("it cannot be opened: {cause}; use the device `cpu`"))?;
    Ok(Box::new(Gpu::new(driver, target)))
}
