//! Chooses the tile and chunk of a region from its sizes alone.

use crate::LANES;

/// Scratch that leaves room in a 32 kB first-level cache for the operands that stream past.
const FAST_SCRATCH_BYTES: usize = 20 << 10;
/// Scratch that still fits a second-level cache.
const SLOW_SCRATCH_BYTES: usize = 256 << 10;
/// Four vectors, below which a kernel spends more on starting a row than on the row.
const SHORT_TILE: usize = 4 * LANES;
const LONG_TILE: usize = 1024;
/// Simple operations that repay handing a chunk to another thread: about five microseconds.
const CHUNK_WORK: usize = 100_000;
/// Shorter stretches of many rows defeat the prefetcher.
const SHORT_CHUNK: usize = 128;
const MOST_CHUNKS: usize = 64;
/// Partial results that all chunks together may take, if one alone takes less than half of it.
const MOST_PARTIALS: usize = 1 << 17;

/// A matrix product is taken in blocks of at most this many rows, columns and terms. Its scratch
/// has room for a block of each factor, at every other element.
pub const PRODUCT_BLOCK: usize = 256;
/// Multiplications that repay handing part of a product to another thread.
pub const PRODUCT_CHUNK_WORK: usize = 1 << 18;

/// What a region needs for each position of its dimension.
pub(crate) struct Demand {
    pub positions: usize,
    pub scratch_bytes: usize,
    pub work: usize,
    /// For each chunk, not each position.
    pub partials: usize,
}

/// The tile and the chunk.
pub(crate) fn choose(
    Demand { positions, scratch_bytes, work, partials }: Demand,
) -> (usize, usize) {
    let positions = positions.clamp(1, usize::MAX >> 8);
    let total_work = work.saturating_mul(positions);
    let chunks = (total_work / CHUNK_WORK.max(partials.saturating_mul(32)))
        .min((MOST_PARTIALS / partials.max(1)).max(2))
        .min(positions.div_ceil(SHORT_CHUNK))
        .clamp(1, MOST_CHUNKS);
    // A power of two divides evenly among the usual numbers of cores.
    let share = positions.div_ceil(1 << chunks.ilog2());
    let fitting = |bytes: usize| bytes / scratch_bytes.max(1);
    let longest = match fitting(FAST_SCRATCH_BYTES).min(LONG_TILE) / SHORT_TILE {
        0 => (fitting(SLOW_SCRATCH_BYTES) / LANES * LANES).clamp(LANES, 4 * SHORT_TILE),
        groups => groups * SHORT_TILE,
    };
    let tiles = share.div_ceil(longest);
    let tile = share.div_ceil(tiles).next_multiple_of(
        if chunks > 1 && longest.is_multiple_of(SHORT_TILE) { SHORT_TILE } else { LANES },
    );
    (tile, tile * tiles)
}
