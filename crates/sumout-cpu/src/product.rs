//! Contractions as matrix products: which dimensions are rows, columns and terms, and how threads
//! share them.

use std::ptr::with_exposed_provenance_mut;

use sumout_plan::{PRODUCT_BLOCK, PRODUCT_CHUNK_WORK};

use crate::clock::Division;
use crate::kernels::shape::{Axis, LEFT, LONGEST_BLOCK, OUT, RIGHT, Shape, Side, Sides, locate};
use crate::kernels::{MatrixKernel, Part};
use crate::memory::Block;
use crate::pool::{MOST_CHUNKS, Pool, share};

pub struct Product {
    pub addresses: [usize; 3],
    sides: Sides,
    /// Whether 0 times NaN or infinity is 0.
    zero_wins: bool,
    /// Where the right factor stays packed through the loop around it.
    kept: Option<usize>,
    kernel: MatrixKernel,
    element_bytes: usize,
}

/// How a batch of products is cut into blocks.
#[derive(Clone, Copy)]
struct Grid {
    batch: usize,
    rows: usize,
    panels: usize,
    row_parts: usize,
    column_parts: usize,
    /// The most chunks that would each have enough work for a thread.
    worthwhile_chunks: usize,
}

impl Grid {
    /// `None` if the result is empty.
    fn new(shape: &Shape, threads: usize) -> Option<Self> {
        let batch = shape.count(&shape.sides.batch);
        let rows = shape.count(&shape.sides.rows);
        let panels = shape.panels_in_a_line() * shape.count(&shape.sides.columns[1..]);
        let columns = panels * shape.width;
        if batch * rows * panels == 0 {
            return None;
        }
        let mut grid = Self {
            batch,
            rows,
            panels,
            row_parts: rows.div_ceil(LONGEST_BLOCK),
            column_parts: panels.div_ceil(PRODUCT_BLOCK / shape.width),
            worthwhile_chunks: (batch * rows * columns * shape.terms / PRODUCT_CHUNK_WORK).max(1),
        };
        // Blocks are cut along their longer side until threads have equal shares, or plenty each.
        while !grid.blocks().is_multiple_of(threads)
            && grid.blocks() < grid.worthwhile_chunks.min(4 * threads)
            && (grid.column_parts < panels || grid.row_parts < rows)
        {
            let is_wide = columns / grid.column_parts >= rows / grid.row_parts;
            if (is_wide && grid.column_parts < panels) || grid.row_parts == rows {
                grid.column_parts += 1;
            } else {
                grid.row_parts += 1;
            }
        }
        Some(grid)
    }

    fn blocks(&self) -> usize {
        self.batch * self.row_parts * self.column_parts
    }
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
        let side = |lacking: Option<usize>, densest: usize| {
            let belongs =
                |axis: &Axis| axis.strides.iter().position(|&stride| stride == 0) == lacking;
            let mut side: Side = axes.iter().copied().filter(belongs).collect();
            side.sort_by_key(|axis| axis.strides[densest]);
            side
        };
        let sides = Sides {
            rows: side(Some(RIGHT), LEFT),
            columns: side(Some(LEFT), OUT),
            terms: side(Some(OUT), LEFT),
            batch: side(None, OUT),
        };
        Self { addresses, sides, zero_wins, kept, kernel, element_bytes }
    }

    fn shape<'a>(&'a self, extents: &'a [usize]) -> Shape<'a> {
        Shape::new(&self.sides, extents, self.kernel.width, self.zero_wins)
    }

    /// Packs the right factor, if that stays packed through the loop around it.
    pub fn pack(&self, extents: &[usize], pool: &mut Pool, scratch: &[Block]) {
        let shape: Shape = self.shape(extents);
        if let Some(grid) = Grid::new(&shape, scratch.len()).filter(|_| self.kept.is_some()) {
            // With no rows, the kernel only packs.
            self.run_blocks(&shape, Grid { rows: 0, row_parts: 1, ..grid }, pool, scratch);
        }
    }

    pub fn run(&self, extents: &[usize], pool: &mut Pool, scratch: &[Block]) {
        let shape: Shape = self.shape(extents);
        if let Some(grid) = Grid::new(&shape, scratch.len()) {
            self.run_blocks(&shape, grid, pool, scratch);
        }
    }

    fn run_blocks(&self, shape: &Shape, grid: Grid, pool: &mut Pool, scratch: &[Block]) {
        let blocks = grid.blocks();
        let chunks = blocks.min(grid.worthwhile_chunks).min(MOST_CHUNKS);
        let kept_bytes = grid.panels * (shape.terms + 1) * shape.width * self.element_bytes;
        let finest: usize = grid.batch * grid.rows.max(1) * grid.panels;
        let most: usize = finest.min(grid.worthwhile_chunks).min(MOST_CHUNKS);
        pool.run_divided(scratch.len(), Division { made: chunks, most }, &|thread, chunk| {
            for block in share(blocks, chunks, chunk) {
                let matrix = block / grid.row_parts / grid.column_parts;
                let row_part = block % grid.row_parts;
                let column_part = block / grid.row_parts % grid.column_parts;
                let corner = locate(&self.sides.batch, shape.extents, matrix);
                let start =
                    |operand: usize| self.addresses[operand] + corner[operand] * self.element_bytes;
                let part = Part {
                    shape,
                    at: std::array::from_fn(|operand| with_exposed_provenance_mut(start(operand))),
                    rows: share(grid.rows, grid.row_parts, row_part),
                    panels: share(grid.panels, grid.column_parts, column_part),
                    kept: self
                        .kept
                        .map(|kept| with_exposed_provenance_mut(kept + matrix * kept_bytes)),
                    scratch: scratch[thread].address(0, 0),
                    subtracts: false,
                };
                // SAFETY: the part lies within the extents, no other block shares its cells of the
                // result or, when packing, its panels, and the scratch is this thread's own.
                unsafe { (self.kernel.run)(&part) };
            }
        });
    }
}
