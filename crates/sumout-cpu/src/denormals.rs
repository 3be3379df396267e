//! On x86, arithmetic on a denormal number can take a hundred times as long. Well-separated
//! clusters produce them by the million, so kernels run with them flushed to zero.

/// Flushes denormals on this thread until it is dropped, which a panic does too. On other
/// architectures it does nothing.
pub struct Flushed {
    #[cfg(target_arch = "x86_64")]
    previous: u32,
}

#[cfg(target_arch = "x86_64")]
impl Flushed {
    /// The flush-to-zero and denormals-are-zero bits of the MXCSR register.
    const FLUSH_RESULTS_AND_OPERANDS: u32 = 0x8040;

    pub fn new() -> Self {
        Self::with_bits(Self::FLUSH_RESULTS_AND_OPERANDS)
    }

    /// The reverse: keeps denormals until it is dropped.
    pub fn suspended() -> Self {
        Self::with_bits(0)
    }

    fn with_bits(bits: u32) -> Self {
        let mut previous = 0u32;
        // SAFETY: stores the control register in a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut previous, options(nostack)) };
        Self::load(previous & !Self::FLUSH_RESULTS_AND_OPERANDS | bits);
        Self { previous }
    }

    fn load(control: u32) {
        // SAFETY: Rust assumes the default floating-point mode, and by its rules any Rust code that
        // runs in another has undefined behaviour. So this argument rests on what the compiler does
        // with the assumption, not on a guarantee of the language: it may fold an operation at
        // compile time, or move one across this instruction. A denormal is then kept where it
        // would have been flushed, or the reverse. That cannot make an access invalid:
        //
        // - Only the two flushing bits change. Rounding stays as it was, and nothing traps.
        // - No bound depends on a float. Sizes and strides are integers. An index that came from a
        //   float is clamped as an integer where it is used, and a matrix product's tests for zero
        //   only drop entries from lists that are already in bounds.
        // - An index is stored in a float's bits, where it looks like a denormal, but it is only
        //   copied or selected, which the mode does not affect.
        // - The mode is set only while a thread runs a phase or its chunks. That is this crate's
        //   code, with the clock and the thread calls of `std`, which use integers. No model or
        //   callback runs then, and it is suspended around an external function. The one
        //   exception is the panic hook, after a bug of ours.
        // - The block may touch memory as far as the compiler knows, so no load or store of the
        //   caller's moves across it.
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

    pub fn suspended() -> Self {
        Self {}
    }
}

/// Whether this thread's arithmetic flushes denormals now.
#[cfg(test)]
pub fn are_flushed() -> bool {
    use std::hint::black_box;
    black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0
}
