//! The sizes of a workgroup, on which the schedule and the kernels must agree.

/// The threads of a workgroup.
pub const WIDTH: usize = 64;
/// The cells that one round of a workgroup's reduction takes.
pub const ROUND: usize = 32;
/// A row for each cell of a round, padded so that rows start in different banks.
pub const SHARED_LEN: usize = ROUND * (WIDTH + 1);
