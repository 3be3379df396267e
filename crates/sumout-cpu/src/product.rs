//! Contractions as matrix products: which dimensions are rows, columns and terms, and how threads share
//! them.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use sumout_plan::{PRODUCT_BLOCK, PRODUCT_CHUNK_WORK};

use crate::kernels::{MatrixKernel, Part};
use crate::memory::Block;
use crate::pool::Pool;
use crate::program::Slot;

pub const OUT: usize = 0;
pub const LEFT: usize = 1;
pub const RIGHT: usize = 2;
/// The most rows in a block.
pub const LONGEST_BLOCK: usize = 384;

/// A dimension, with its stride in elements in the result and in each factor.
#[derive(Clone, Copy)]
pub struct Axis {
    pub slot: Slot,
    pub strides: [usize; 3],
}

pub struct Product {
    pub addresses: [usize; 3],
    /// The dimensions that the right factor lacks, that the left one lacks, that are summed, and that all
    /// three have; each with the densest first.
    sides: [Vec<Axis>; 4],
    zero_wins: bool,
    /// Where the right factor stays packed through the loop around it.
    kept: Option<usize>,
    kernel: MatrixKernel,
    element_bytes: usize,
}

/// Neighbouring columns that one vector covers.
#[derive(Clone, Copy, Default)]
pub struct Panel {
    pub offsets: [usize; 3],
    pub len: usize,
}

/// A product at the current sizes.
pub struct Shape<'a> {
    product: &'a Product,
    extents: &'a [usize],
    pub zero_wins: bool,
    /// Whether each row of the left factor has a block's terms side by side.
    pub reads_left_in_place: bool,
    pub column_strides: [usize; 3],
    pub terms: usize,
}

impl Shape<'_> {
    fn count(&self, axes: &[Axis]) -> usize {
        axes.iter().map(|axis| self.extents[axis.slot]).product()
    }

    /// The offsets of element number `element` of `axes`.
    fn locate(&self, axes: &[Axis], mut element: usize) -> [usize; 3] {
        axes.iter().fold([0; 3], |offsets, axis| {
            let position = element % self.extents[axis.slot];
            element /= self.extents[axis.slot];
            std::array::from_fn(|operand| offsets[operand] + position * axis.strides[operand])
        })
    }

    /// Lists the offsets, in two operands, of `elements` of one side.
    fn list<'r>(
        &self,
        side: usize,
        elements: Range<usize>,
        operands: [usize; 2],
        room: &'r mut [[usize; 2]],
    ) -> &'r mut [[usize; 2]] {
        let axes = &self.product.sides[side];
        let room = &mut room[..elements.len()];
        let inner = self.extents[axes[0].slot];
        let mut done = 0;
        while done < room.len() {
            let first = self.locate(axes, elements.start + done);
            let len = (inner - (elements.start + done) % inner).min(room.len() - done);
            for (at, entry) in room[done..done + len].iter_mut().enumerate() {
                *entry = operands.map(|operand| first[operand] + at * axes[0].strides[operand]);
            }
            done += len;
        }
        room
    }

    pub fn rows<'r>(&self, rows: Range<usize>, room: &'r mut [[usize; 2]]) -> &'r mut [[usize; 2]] {
        self.list(0, rows, [OUT, LEFT], room)
    }

    /// The block of terms that starts at `first`.
    pub fn terms_from<'r>(&self, first: usize, room: &'r mut [[usize; 2]]) -> &'r mut [[usize; 2]] {
        let run = if self.reads_left_in_place {
            self.extents[self.product.sides[2][0].slot].max(1)
        } else {
            usize::MAX
        };
        self.list(
            2,
            first..self.terms.min(first + PRODUCT_BLOCK.min(run - first % run)),
            [LEFT, RIGHT],
            room,
        )
    }

    fn panels_in_a_line(&self) -> usize {
        self.extents[self.product.sides[1][0].slot].div_ceil(self.product.kernel.0)
    }

    pub fn panels<'r>(&self, panels: Range<usize>, room: &'r mut [Panel]) -> &'r mut [Panel] {
        let axes = &self.product.sides[1];
        let width = self.product.kernel.0;
        let room = &mut room[..panels.len()];
        let inner = self.extents[axes[0].slot];
        let in_a_line = self.panels_in_a_line();
        for (panel, number) in room.iter_mut().zip(panels) {
            let first = number % in_a_line * width;
            *panel = Panel {
                offsets: self.locate(axes, number / in_a_line * inner + first),
                len: width.min(inner - first),
            };
        }
        room
    }
}

/// Part number `part` of `len` things in `parts`.
fn share(len: usize, parts: usize, part: usize) -> Range<usize> {
    part * len / parts..(part + 1) * len / parts
}

impl Product {
    /// The right factor should be the one that has the result's innermost dimension.
    pub fn new(
        addresses: [usize; 3],
        axes: &[Axis],
        zero_wins: bool,
        kept: Option<usize>,
        kernel: MatrixKernel,
        element_bytes: usize,
    ) -> Self {
        let sides = [(Some(RIGHT), LEFT), (Some(LEFT), OUT), (Some(OUT), LEFT), (None, OUT)].map(
            |(lacking, densest)| {
                let mut side: Vec<Axis> = axes
                    .iter()
                    .copied()
                    .filter(|axis| axis.strides.iter().position(|&stride| stride == 0) == lacking)
                    .collect();
                side.sort_by_key(|axis| axis.strides[densest]);
                side
            },
        );
        Self { addresses, sides, zero_wins, kept, kernel, element_bytes }
    }

    /// `is_first` says whether this is the first turn of the loop around it.
    pub fn run(&self, extents: &[usize], is_first: bool, pool: &mut Pool, scratch: &[Block]) {
        let mut shape = Shape {
            product: self,
            extents,
            zero_wins: self.zero_wins,
            reads_left_in_place: self.sides[2][0].strides[LEFT] == 1,
            column_strides: self.sides[1][0].strides,
            terms: 0,
        };
        shape.terms = shape.count(&self.sides[2]);
        let rows = shape.count(&self.sides[0]);
        let batch = shape.count(&self.sides[3]);
        let width = self.kernel.0;
        let panels = shape.panels_in_a_line() * shape.count(&self.sides[1][1..]);
        if rows * panels * batch == 0 {
            return;
        }
        let mut parts = [rows.div_ceil(LONGEST_BLOCK), panels.div_ceil(PRODUCT_BLOCK / width)];
        let worth = (batch * rows * panels * width * shape.terms / PRODUCT_CHUNK_WORK).max(1);
        // Blocks are made smaller until the threads have equal shares, or plenty each.
        while let blocks = batch * parts[0] * parts[1]
            && !blocks.is_multiple_of(scratch.len())
            && blocks < worth.min(4 * scratch.len())
            && (parts[1] < panels || parts[0] < rows)
        {
            parts[usize::from(
                parts[1] < panels && panels * width / parts[1] >= rows / parts[0]
                    || parts[0] == rows,
            )] += 1;
        }
        let shape = &shape;
        for packs in
            [true, false].into_iter().filter(|&packs| !packs || (is_first && self.kept.is_some()))
        {
            let down = if packs { 1 } else { parts[0] };
            let blocks = batch * down * parts[1];
            let chunks = (batch * down * parts[1]).min(worth).min(64);
            pool.run(chunks, &|thread, chunk| {
                for block in share(blocks, chunks, chunk) {
                    let matrix = block / down / parts[1];
                    let row_part = block % down;
                    let column_part = block / down % parts[1];
                    let corner = shape.locate(&self.sides[3], matrix);
                    let part = Part {
                        shape,
                        at: std::array::from_fn(|operand| {
                            with_exposed_provenance_mut(
                                self.addresses[operand] + corner[operand] * self.element_bytes,
                            )
                        }),
                        rows: if packs { 0..0 } else { share(rows, down, row_part) },
                        panels: share(panels, parts[1], column_part),
                        kept: self.kept.map(|kept| {
                            with_exposed_provenance_mut(
                                kept + matrix
                                    * panels
                                    * (shape.terms + 1)
                                    * width
                                    * self.element_bytes,
                            )
                        }),
                        scratch: scratch[thread].address(0, 0),
                    };
                    // SAFETY: the part lies within the extents, no other block shares its cells of the result
                    // or, when packing, its panels, and the scratch is this thread's own.
                    unsafe { (self.kernel.1)(&part) };
                }
            });
        }
    }
}
