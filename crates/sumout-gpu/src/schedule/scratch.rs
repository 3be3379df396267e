//! Temporary device memory for partial results and spilled arrays.

/// Bindings start at multiples of this many cells.
pub const ALIGNMENT: usize = 64;

/// The scratch of regions that run together. The next ones reuse the same memory.
#[derive(Clone, Copy, Default)]
pub struct Scratch {
    pub len: usize,
    /// The longest single part.
    pub longest: usize,
}

impl Scratch {
    /// Reserves `len` cells, and returns where they start.
    pub fn take(&mut self, len: usize) -> usize {
        self.longest = self.longest.max(len);
        let end =
            self.len.saturating_add(len).saturating_add(ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        std::mem::replace(&mut self.len, end)
    }
}
