//! Where a fit runs.

use std::fmt;
use std::str::FromStr;

use sumout_cpu::Cpu;
use sumout_ir::Precision;
use sumout_model::record::quoted;
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_plan::{Executor, Reference};

/// What runs a fit. It parses from and prints as `cpu`, `reference`, `ndarray`, `wgpu`, `wgpu-unfused`,
/// `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The library's own SIMD kernels, on all cores.
    #[default]
    Cpu,
    /// A slow and obvious evaluator in f64, for checking the others.
    Reference,
    /// Burn's ndarray backend, one operation at a time. It needs the feature `burn-ndarray`.
    NdArray,
    /// The NVIDIA GPU of this number, with fused kernels. It needs the feature `cuda`.
    Cuda(usize),
    /// The best GPU that Vulkan, Metal or DirectX 12 offers, with fused kernels in f32. It needs the feature
    /// `wgpu`.
    Wgpu,
    /// Burn's wgpu backend, one operation at a time: a slow yardstick for fusion. It needs the feature
    /// `wgpu-unfused`.
    WgpuUnfused,
}

const NAMES: [(&str, Device); 6] = [
    ("cpu", Device::Cpu),
    ("reference", Device::Reference),
    ("ndarray", Device::NdArray),
    ("wgpu", Device::Wgpu),
    ("cuda", Device::Cuda(0)),
    ("wgpu-unfused", Device::WgpuUnfused),
];

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let numbered = || lower.strip_prefix("cuda:")?.parse().ok().map(Self::Cuda);
        NAMES
            .iter()
            .find(|known| known.0 == lower)
            .map(|known| known.1)
            .or_else(numbered)
            .ok_or_else(|| {
                let names = quoted(NAMES.iter().map(|known| known.0).chain(["cuda:N"]));
                new_error(
                    ErrorKind::Device,
                    format!("no device has this name; the devices are {names}"),
                )
                .site(name)
                .into()
            })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (NAMES.iter().find(|known| known.1 == *self), self) {
            (None, Self::Cuda(number)) => write!(f, "cuda:{number}"),
            (known, _) => f.pad(known.map_or("", |known| known.0)),
        }
    }
}

/// More threads than this would find no work.
const MOST_THREADS: usize = 64;

/// How and within what a program runs.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub device: Device,
    pub precision: Precision,
    /// 0 for one on each core.
    pub threads: usize,
    pub budget: Option<usize>,
    /// Sizes to make room for at the start.
    pub capacities: Vec<(String, usize)>,
    /// The pieces that a resumed fit took, which it keeps if they fit.
    pub pieces: Option<Vec<(String, usize)>>,
}

impl Resources {
    /// Whether steps are sent off without waiting for those before.
    pub fn queues_steps(&self) -> bool {
        matches!(self.device, Device::Cuda(_) | Device::Wgpu)
    }

    /// The same, for other data.
    pub fn afresh(&self) -> Self {
        Self { capacities: Vec::new(), pieces: None, ..self.clone() }
    }

    pub fn thread_count(&self) -> usize {
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
        .min(MOST_THREADS)
    }

    pub fn executor(&self) -> Result<Box<dyn Executor>> {
        let executor: Result<Box<dyn Executor>, String> = match self.device {
            Device::Cpu => Ok(Box::new(Cpu::new(self.precision, self.thread_count()))),
            Device::Reference => Ok(Box::new(Reference::default())),
            #[cfg(feature = "burn-ndarray")]
            Device::NdArray => Ok(sumout_burn::ndarray(self.precision)),
            #[cfg(feature = "cuda")]
            Device::Cuda(number) => sumout_gpu::cuda(number, self.precision),
            #[cfg(feature = "wgpu")]
            Device::Wgpu => sumout_gpu::wgpu(self.precision),
            #[cfg(feature = "wgpu-unfused")]
            Device::WgpuUnfused => sumout_gpu::wgpu(self.precision).map(|_| sumout_burn::wgpu()),
            #[allow(unreachable_patterns)]
            absent => {
                let name = if absent == Device::NdArray {
                    "burn-ndarray".into()
                } else {
                    absent.to_string()
                };
                Err(format!(
                    "this build lacks it; enable the feature `{}` of sumout",
                    name.split(':').next().unwrap_or_default()
                ))
            }
        };
        executor.map_err(|cause| {
            new_error(ErrorKind::Device, cause).site(&self.device.to_string()).into()
        })
    }
}

/// The builder methods that set [`Resources`].
macro_rules! resource_settings {
    () => {
        /// Where to run. The default is [`Device::Cpu`](crate::Device::Cpu).
        pub fn device(mut self, device: $crate::Device) -> Self {
            self.resources.device = device;
            self
        }

        /// The type of the numbers. The default is f32, but f64 for samplers and their densities.
        pub fn precision(mut self, precision: sumout_ir::Precision) -> Self {
            self.resources.precision = precision;
            self
        }

        /// The most threads to use; 0, the default, is one for each core. No result depends on it.
        pub fn threads(mut self, threads: usize) -> Self {
            self.resources.threads = threads;
            self
        }

        /// The most bytes to hold. To stay within them, intermediates are recomputed and plates are taken
        /// in pieces, which changes results by rounding only. Without a budget, the limit is the machine's
        /// free memory.
        pub fn memory_budget(mut self, bytes: usize) -> Self {
            self.resources.budget = Some(bytes);
            self
        }
    };
}
pub(crate) use resource_settings;
