//! Temporary device memory for partial results and spilled arrays.

use sumout_plan::LANES;

/// The scratch of regions that run together. The next ones reuse the same memory.
#[derive(Clone, Copy, Default)]
pub struct Scratch {
    pub len: usize,
}

impl Scratch {
    /// Reserves `len` cells, and returns where they start.
    pub fn take(&mut self, len: usize) -> usize {
        let end: usize = self.len.saturating_add(len).saturating_add(LANES - 1) / LANES * LANES;
        std::mem::replace(&mut self.len, end)
    }
}
