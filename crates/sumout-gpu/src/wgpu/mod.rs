//! Vulkan, Metal and DirectX 12, through CubeCL's runtime for wgpu.

mod adapter;
mod copy;
mod driver;

use sumout_ir::Precision;
use sumout_plan::{Executor, Hardware, Target, TargetKind};

use self::driver::Wgpu;
use crate::executor::Gpu;
use crate::hardware::card;
use crate::schedule::ALIGNMENT;

/// An executor on the GPU that wgpu prefers, or the reason why there is none.
pub fn open(precision: Precision) -> Result<Box<dyn Executor>, String> {
    if precision == Precision::F64 {
        return Err(
            "it has no f64; use `precision(Precision::F32)`, or the device `cpu` or `cuda`".into(),
        );
    }
    let adapter: &adapter::Adapter = adapter::shared()?;
    let driver: Wgpu = Wgpu::new(adapter);
    let limits: wgpu::Limits = adapter.setup.device.limits();
    // wgpu does not say how large a card is.
    let typical: Hardware = card(64);
    let mut hardware: Hardware = match adapter.setup.adapter.get_info().device_type {
        // Mesa's lavapipe has a few cores, and leaves all loops after 65,535 iterations in all.
        wgpu::DeviceType::Cpu => Hardware {
            lanes: 512,
            groups: 32,
            width: 64,
            widest: 128,
            most_turns: 60_000,
            ..typical
        },
        _ => typical,
    };
    let widest: u32 =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    hardware.widest = hardware.widest.min(1 << widest.ilog2());
    hardware.shared_bytes =
        hardware.shared_bytes.min(limits.max_compute_workgroup_storage_size as usize);
    hardware.most_bytes = usize::try_from(limits.max_buffer_size).unwrap_or(usize::MAX);
    hardware.longest_binding =
        hardware.longest_binding.min(driver.page_len() / ALIGNMENT * ALIGNMENT);
    Ok(Box::new(Gpu::new(driver, Target { precision, kind: TargetKind::Gpu(hardware) })))
}
