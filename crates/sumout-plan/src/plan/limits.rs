//! The sizes on which the planner and the CPU's kernels must agree.

/// Rows of a tiled executor are padded to a multiple of this, so kernels have no tails.
pub const LANES: usize = 16;

/// Rows along a narrow dimension are padded to a multiple of this, and taken by scalar kernels.
pub const NARROW_LANES: usize = 2;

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
