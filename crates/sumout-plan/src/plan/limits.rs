//! The sizes on which the planner and the CPU's kernels must agree.

/// Rows of a tiled executor are padded to a multiple of this, so kernels have no tails.
pub const LANES: usize = 16;

/// Rows along a narrow dimension are padded to a multiple of this, and taken by scalar kernels.
pub const NARROW_LANES: usize = 2;

/// The most chunks of a region.
pub const MOST_CHUNKS: usize = 64;

/// A gather or a scatter takes rows that share their indices this many at a time.
pub const LOOKUP_ROWS: usize = 4;

/// A matrix product is taken in blocks of at most this many columns and terms.
pub const PRODUCT_BLOCK: usize = 256;

/// A matrix product takes this many rows at a time. Its scratch holds those rows of the left
/// factor, and then a block of the right one.
pub const PRODUCT_ROWS: usize = 6;

/// The right factor is packed in panels of at most this many columns.
pub(crate) const WIDEST_PANEL: usize = 32;

/// Multiplications that repay handing part of a product to another thread.
pub const PRODUCT_CHUNK_WORK: usize = 1 << 18;

/// A factorisation or a solve takes blocks of this many rows on the diagonal number by number.
pub const DIAGONAL_BLOCK: usize = 32;
/// It takes this many columns at a time.
pub const STRIP: usize = 64;
/// The scratch that holds such a block, and its rows of a strip.
pub const MATRIX_SCRATCH: usize = DIAGONAL_BLOCK * (DIAGONAL_BLOCK + STRIP);

/// Into how many blocks the CPU cuts an affine recurrence of so many `steps`.
pub fn affine_blocks(steps: usize) -> usize {
    /// About ten microseconds, which repay taking a block twice on other threads.
    const SHORTEST_BLOCK: usize = 8192;
    (steps / SHORTEST_BLOCK).clamp(1, MOST_CHUNKS)
}

/// The scratch of a matrix operation on `size` rows, whose products take turns with its blocks.
pub(crate) fn matrix_scratch(size: usize) -> usize {
    if size <= DIAGONAL_BLOCK {
        return MATRIX_SCRATCH;
    }
    let side: usize = size.min(PRODUCT_BLOCK);
    let packed: usize = side * side.max(STRIP).next_multiple_of(WIDEST_PANEL);
    MATRIX_SCRATCH.max(PRODUCT_ROWS * PRODUCT_BLOCK + packed)
}

/// A sum of products along a tile may take the `columns` of its result in vectors, once their
/// factor is turned into panels. This is the share of the time that it saves so, which may be
/// negative.
pub fn panel_saving(rows: usize, columns: usize) -> f64 {
    const VECTOR: usize = LANES / 2;
    /// Turning a vector takes as long as multiplying it by this many rows.
    const TURNING: f64 = 4.0;
    /// The other way is slowed this much by its sums across lanes.
    const ACROSS_LANES: f64 = 1.5;
    let padding: f64 = columns.div_ceil(VECTOR) as f64 * VECTOR as f64 / columns as f64;
    1.0 - padding * (1.0 + TURNING / rows as f64) / ACROSS_LANES
}
