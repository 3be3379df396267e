//! The pages that hold a plan's code. They are written once, and only then made executable.

#![allow(unsafe_code)]

use std::sync::LazyLock;

use memmap2::{Mmap, MmapMut};

use crate::call::Call;

/// Whether this processor can run generated code, and the system lets it be mapped.
pub fn is_supported() -> bool {
    static IS_SUPPORTED: LazyLock<bool> =
        LazyLock::new(|| has_instructions() && Code::map(&[0]).is_ok());
    *IS_SUPPORTED
}

#[cfg(target_arch = "x86_64")]
fn has_instructions() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

#[cfg(not(target_arch = "x86_64"))]
fn has_instructions() -> bool {
    false
}

/// Where a function starts in its plan's [`Code`].
#[derive(Clone, Copy, Debug)]
pub struct Entry(pub(crate) usize);

/// All the functions of one plan. Dropping it unmaps them.
pub struct Code(Mmap);

impl Code {
    pub(crate) fn map(bytes: &[u8]) -> std::io::Result<Self> {
        let mut pages: MmapMut = MmapMut::map_anon(bytes.len())?;
        pages.copy_from_slice(bytes);
        Ok(Self(pages.make_exec()?))
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The function that starts at `entry`.
    pub fn function(&self, entry: Entry) -> Function {
        Function(self.0[entry.0..].as_ptr().expose_provenance())
    }
}

/// The address of one generated function.
#[derive(Clone, Copy, Debug)]
pub struct Function(usize);

impl Function {
    /// # Safety
    /// Its [`Code`] and the memory that its plan was located in must be alive. `call` must describe
    /// a part of the plan, within its capacity, that no other thread writes.
    #[inline(always)]
    pub unsafe fn call(self, call: &Call) {
        #[cfg(target_arch = "x86_64")]
        type Native = unsafe extern "sysv64" fn(&Call);
        // No code is generated elsewhere, so there is none to call.
        #[cfg(not(target_arch = "x86_64"))]
        type Native = unsafe extern "C" fn(&Call);

        let address: *const u8 = std::ptr::with_exposed_provenance(self.0);
        // SAFETY: the assembler put a function of this convention there, for instructions that
        // `is_supported` found. What it touches is the caller's promise.
        unsafe { std::mem::transmute::<*const u8, Native>(address)(call) }
    }
}
