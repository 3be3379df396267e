//! What the schedule may assume of an adapter.

use sumout_plan::{Hardware, LANES};

use crate::hardware::SHADERS;

pub fn hardware(adapter: &wgpu::Adapter) -> Hardware {
    let about: wgpu::AdapterInfo = adapter.get_info();
    let limits: wgpu::Limits = adapter.limits();
    let typical: Hardware = match about.device_type {
        // Mesa's lavapipe has a few cores and no watchdog, and leaves all loops after 65,535
        // iterations in all.
        wgpu::DeviceType::Cpu => Hardware {
            lanes: 512,
            groups: 32,
            width: 64,
            widest: 128,
            most_turns: 60_000,
            longest_launch: usize::MAX,
            ..SHADERS
        },
        wgpu::DeviceType::IntegratedGpu => {
            Hardware { lanes: SHADERS.lanes / 4, groups: SHADERS.groups / 4, ..SHADERS }
        }
        _ => SHADERS,
    };
    let widest: u32 =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let binding_bytes: u64 = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    // Where a driver chooses the size of subgroups, it may also leave them partly empty.
    let has_subgroups: bool = adapter.features().contains(wgpu::Features::SUBGROUP)
        && about.subgroup_min_size == about.subgroup_max_size;
    Hardware {
        widest: typical.widest.min(1 << widest.ilog2()),
        subgroup: if has_subgroups { about.subgroup_min_size as usize } else { 1 },
        shared_bytes: typical.shared_bytes.min(limits.max_compute_workgroup_storage_size as usize),
        longest_binding: (binding_bytes / 4).min(1 << 31) as usize / LANES * LANES,
        // Where the memory is not known, an allocation that fails is the limit.
        most_bytes: usize::try_from(memory_bytes(adapter).unwrap_or(1 << 48)).unwrap_or(usize::MAX),
        ..typical
    }
}

/// The largest heap that is on the card, which only Vulkan tells.
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn memory_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the adapter is alive, and is only asked a question.
    let memory = unsafe {
        let own = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = own.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(own.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
fn memory_bytes(_: &wgpu::Adapter) -> Option<u64> {
    None
}
