//! Large allocations may be refused, but a small one that fails aborts the process. So under a
//! limit on its address space, a large one that leaves nothing for small ones counts as refused.

use std::io::ErrorKind;

use memmap2::MmapMut;

const HEADROOM_BYTES: usize = 2 << 20;

/// Whether the system would still grant small allocations. Asking touches no memory.
pub fn has_headroom() -> bool {
    !MmapMut::map_anon(HEADROOM_BYTES).is_err_and(|cause| cause.kind() == ErrorKind::OutOfMemory)
}
