//! What all the executors on wgpu share: the device, its kernels, and whether it has been lost.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cubecl::future::block_on;
use sumout_plan::Hardware;

use super::limits::hardware;
use super::pipeline::Pipeline;
use crate::driver::Outcome;
use crate::kernels::Kernels;

pub struct Adapter {
    pub kernels: Kernels<Pipeline>,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub hardware: Hardware,
    /// Why nothing on it can be trusted any more.
    loss: Arc<OnceLock<String>>,
}

/// How a call of wgpu has failed.
pub struct Refusal {
    pub cause: String,
    pub is_out_of_memory: bool,
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        refusal.cause
    }
}

impl Adapter {
    /// The process's device. One that has been lost is opened again.
    pub fn shared() -> Outcome<Arc<Self>> {
        static SHARED: Mutex<Option<Arc<Adapter>>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        match shared.as_ref().filter(|own| own.loss.get().is_none()) {
            Some(adapter) => Ok(adapter.clone()),
            None => Ok(shared.insert(Arc::new(Self::open()?)).clone()),
        }
    }

    pub fn open() -> Outcome<Self> {
        let fix = "install a Vulkan, Metal or DirectX 12 driver, or use the device `cpu`";
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::from_env().unwrap_or(wgpu::Backends::PRIMARY),
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let power_preference =
            wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter: wgpu::Adapter = block_on(instance.request_adapter(&options))
            .map_err(|_| format!("wgpu finds no adapter; {fix}"))?;
        let wanted = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wgpu::Features::SUBGROUP,
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&wanted)).map_err(|cause| {
            format!("{} cannot be opened: {cause}; {fix}", adapter.get_info().name)
        })?;

        let loss: Arc<OnceLock<String>> = Arc::default();
        let of_device = loss.clone();
        device.set_device_lost_callback(move |reason, message| {
            of_device.get_or_init(|| format!("the device is lost ({reason:?}) {message}"));
        });
        // No executor can be told apart as the cause of such an error, so none may go on.
        let of_error = loss.clone();
        device.on_uncaptured_error(Arc::new(move |error| _ = of_error.set(error.to_string())));
        Ok(Self { kernels: Kernels::default(), device, queue, hardware: hardware(&adapter), loss })
    }

    /// Runs calls of wgpu, which reports its errors aside, and panics at some.
    pub fn attempt<T>(&self, calls: impl FnOnce() -> Outcome<T>) -> Result<T, Refusal> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let refusal = |cause: String| Refusal { cause, is_out_of_memory: false };
        let check = || self.loss.get().map_or(Ok(()), |cause| Err(refusal(cause.clone())));
        check()?;
        let scopes =
            [Internal, Validation, OutOfMemory].map(|own| self.device.push_error_scope(own));
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let errors: Vec<wgpu::Error> =
            scopes.into_iter().rev().filter_map(|own| block_on(own.pop())).collect();
        check()?;
        if let Some(error) = errors.first() {
            let is_out_of_memory: bool = matches!(error, wgpu::Error::OutOfMemory { .. });
            return Err(Refusal { cause: error.to_string(), is_out_of_memory });
        }
        outcome.unwrap_or_else(|_| Err("wgpu has panicked".into())).map_err(refusal)
    }
}
