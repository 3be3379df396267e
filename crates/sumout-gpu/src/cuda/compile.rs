//! From CUDA C++ to machine code, through NVRTC. It needs no card.

use std::ffi::{CStr, CString, c_char, c_int};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use crate::driver::Outcome;

/// The options for a card of this compute capability, as in `sm_90`.
pub fn options(architecture: i32) -> Vec<String> {
    vec![
        format!("--gpu-architecture=sm_{architecture}"),
        // A value that two kernels compute must have the same bits in both, or no element equals
        // the maximum. So products and sums fuse only where the program says so.
        "--fmad=false".into(),
    ]
}

/// NVRTC's major and minor version.
pub fn version() -> Outcome<[c_int; 2]> {
    let [mut major, mut minor] = [0; 2];
    // SAFETY: it only writes the numbers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }
        .result()
        .map_err(|error| error.to_string())?;
    Ok([major, minor])
}

/// The cubin of `source`.
pub fn compile(source: &str, options: &[String]) -> Outcome<Vec<u8>> {
    let source: CString = CString::new(source).map_err(|cause| cause.to_string())?;
    let compilation: Compilation = Compilation::new(&source)?;
    // SAFETY: the program lives until `compilation` is dropped.
    if let Err(error) = unsafe { result::compile_program(compilation.program, options) } {
        return Err(format!("NVRTC says {:?}: {}", error.0, compilation.log()));
    }
    compilation.image().map_err(|error| error.to_string())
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
