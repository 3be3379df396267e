//! What the schedule assumes of a card.

use sumout_plan::Hardware;

use crate::schedule::footprint;

/// A card with this many multiprocessors, each like an H100's.
pub const fn card(multiprocessors: usize) -> Hardware {
    Hardware {
        lanes: 128 * multiprocessors,
        groups: 8 * multiprocessors,
        width: 128,
        widest: 1024,
        // CUDA grants 48 KiB without being asked, and may keep some of that for itself.
        shared_bytes: 46 << 10,
        least_per_thread: 128,
        launch_cost: 512,
        most_turns: usize::MAX,
        // Kernels count cells in 32 bits.
        longest_binding: 1 << 31,
        most_bytes: usize::MAX,
        has_exact_math: false,
        has_read_only_bindings: false,
        footprint,
    }
}
