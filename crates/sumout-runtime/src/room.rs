//! Allocations whose size the user chooses, which give an error where the usual ones would abort.

use sumout_model::Result;
use sumout_plan::has_headroom;

use crate::budget::{Budget, out_of_memory};

/// Up to this size, an allocation is one of those for which headroom is kept.
const SMALL_BYTES: usize = 128 << 10;

/// An empty vector with room for `count` elements.
pub fn room<T>(count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    make_room(&mut room, count)?;
    Ok(room)
}

/// Makes room for `more` elements.
pub fn make_room<T>(elements: &mut Vec<T>, more: usize) -> Result<()> {
    if more <= elements.capacity() - elements.len() {
        return Ok(());
    }
    let bytes = elements.len().saturating_add(more).saturating_mul(size_of::<T>());
    // Under a cgroup the allocation would succeed, and the process be killed as it filled it.
    let is_available = bytes <= Budget::new(None).limit(bytes);
    let is_granted = is_available && elements.try_reserve_exact(more).is_ok();
    if is_granted && (bytes <= SMALL_BYTES || has_headroom()) {
        return Ok(());
    }
    elements.shrink_to_fit();
    Err(out_of_memory(bytes))
}
