//! Where a fit runs.

use std::fmt;
use std::str::FromStr;

use sumout_cpu::{Cpu, SharedInputs};
use sumout_ir::Precision;
use sumout_model::record::quoted;
use sumout_model::{Error, ErrorKind, Result, new_error};
use sumout_plan::{Executor, Reference};

/// What runs a fit. It parses from and prints as `cpu`, `interpreter`, `reference`,
/// `ndarray`, `wgpu`, `wgpu-unfused`, `cuda`, `cuda:N`, `burn-cuda` or `burn-cuda:N`.
///
/// ```
/// use sumout::prelude::*;
///
/// let device: Device = "reference".parse()?;
/// let model = |m: &Trace| _ = m.observe("y", Exponential::new(1.0), 2.0);
/// let mut fit = Svi::new(model, ()).device(device).build(&Data::new())?;
/// assert_eq!(fit.loss()?, 2.0);
/// assert_eq!(Device::Cuda(1).to_string(), "cuda:1");
/// # Ok::<(), sumout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The library's own SIMD kernels and generated machine code, on all cores.
    #[default]
    Cpu,
    /// A slow and obvious evaluator in f64, for checking the others.
    Reference,
    /// Burn's ndarray backend, one operation at a time. It needs the feature `burn-ndarray`.
    NdArray,
    /// The NVIDIA GPU of this number, with fused kernels. It needs the feature `cuda`.
    Cuda(usize),
    /// The best GPU that Vulkan, Metal or DirectX 12 offers, with fused kernels in f32. It needs
    /// the feature `wgpu`.
    Wgpu,
    /// Burn's wgpu backend, one operation at a time: a slow yardstick for fusion. It needs the
    /// feature `wgpu-unfused`.
    WgpuUnfused,
    /// [`Device::Cpu`] without generated code, as it runs on processors that get none.
    Interpreter,
    /// Burn's CUDA backend on the GPU of this number, one operation at a time in f32: a yardstick
    /// for fusion, and a second opinion. It needs the feature `burn-cuda`.
    BurnCuda(usize),
}

const NAMES: [(&str, Device); 8] = [
    ("cpu", Device::Cpu),
    ("interpreter", Device::Interpreter),
    ("reference", Device::Reference),
    ("ndarray", Device::NdArray),
    ("wgpu", Device::Wgpu),
    ("cuda", Device::Cuda(0)),
    ("wgpu-unfused", Device::WgpuUnfused),
    ("burn-cuda", Device::BurnCuda(0)),
];

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        if let Some(&(_, device)) = NAMES.iter().find(|(known, _)| *known == lower) {
            return Ok(device);
        }
        match lower.split_once(':').map(|(kind, number)| (kind, number.parse())) {
            Some(("cuda", Ok(number))) => return Ok(Self::Cuda(number)),
            Some(("burn-cuda", Ok(number))) => return Ok(Self::BurnCuda(number)),
            _ => {}
        }
        let names = quoted(NAMES.map(|(known, _)| known));
        let message = format!(
            "no device has this name; the devices are {names}, and `cuda:1` is a second card"
        );
        new_error(ErrorKind::Device, message).site(name).fail()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(number @ 1..) => write!(f, "cuda:{number}"),
            Self::BurnCuda(number @ 1..) => write!(f, "burn-cuda:{number}"),
            _ => {
                let known = NAMES.iter().find(|(_, device)| device == self);
                f.pad(known.expect("every other device has a name").0)
            }
        }
    }
}

impl Device {
    /// An error that is this device's fault.
    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        new_error(ErrorKind::Device, message).site(&self.to_string()).into()
    }

    /// A new executor on this device.
    pub(crate) fn open(
        self,
        precision: Precision,
        threads: usize,
        shared: Option<SharedInputs>,
    ) -> Result<Box<dyn Executor>> {
        let lacking = |feature: &str| {
            Err(format!("this build lacks it; enable the feature `{feature}` of sumout"))
        };
        // Where a feature is on, its arm comes first and hides the refusal below.
        #[allow(unreachable_patterns)]
        let executor: Result<Box<dyn Executor>, String> = match self {
            Self::Cpu => Ok(Box::new(Cpu::new(precision, threads).sharing(shared))),
            Self::Interpreter => {
                Ok(Box::new(Cpu::new(precision, threads).sharing(shared).interpreting()))
            }
            Self::Reference => Ok(Box::new(Reference::default())),
            #[cfg(feature = "burn-ndarray")]
            Self::NdArray => Ok(sumout_burn::ndarray(precision)),
            #[cfg(feature = "cuda")]
            Self::Cuda(number) => sumout_gpu::cuda(number, precision),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => sumout_gpu::wgpu(precision),
            // Burn would panic where our own executor says why there is no device.
            #[cfg(feature = "wgpu-unfused")]
            Self::WgpuUnfused => sumout_gpu::wgpu(precision).map(|_| sumout_burn::wgpu()),
            #[cfg(feature = "burn-cuda")]
            Self::BurnCuda(number) => sumout_gpu::cuda(number, precision)
                .and_then(|_| sumout_burn::cuda(number, precision)),
            Self::BurnCuda(_) => lacking("burn-cuda"),
            Self::NdArray => lacking("burn-ndarray"),
            Self::Cuda(_) => lacking("cuda"),
            Self::Wgpu => lacking("wgpu"),
            Self::WgpuUnfused => lacking("wgpu-unfused"),
        };
        executor.map_err(|cause| self.error(cause))
    }
}
