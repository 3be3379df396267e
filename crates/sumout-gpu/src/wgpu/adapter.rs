//! The process's one device for wgpu. CubeCL panics on a thread of its own where there is none, so
//! it is opened here.

use std::sync::OnceLock;

use cubecl::future::block_on;
use cubecl::wgpu::{RuntimeOptions, WgpuDevice, WgpuSetup, init_device};

/// One device, as CubeCL and as wgpu know it.
pub struct Adapter {
    pub device: WgpuDevice,
    pub setup: WgpuSetup,
}

pub fn shared() -> Result<&'static Adapter, String> {
    static ADAPTER: OnceLock<Result<Adapter, String>> = OnceLock::new();
    ADAPTER.get_or_init(open).as_ref().map_err(String::clone)
}

fn open() -> Result<Adapter, String> {
    let fix = "install a Vulkan, Metal or DirectX 12 driver, or use the device `cpu`";
    let backends = wgpu::Backends::from_env().unwrap_or(wgpu::Backends::PRIMARY);
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let power_preference =
        wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let adapter =
        block_on(instance.request_adapter(&wgpu::RequestAdapterOptions {
            power_preference,
            ..Default::default()
        }))
        .map_err(|_| format!("wgpu finds no adapter; {fix}"))?;
    // CubeCL uses whatever the adapter offers.
    let required_features = adapter.features()
        - wgpu::Features::all_experimental_mask()
        - wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let wanted = wgpu::DeviceDescriptor {
        required_features,
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = block_on(adapter.request_device(&wanted))
        .map_err(|cause| format!("{} cannot be opened: {cause}; {fix}", adapter.get_info().name))?;
    let setup = WgpuSetup { backend: adapter.get_info().backend, instance, adapter, device, queue };
    Ok(Adapter { device: init_device(setup.clone(), RuntimeOptions::default()), setup })
}

impl Adapter {
    /// Whether the device could allocate this many bytes now. CubeCL panics where it cannot.
    pub fn has_room(&self, bytes: usize) -> bool {
        let device: &wgpu::Device = &self.setup.device;
        if bytes as u64 > device.limits().max_buffer_size {
            return false;
        }
        let scope: wgpu::ErrorScopeGuard = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        drop(device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage: wgpu::BufferUsages::STORAGE,
            mapped_at_creation: false,
        }));
        block_on(scope.pop()).is_none()
    }
}
