//! What the schedule assumes of a card.

use sumout_ir::Precision;
use sumout_plan::{Card, Hardware, Target, TargetKind};

use crate::schedule::footprint;

const WIDTH: usize = 128;

/// An NVIDIA GPU that serves no screen.
pub const fn nvidia(card: &Card) -> Hardware {
    Hardware {
        lanes: 128 * card.multiprocessors,
        groups: card.multiprocessors * (card.threads_per_multiprocessor / WIDTH),
        width: WIDTH,
        widest: 1024,
        subgroup: 32,
        // CUDA grants 48 KiB without being asked, and may keep some of that for itself.
        shared_bytes: 46 << 10,
        least_per_thread: 128,
        launch_cost: 512,
        most_turns: usize::MAX,
        longest_launch: usize::MAX,
        // Kernels count cells in 32 bits.
        longest_binding: 1 << 31,
        most_bytes: card.memory_bytes,
        has_exact_math: true,
        allows_aliases: true,
        footprint,
    }
}

/// About 10 ms, which leaves room for a card that is far slower than the schedule thinks.
pub const LONGEST_LAUNCH_BESIDE_A_SCREEN: usize = 1 << 22;

/// A card of middling size, within the limits of Metal and DirectX 12. None of wgpu's interfaces
/// says how large a card is.
#[cfg(any(test, feature = "wgpu"))]
pub const SHADERS: Hardware = {
    let mut card: Card = Card::h100();
    card.multiprocessors = 64;
    card.threads_per_multiprocessor = 1024;
    Hardware {
        shared_bytes: 32 << 10,
        longest_launch: LONGEST_LAUNCH_BESIDE_A_SCREEN,
        longest_binding: 1 << 28,
        has_exact_math: false,
        allows_aliases: false,
        ..nvidia(&card)
    }
};

/// What to plan for, if `card` describes one that could exist.
pub fn described(card: &Card, precision: Precision) -> Result<Target, String> {
    if !(1..=1 << 16).contains(&card.multiprocessors)
        || !(1024..=1 << 16).contains(&card.threads_per_multiprocessor)
    {
        return Err(format!(
            "a card has 1 to 65536 multiprocessors of 1024 to 65536 threads, not {} of {}; correct \
             its description",
            card.multiprocessors, card.threads_per_multiprocessor
        ));
    }
    Ok(Target { precision, kind: TargetKind::Gpu(nvidia(card)) })
}
