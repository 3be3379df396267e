//! What all the executors on one card share: its context, and the kernels that it has loaded.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
};
use cudarc::driver::sys::{CUdevice_attribute, CUfunction, CUmodule, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};
use sumout_plan::Hardware;
use sumout_ssa::Program;

use super::compile;
use super::disk::Disk;
use crate::driver::Outcome;
use crate::hardware::{LONGEST_LAUNCH_BESIDE_A_SCREEN, nvidia};
use crate::kernels::Kernels;
use crate::source::{KERNEL_NAME, Kernel, Signature, cpp};

/// CUDA 12.0, whose calls for graphs are used.
const OLDEST_DRIVER: c_int = 12_000;

/// Says what the driver means by an error.
pub fn cause(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => text.to_string_lossy().into_owned(),
        Err(_) => format!("{:?}", error.0),
    }
}

/// A kernel that is loaded on a card.
pub struct Function {
    context: Arc<CudaContext>,
    module: CUmodule,
    pub handle: CUfunction,
    pub signature: Signature,
}

// SAFETY: the driver's handles belong to the context, and serve on any thread that has bound it.
unsafe impl Send for Function {}
// SAFETY: nothing changes them.
unsafe impl Sync for Function {}

impl Function {
    fn load(
        context: &Arc<CudaContext>,
        image: &[u8],
        signature: Signature,
    ) -> Result<Self, DriverError> {
        context.bind_to_thread()?;
        // SAFETY: the image is a whole cubin from NVRTC, or has the checksum of one, and the driver
        // copies it.
        let module: CUmodule = unsafe { result::module::load_data(image.as_ptr().cast())? };
        let mut function: Self =
            Self { context: context.clone(), module, handle: std::ptr::null_mut(), signature };
        let name: CString = CString::new(KERNEL_NAME).expect("it has no zero byte");
        // SAFETY: the module is loaded.
        function.handle = unsafe { result::module::get_function(module, name)? };
        Ok(function)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if self.context.bind_to_thread().is_ok() {
            // SAFETY: an executor waits for its launches before it drops a kernel.
            let _ = unsafe { result::module::unload(self.module) };
        }
    }
}

pub struct Card {
    context: Arc<CudaContext>,
    hardware: Hardware,
    /// Its compute capability, as in `sm_90`.
    architecture: i32,
    kernels: Kernels<Function>,
    disk: Disk,
}

impl Card {
    /// Opens a card for the rest of the process, since that takes a large part of a second.
    pub fn numbered(number: usize) -> Outcome<&'static Self> {
        static CARDS: Mutex<BTreeMap<usize, &Card>> = Mutex::new(BTreeMap::new());
        let mut cards = CARDS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(card) = cards.get(&number) {
            return Ok(card);
        }
        check_installed(number)?;
        let card: Self = Self::open(number).map_err(|error| {
            format!("it cannot be opened: {}; use the device `cpu`", cause(error))
        })?;
        Ok(cards.entry(number).or_insert(Box::leak(Box::new(card))))
    }

    fn open(number: usize) -> Result<Self, DriverError> {
        let context: Arc<CudaContext> = CudaContext::new(number)?;
        let (major, minor) = context.compute_capability()?;
        let attribute = |name: CUdevice_attribute| context.attribute(name).map(|own| own as usize);
        let mut card = sumout_plan::Card::h100();
        card.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        card.threads_per_multiprocessor =
            attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let mut hardware: Hardware = nvidia(&card);
        if attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0 {
            hardware.longest_launch = LONGEST_LAUNCH_BESIDE_A_SCREEN;
        }
        let architecture: i32 = 10 * major + minor;
        Ok(Self {
            context,
            hardware,
            architecture,
            kernels: Kernels::default(),
            disk: Disk::open(),
        })
    }

    /// Makes this thread's next calls of the driver go to this card.
    pub fn bind(&self) -> Outcome {
        self.context.bind_to_thread().map_err(cause)
    }

    /// What a new fit may use of it: all that is free now.
    pub fn hardware(&self) -> Outcome<Hardware> {
        self.bind()?;
        Ok(Hardware { most_bytes: result::mem_get_info().map_err(cause)?.0, ..self.hardware })
    }

    pub fn functions(&self, programs: Vec<Program>) -> Outcome<Vec<Arc<Function>>> {
        self.kernels.get(programs, |kernel| self.load(kernel))
    }

    fn load(&self, kernel: &Kernel) -> Outcome<Function> {
        let (source, signature) = cpp::source(kernel)?;
        let options: Vec<String> = compile::options(self.architecture);
        let recipe: String = format!("// NVRTC {:?} {options:?}\n{source}", compile::version()?);
        let image: Vec<u8> = self.disk.get(&recipe, || compile::compile(&source, &options))?;
        Function::load(&self.context, &image, signature).map_err(cause)
    }
}

/// cudarc panics where a library or one of its functions is absent, so that is asked first.
fn check_installed(number: usize) -> Outcome {
    // SAFETY: this loads NVIDIA's own libraries, as any use of the device would.
    if !unsafe { cudarc::driver::sys::is_culib_present() && cudarc::nvrtc::sys::is_culib_present() }
    {
        return Err(
            "the NVIDIA driver or NVRTC is not installed; install both, or use the device `cpu`"
                .into(),
        );
    }
    let mut version: c_int = 0;
    // SAFETY: it only writes the number.
    let _ = unsafe { cudarc::driver::sys::cuDriverGetVersion(&mut version) };
    if version < OLDEST_DRIVER {
        return Err(
            "the NVIDIA driver is older than CUDA 12; update it, or use the device `cpu`".into()
        );
    }
    let count: usize = match CudaContext::device_count() {
        Ok(count) => count as usize,
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        Err(error) => {
            let cause: String = cause(error);
            return Err(format!("the NVIDIA driver does not start: {cause}; use the device `cpu`"));
        }
    };
    if number >= count {
        return Err(format!(
            "this machine has {count} NVIDIA GPUs, numbered from 0; choose one of them, or the \
             device `cpu`"
        ));
    }
    Ok(())
}
