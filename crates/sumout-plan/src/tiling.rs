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

/// A gather or a scatter takes rows that share their indices this many at a time.
pub const LOOKUP_ROWS: usize = 4;

/// A matrix product is taken in blocks of at most this many columns and terms,
pub const PRODUCT_BLOCK: usize = 256;
/// and this many rows at a time. Its scratch has room for a block of the right factor after those rows.
pub const PRODUCT_ROWS: usize = 6;
/// The right factor is packed in panels of at most this many columns.
pub(crate) const WIDEST_PANEL: usize = 32;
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

impl Demand {
    /// How many chunks are worth making, if there can be `most`. A power of two divides evenly among the
    /// usual numbers of cores.
    fn chunks(&self, most: usize) -> usize {
        let worth = self.work.saturating_mul(self.positions)
            / CHUNK_WORK.max(self.partials.saturating_mul(32));
        1 << worth
            .min((MOST_PARTIALS / self.partials.max(1)).max(2))
            .min(most)
            .clamp(1, MOST_CHUNKS)
            .ilog2()
    }

    /// A tile that divides `share` positions evenly, and how many it takes.
    fn tiles(&self, share: usize, is_shared: bool) -> (usize, usize) {
        let fitting = |bytes: usize| bytes / self.scratch_bytes.max(1);
        let longest = match fitting(FAST_SCRATCH_BYTES).min(LONG_TILE) / SHORT_TILE {
            0 => (fitting(SLOW_SCRATCH_BYTES) / LANES * LANES).clamp(LANES, 4 * SHORT_TILE),
            groups => groups * SHORT_TILE,
        };
        let tiles = share.div_ceil(longest);
        (
            share.div_ceil(tiles).next_multiple_of(
                if is_shared && longest.is_multiple_of(SHORT_TILE) { SHORT_TILE } else { LANES },
            ),
            tiles,
        )
    }

    /// The tile and the chunk.
    pub fn choose(&self) -> (usize, usize) {
        let positions = self.positions.clamp(1, usize::MAX >> 8);
        let chunks = self.chunks(positions.div_ceil(SHORT_CHUNK));
        let (tile, tiles) = self.tiles(positions.div_ceil(chunks), chunks > 1);
        (tile, tile * tiles)
    }

    /// The shortest chunk worth making, for a region that streams nothing.
    pub fn shortest_chunk(&self) -> usize {
        let positions = self.positions.clamp(1, usize::MAX >> 8);
        positions.div_ceil(self.chunks(usize::MAX)).next_multiple_of(LANES)
    }

    /// The tile, and how many of `slabs` a chunk takes. The work is that of all slabs.
    pub fn choose_in_slabs(&self, slabs: usize) -> (usize, usize) {
        (
            self.tiles(self.positions.clamp(1, usize::MAX >> 8), false).0,
            slabs.div_ceil(self.chunks(slabs)).max(1),
        )
    }
}
