//! What all the executors on one card share: its context, and the kernels that it has loaded.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{CUdevice_attribute, CUfunction, CUmodule, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};
use rustc_hash::FxHashMap;
use sumout_ssa::Program;

use super::compile::{Compiled, KERNEL_NAME, Signature, compile_all};
use crate::driver::Outcome;
use crate::translate::{Fingerprint, Kernel};

/// Kernels that no plan uses stay loaded, for the next fit of their model, up to this many.
const MOST_IDLE_KERNELS: usize = 512;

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
    fn load(context: &Arc<CudaContext>, compiled: Compiled) -> Result<Self, DriverError> {
        // SAFETY: the image is a whole cubin from NVRTC, and the driver copies it.
        let module: CUmodule =
            unsafe { result::module::load_data(compiled.image.as_ptr().cast())? };
        let mut function: Self = Self {
            context: context.clone(),
            module,
            handle: std::ptr::null_mut(),
            signature: compiled.signature,
        };
        // SAFETY: the module is loaded.
        function.handle = unsafe { result::module::get_function(module, KERNEL_NAME.into())? };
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

/// Loaded kernels, each with the number of the last request for it.
#[derive(Default)]
struct Cache {
    functions: FxHashMap<Fingerprint, (Arc<Function>, u64)>,
    requests: u64,
}

impl Cache {
    fn forget_oldest(&mut self) {
        let is_idle = |function: &Arc<Function>| Arc::strong_count(function) == 1;
        let idle = self.functions.iter().filter(|(_, (function, _))| is_idle(function));
        let mut idle: Vec<(u64, Fingerprint)> = idle.map(|(&key, own)| (own.1, key)).collect();
        idle.sort_unstable();
        for (_, key) in idle.iter().rev().skip(MOST_IDLE_KERNELS) {
            self.functions.remove(key);
        }
    }
}

pub struct Card {
    context: Arc<CudaContext>,
    pub multiprocessors: usize,
    /// Its compute capability, as in `sm_90`.
    architecture: i32,
    cache: Mutex<Cache>,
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
        let multiprocessors: i32 =
            context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Self {
            context,
            multiprocessors: multiprocessors as usize,
            architecture: 10 * major + minor,
            cache: Mutex::default(),
        })
    }

    /// Makes this thread's next calls of the driver go to this card.
    pub fn bind(&self) -> Outcome {
        self.context.bind_to_thread().map_err(cause)
    }

    pub fn free_bytes(&self) -> Outcome<usize> {
        self.bind()?;
        Ok(result::mem_get_info().map_err(cause)?.0)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The kernel of each program. Only those that the card lacks are compiled.
    pub fn functions(&self, programs: Vec<Program>) -> Outcome<Vec<Arc<Function>>> {
        let kernels: Vec<Kernel> = programs.into_iter().map(Kernel::new).collect();
        let mut found: FxHashMap<Fingerprint, Arc<Function>> = FxHashMap::default();
        let mut missing: BTreeMap<Fingerprint, &Kernel> = BTreeMap::new();
        for kernel in &kernels {
            match self.cache().functions.get(&kernel.fingerprint) {
                Some((function, _)) => drop(found.insert(kernel.fingerprint, function.clone())),
                None => drop(missing.insert(kernel.fingerprint, kernel)),
            }
        }
        let compiled = compile_all(missing.into_values().collect(), self.architecture)?;
        self.bind()?;
        for (fingerprint, compiled) in compiled {
            let function: Function = Function::load(&self.context, compiled).map_err(cause)?;
            found.insert(fingerprint, Arc::new(function));
        }

        let mut cache: MutexGuard<Cache> = self.cache();
        cache.requests += 1;
        let request: u64 = cache.requests;
        cache.functions.extend(found.iter().map(|(&key, own)| (key, (own.clone(), request))));
        cache.forget_oldest();
        Ok(kernels.iter().map(|kernel| found[&kernel.fingerprint].clone()).collect())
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
