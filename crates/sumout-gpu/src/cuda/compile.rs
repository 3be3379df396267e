//! From a kernel to machine code, through CubeCL and NVRTC. None of it needs a card.

use std::ffi::{CStr, CString, c_char};
use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;

use cubecl::prelude::{CubeKernel, KernelDefinition, KernelMetadata, StorageType};
use cubecl::{Compiler, ExecutionMode, Info};
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use sumout_ssa::{Argument, Kind, Program};

use crate::driver::Outcome;
use crate::translate::{Fingerprint, Kernel, Types};

pub const KERNEL_NAME: &CStr = c"sumout";

/// NVRTC recurses deeply on long kernels.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// One argument, in the structure that follows a kernel's bindings.
pub struct Field {
    pub argument: Argument,
    pub kind: Kind,
    /// In bytes.
    pub offset: usize,
}

/// What a launch must supply.
pub struct Signature {
    pub width: u32,
    pub shared_bytes: u32,
    pub is_f64: bool,
    pub fields: Vec<Field>,
    /// The length of their structure, in words of 64 bits.
    pub structure_len: usize,
}

pub struct Compiled {
    pub image: Vec<u8>,
    pub signature: Signature,
}

/// Compiles on all cores, the longest kernels first.
pub fn compile_all(
    mut kernels: Vec<&Kernel>,
    architecture: i32,
) -> Outcome<Vec<(Fingerprint, Compiled)>> {
    kernels.sort_by_key(|kernel| kernel.program.values.len());
    let threads: usize = thread::available_parallelism().map_or(1, NonZero::get).min(kernels.len());
    let waiting: Mutex<Vec<&Kernel>> = Mutex::new(kernels);
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let work = || -> Outcome<Vec<(Fingerprint, Compiled)>> {
        std::iter::from_fn(next)
            .map(|kernel| Ok((kernel.fingerprint, compile(kernel, architecture)?)))
            .collect()
    };
    thread::scope(|scope| {
        let spawn = |_| {
            let builder: thread::Builder = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            builder.spawn_scoped(scope, work).map_err(|cause| cause.to_string())
        };
        let mut all: Vec<(Fingerprint, Compiled)> = Vec::new();
        for worker in (0..threads).map(spawn).collect::<Outcome<Vec<_>>>()? {
            all.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(all)
    })
}

fn compile(kernel: &Kernel, architecture: i32) -> Outcome<Compiled> {
    let (source, signature) = source(kernel)?;
    let options: [String; 2] = [
        format!("--gpu-architecture=sm_{architecture}"),
        // A value that two kernels compute must have the same bits in both, or no element equals
        // the maximum. So products and sums fuse only where the program says so.
        "--fmad=false".into(),
    ];
    let compilation: Compilation = Compilation::new(&source)?;
    // SAFETY: the program lives until `compilation` is dropped.
    if let Err(error) = unsafe { result::compile_program(compilation.program, &options) } {
        return Err(format!("NVRTC says {:?}: {}", error.0, compilation.log()));
    }
    let image: Vec<u8> = compilation.image().map_err(|error| error.to_string())?;
    Ok(Compiled { image, signature })
}

/// The kernel in CUDA C++.
fn source(kernel: &Kernel) -> Outcome<(CString, Signature)> {
    // CubeCL numbers temporaries by one counter for the whole process, and resets it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let definition: KernelDefinition = kernel.define();
    let mut options: CompilationOptions = CompilationOptions::default();
    options.supports_features.grid_constants = true;
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let written = CppCompiler::<CudaDialect<CudaWmmaCompiler>>::default()
        .compile(definition, &options, ExecutionMode::Unchecked, kernel.address_type())
        .map_err(|cause| cause.to_string())?;
    // NVRTC has all that a kernel uses of this header, so users need no toolkit.
    let text: String = written.to_string().replacen("#include <cuda_runtime.h>", "", 1);
    let signature: Signature = Signature {
        width: kernel.program.width as u32,
        shared_bytes: written.shared_memory_size() as u32,
        is_f64: kernel.program.is_f64,
        fields: fields(&kernel.program, &written.info),
        structure_len: written.info.dynamic_meta_offset.div_ceil(size_of::<u64>()),
    };
    Ok((CString::new(text).map_err(|cause| cause.to_string())?, signature))
}

/// CubeCL gathers the arguments of each type in an array, in their order.
fn fields(program: &Program, info: &Info) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for array in &info.scalars {
        let has_its_type = |kind: Kind| StorageType::from(program.element(kind)) == array.ty;
        let own = program.arguments.iter().filter(|&&(_, kind)| has_its_type(kind));
        for (at, &(argument, kind)) in own.enumerate() {
            fields.push(Field { argument, kind, offset: array.offset + at * array.ty.size() });
        }
    }
    fields
}

/// NVRTC's state for one source.
struct Compilation<'a> {
    program: sys::nvrtcProgram,
    _source: &'a CStr,
}

impl<'a> Compilation<'a> {
    fn new(source: &'a CStr) -> Outcome<Self> {
        let program: sys::nvrtcProgram =
            result::create_program(source, None).map_err(|error| error.to_string())?;
        Ok(Self { program, _source: source })
    }

    fn log(&self) -> String {
        // SAFETY: the program is alive.
        let log: Vec<c_char> = unsafe { result::get_program_log(self.program) }.unwrap_or_default();
        let bytes: Vec<u8> = log.into_iter().map(|letter| letter as u8).collect();
        String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n']).into()
    }

    fn image(&self) -> Result<Vec<u8>, NvrtcError> {
        let mut len: usize = 0;
        // SAFETY: the program is alive.
        unsafe { sys::nvrtcGetCUBINSize(self.program, &mut len) }.result()?;
        let mut image: Vec<u8> = vec![0; len];
        // SAFETY: the image has the length that NVRTC asked for.
        unsafe { sys::nvrtcGetCUBIN(self.program, image.as_mut_ptr().cast()) }.result()?;
        Ok(image)
    }
}

impl Drop for Compilation<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the program after this.
        let _ = unsafe { result::destroy_program(self.program) };
    }
}
