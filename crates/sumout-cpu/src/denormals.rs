//! On x86, arithmetic on a denormal number takes a hundred times as long. Well-separated clusters
//! produce them by the million, so kernels run with them flushed to zero.

/// Flushes denormals on this thread until it is dropped.
pub struct Flushed {
    #[cfg(target_arch = "x86_64")]
    previous: u32,
}

#[cfg(target_arch = "x86_64")]
impl Flushed {
    const FLUSH_RESULTS_AND_OPERANDS: u32 = 0x8040;

    pub fn new() -> Self {
        let mut previous = 0u32;
        // SAFETY: stores the control register in a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut previous, options(nostack)) };
        Self::load(previous | Self::FLUSH_RESULTS_AND_OPERANDS);
        Self { previous }
    }

    fn load(control: u32) {
        // SAFETY: only the two flushing bits ever differ from the thread's own setting, only kernels
        // run under them, and no address or length in a kernel is computed in floating point.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const control, options(nostack)) };
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Flushed {
    fn drop(&mut self) {
        Self::load(self.previous);
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Flushed {
    pub fn new() -> Self {
        Self {}
    }
}
