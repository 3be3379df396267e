//! Allocations whose size the user chooses.

use sumout_model::Result;
use sumout_runtime::out_of_memory;

/// An empty vector with room for `count` elements, or an error where `with_capacity` would abort.
pub fn room<T>(count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    match room.try_reserve_exact(count) {
        Ok(()) => Ok(room),
        Err(_) => Err(out_of_memory(count.saturating_mul(size_of::<T>()))),
    }
}
