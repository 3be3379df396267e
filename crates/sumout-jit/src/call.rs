//! What generated code is told at each call.

/// The argument of a [`Function`](crate::Function). Every field is one word.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The address of the thread's scratch.
    pub scratch: usize,
    /// The address of the chunk's partial results.
    pub partials: usize,
    /// The first position of the tile.
    pub start: usize,
    /// The positions in the tile.
    pub len: usize,
    /// The first position of the slab, or the step of the persistent loop.
    pub second_start: usize,
    /// The positions in the slab.
    pub second_len: usize,
    /// The two words of the key of the random numbers.
    pub key: [usize; 2],
    /// The size of each dimension.
    pub sizes: *const usize,
    /// How many positions of each dimension the interpreter's loops leave in view.
    pub extents: *const usize,
    /// The first of them.
    pub starts: *const usize,
    /// The piece that each of those loops is at.
    pub iterations: *const usize,
}
