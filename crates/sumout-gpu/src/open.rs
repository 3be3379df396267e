//! Finding a device. CubeCL panics on a thread of its own where there is none, so each is probed
//! first.

use cubecl::prelude::{ComputeClient, Runtime};
use sumout_ir::Precision;
use sumout_plan::{Executor, Hardware, Target, TargetKind};

use crate::device::{Device, HasRoom};
use crate::executor::Gpu;
use crate::schedule::{ALIGNMENT, footprint};

/// What suits a real GPU. Kernels count cells in 32 bits.
const TYPICAL: Hardware = Hardware {
    groups: 1024,
    least_per_thread: 128,
    most_in_one_group: 2048,
    most_turns: usize::MAX,
    longest_binding: 1 << 31,
    most_bytes: usize::MAX,
    has_exact_math: false,
    footprint,
};

fn executor<R: Runtime>(
    client: ComputeClient<R>,
    has_room: HasRoom,
    precision: Precision,
    hardware: Hardware,
) -> Box<dyn Executor> {
    let element_bytes = Target { precision, kind: TargetKind::Gpu(hardware) }.bytes(1);
    let page_len = client.properties().memory.max_page_size as usize / element_bytes;
    let longest_binding = hardware.longest_binding.min(page_len / ALIGNMENT * ALIGNMENT);
    let kind = TargetKind::Gpu(Hardware { longest_binding, ..hardware });
    Box::new(Gpu::new(Device::new(client, has_room, element_bytes), Target { precision, kind }))
}

/// The process's one device for wgpu, as CubeCL and as wgpu know it.
#[cfg(feature = "wgpu")]
fn wgpu_device() -> Result<&'static (cubecl::wgpu::WgpuDevice, cubecl::wgpu::WgpuSetup), String> {
    use cubecl::future::block_on;
    use cubecl::wgpu::{RuntimeOptions, WgpuDevice, WgpuSetup, init_device};

    static DEVICE: std::sync::OnceLock<Result<(WgpuDevice, WgpuSetup), String>> =
        std::sync::OnceLock::new();
    let open = || {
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
        let adapter = block_on(instance.request_adapter(&wgpu::RequestAdapterOptions {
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
        let (device, queue) = block_on(adapter.request_device(&wanted)).map_err(|cause| {
            format!("{} cannot be opened: {cause}; {fix}", adapter.get_info().name)
        })?;
        let setup =
            WgpuSetup { backend: adapter.get_info().backend, instance, adapter, device, queue };
        Ok((init_device(setup.clone(), RuntimeOptions::default()), setup))
    };
    DEVICE.get_or_init(open).as_ref().map_err(String::clone)
}

/// An executor on the GPU that wgpu prefers, or the reason why there is none.
#[cfg(feature = "wgpu")]
pub fn wgpu(precision: Precision) -> Result<Box<dyn Executor>, String> {
    if precision == Precision::F64 {
        return Err(
            "it has no f64; use `precision(Precision::F32)`, or the device `cpu` or `cuda`".into(),
        );
    }
    let (device, setup) = wgpu_device()?;
    let most_bytes = usize::try_from(setup.device.limits().max_buffer_size).unwrap_or(usize::MAX);
    let hardware = match setup.adapter.get_info().device_type {
        // Mesa's lavapipe has a few cores, and leaves all loops after 65,535 iterations in all.
        wgpu::DeviceType::Cpu => Hardware { groups: 32, most_turns: 60_000, most_bytes, ..TYPICAL },
        _ => Hardware { most_bytes, ..TYPICAL },
    };
    let has_room = move |bytes: usize| {
        bytes <= most_bytes && {
            let scope = setup.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
            drop(setup.device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: bytes as u64,
                usage: wgpu::BufferUsages::STORAGE,
                mapped_at_creation: false,
            }));
            cubecl::future::block_on(scope.pop()).is_none()
        }
    };
    Ok(executor(cubecl::wgpu::WgpuRuntime::client(device), Box::new(has_room), precision, hardware))
}

/// An executor on an NVIDIA GPU, or the reason why there is none.
#[cfg(feature = "cuda")]
pub fn cuda(number: usize, precision: Precision) -> Result<Box<dyn Executor>, String> {
    use cudarc::driver::CudaContext;

    // SAFETY: this loads NVIDIA's own libraries, as any use of the device would.
    if !unsafe { cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present() }
    {
        return Err(
            "the NVIDIA driver or NVRTC is not installed; install both, or use the device `cpu`"
                .into(),
        );
    }
    if !cubecl::cuda::install::cuda_path()
        .is_some_and(|path| path.join("include/cuda_runtime.h").exists())
    {
        let cause = "kernels need the CUDA toolkit's headers; install it and set CUDA_PATH to its \
                     folder, or use the device `cpu`";
        return Err(cause.into());
    }
    let count = CudaContext::device_count().unwrap_or(0) as usize;
    if number >= count {
        return Err(format!(
            "this machine has {count} NVIDIA GPUs, numbered from 0; choose one of them, or the \
             device `cpu`"
        ));
    }
    let context = CudaContext::new(number)
        .map_err(|cause| format!("it cannot be opened: {cause}; use the device `cpu`"))?;
    let free_bytes = move || {
        if context.bind_to_thread().is_err() {
            return 0;
        }
        cudarc::driver::result::mem_get_info().map_or(0, |(free, _)| free)
    };
    let hardware = Hardware { has_exact_math: true, most_bytes: free_bytes(), ..TYPICAL };
    Ok(executor(
        cubecl::cuda::CudaRuntime::client(&cubecl::cuda::CudaDevice::new(number)),
        Box::new(move |bytes| bytes <= free_bytes()),
        precision,
        hardware,
    ))
}
