//! A kernel as text for a driver, which CubeCL writes.

#[cfg(feature = "cuda")]
pub mod cpp;
mod signature;
mod translate;
#[cfg(feature = "wgpu")]
pub mod wgsl;

use std::path::{Path, PathBuf};

use sumout_ssa::Program;

pub use self::signature::Signature;
pub use self::translate::{Fingerprint, KERNEL_NAME, Kernel};
use crate::driver::Outcome;
use crate::parallel::on_all_cores;

/// The variable that names a folder, into which the source of every kernel is written.
pub const SOURCES: &str = "SUMOUT_KERNEL_SOURCES";

pub fn keeps_sources() -> bool {
    std::env::var_os(SOURCES).is_some()
}

/// Writes `programs` to that folder, if there is one.
pub fn keep_sources(programs: &[Program]) -> Outcome {
    let Some(folder) = std::env::var_os(SOURCES).map(PathBuf::from) else { return Ok(()) };
    on_all_cores(programs.to_vec(), |own| keep(&folder, &Kernel::new(own))).map(drop).map_err(
        |cause| {
            format!(
                "{} cannot take the kernels: {cause}; correct or unset {SOURCES}",
                folder.display()
            )
        },
    )
}

fn keep(folder: &Path, kernel: &Kernel) -> Outcome {
    type Write = fn(&Kernel) -> Outcome<(String, Signature)>;
    let (ending, write): (&str, Write) = match kernel.program.has_float_atomics {
        #[cfg(feature = "cuda")]
        true => ("cu", cpp::source),
        #[cfg(feature = "wgpu")]
        false => ("wgsl", wgsl::source),
        #[allow(unreachable_patterns)]
        _ => return Ok(()),
    };
    let precision: &str = if kernel.program.is_f64 { "f64" } else { "f32" };
    let file: PathBuf = folder.join(format!("{precision}-{:016x}.{ending}", kernel.fingerprint[0]));
    if file.exists() {
        return Ok(());
    }
    let (text, _) = write(kernel)?;
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(file, text));
    written.map_err(|cause| cause.to_string())
}
