//! Chooses the tile and chunk of a region from its sizes alone.

use crate::plan::{LANES, MOST_CHUNKS};

/// Scratch that leaves room in a 32 kB first-level cache for the operands that stream past.
const FAST_SCRATCH_BYTES: usize = 20 << 10;
/// Scratch that still fits a second-level cache.
const SLOW_SCRATCH_BYTES: usize = 256 << 10;
/// Four vectors, below which a kernel spends more on starting a row than on the row.
const SHORT_TILE: usize = 4 * LANES;
const LONG_TILE: usize = 1024;
/// Simple operations that repay handing a chunk to another thread: about five microseconds.
const CHUNK_WORK: usize = 100_000;
/// The same for a thread that has no other chunk to take.
const IDLE_WORK: usize = CHUNK_WORK / 4;
/// The same for one step of a scan. Threads that write short stretches of the same rows take cache
/// lines from each other at every step.
const STEP_WORK: usize = 4096;
/// Shorter stretches of many rows defeat the prefetcher.
const SHORT_CHUNK: usize = 128;
/// The work in a chunk that repays finishing one more cell of a sum along the tile.
const CELL_WORK: usize = 512;
/// So many chunks gain more from their threads than they lose to such cells.
const FEW_CHUNKS: usize = 4;
/// Partial results that all chunks together may take, if one alone takes less than half of it.
const MOST_PARTIALS: usize = 1 << 17;
/// Up to this many chunks may take more, if each partial result stands for this much work. They take
/// at most two for each position.
const MANY_CHUNKS: usize = 32;
const PARTIAL_WORK: usize = 96;
/// Up to this many positions can be rounded up to tiles and chunks without overflow.
const MOST_POSITIONS: usize = usize::MAX >> 8;

/// What a region asks of the threads and their caches.
pub(super) struct Demand {
    /// Of the tiled dimension; at least 1.
    positions: usize,
    /// The simple operations of the whole region.
    work: usize,
    /// For each position.
    scratch_bytes: usize,
    /// For each chunk.
    partials: usize,
    /// Of its sums of products along the tile.
    cells: usize,
    /// Whether it adds up each row of each tile into many cells.
    has_many_totals: bool,
}

pub(super) struct Tiling {
    /// Positions in a tile.
    pub tile: usize,
    /// Positions in a chunk, or slabs if the region has those.
    pub chunk: usize,
}

impl Demand {
    /// `work` and `scratch_bytes` are for each position, and `partials` for each chunk.
    pub fn new(positions: usize, work: usize, scratch_bytes: usize, partials: usize) -> Self {
        Self {
            positions: positions.clamp(1, MOST_POSITIONS),
            work: work.saturating_mul(positions),
            scratch_bytes,
            partials,
            cells: 0,
            has_many_totals: false,
        }
    }

    /// Each cell of a sum along the tile is finished once a tile, across its lanes. If there are
    /// many more `cells` than rows of scratch, that costs more than a slower cache does.
    pub fn with_totals(self, cells: usize, scratch_rows: usize) -> Self {
        Self { cells, has_many_totals: cells > 4 * scratch_rows.max(LANES), ..self }
    }

    pub fn tiling(&self) -> Tiling {
        let chunks = self.chunks(self.positions.div_ceil(SHORT_CHUNK));
        self.even_tiles(self.positions.div_ceil(chunks), chunks > 1)
    }

    /// The tiling of a region whose chunks each take some of its `slabs`.
    pub fn tiling_in_slabs(&self, slabs: usize) -> Tiling {
        let tile = self.even_tiles(self.positions, false).tile;
        Tiling { tile, chunk: slabs.div_ceil(self.chunks(slabs)).max(1) }
    }

    /// The shortest chunk worth making, for a scan that takes `step_work` for each position and step.
    pub fn shortest_chunk(&self, step_work: usize) -> usize {
        let repaid: usize = self.positions.div_ceil(self.chunks(usize::MAX));
        repaid.max(STEP_WORK / step_work.max(1)).next_multiple_of(LANES)
    }

    /// The shortest chunk worth giving to a thread that would otherwise be idle.
    pub fn finest_chunk(&self) -> usize {
        let chunks: usize = (self.work / IDLE_WORK).clamp(1, MOST_CHUNKS);
        self.positions.div_ceil(chunks).next_multiple_of(LANES)
    }

    /// How many chunks are worth making, if there can be `most`. A power of two divides evenly
    /// among the usual numbers of cores.
    fn chunks(&self, most: usize) -> usize {
        let repaid = self.work / CHUNK_WORK.max(self.partials.saturating_mul(32));
        let long_enough: usize = self.work / self.cells.saturating_mul(CELL_WORK).max(1);
        let repaid: usize = repaid.min(long_enough.max(FEW_CHUNKS));
        let fitting = |room: usize| room / self.partials.max(1);
        let earned: usize = (self.work / PARTIAL_WORK).min(2 * self.positions);
        let with_room: usize = fitting(earned).clamp(2, MANY_CHUNKS);
        let with_room: usize = with_room.max(fitting(MOST_PARTIALS));
        let chunks = repaid.min(with_room).min(most).clamp(1, MOST_CHUNKS);
        1 << chunks.ilog2()
    }

    /// A chunk of at least `share` positions, in equal tiles whose scratch fits a cache.
    fn even_tiles(&self, share: usize, has_other_chunks: bool) -> Tiling {
        let fitting = |bytes: usize| bytes / self.scratch_bytes.max(1);
        let slow = (fitting(SLOW_SCRATCH_BYTES) / LANES * LANES).clamp(LANES, 4 * SHORT_TILE);
        let longest = match fitting(FAST_SCRATCH_BYTES).min(LONG_TILE) / SHORT_TILE {
            0 => slow,
            1..4 if self.has_many_totals => slow,
            short_tiles => short_tiles * SHORT_TILE,
        };
        let multiple =
            if has_other_chunks && longest.is_multiple_of(SHORT_TILE) { SHORT_TILE } else { LANES };
        let tiles = share.div_ceil(longest);
        let tile = share.div_ceil(tiles).next_multiple_of(multiple);
        Tiling { tile, chunk: tile * tiles }
    }
}
