//! The part of each dimension that the enclosing loops leave in view.

use std::ops::Range;

use sumout_ir::random::Key;
use sumout_ir::{DimId, Sizes};
use sumout_jit::Call;

/// A position in [`Cursor::extents`].
pub type Slot = usize;

/// The slot of no dimension, whose extent is 1.
pub const UNIT: Slot = 0;

pub fn slot(dim: DimId) -> Slot {
    dim.index() + 1
}

/// Where the loops stand.
pub struct Cursor {
    /// How many positions of each dimension are in view.
    pub extents: Vec<usize>,
    /// The first of them.
    pub starts: Vec<usize>,
    /// The piece that each loop is at, and last the first row of a share of a scan.
    pub iterations: Vec<usize>,
}

impl Cursor {
    pub fn new(dims: usize, loops: usize) -> Self {
        Self {
            extents: vec![1; dims + 1],
            starts: vec![0; dims + 1],
            iterations: vec![0; loops + 1],
        }
    }

    /// Stands where `whole` does, with only `rows` of `dim` in view.
    pub fn take_share(&mut self, whole: &Self, dim: Slot, rows: Range<usize>) {
        self.extents.copy_from_slice(&whole.extents);
        self.starts.copy_from_slice(&whole.starts);
        self.iterations.copy_from_slice(&whole.iterations);
        self.extents[dim] = rows.len();
        self.starts[dim] = rows.start;
        *self.iterations.last_mut().expect("there is one for a share") = rows.start;
    }

    /// What generated code is told where the loops stand, before a tile is chosen.
    #[cfg_attr(optimised, inline(always))]
    pub fn call(&self, sizes: &Sizes, key: Key, scratch: usize) -> Call {
        Call {
            scratch,
            partials: 0,
            start: 0,
            len: 0,
            second_start: 0,
            second_len: 0,
            key: key.words().map(|word| word as usize),
            sizes: sizes.all().as_ptr(),
            extents: self.extents[UNIT + 1..].as_ptr(),
            starts: self.starts[UNIT + 1..].as_ptr(),
            iterations: self.iterations.as_ptr(),
        }
    }

    /// Puts all of every dimension in view, even if a panic left a loop half done.
    pub fn reset(&mut self, sizes: &Sizes) {
        self.extents[UNIT + 1..].copy_from_slice(sizes.all());
        self.starts.fill(0);
    }
}
