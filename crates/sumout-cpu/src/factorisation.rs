//! A region that is one [`Op::Matrix`](sumout_ir::Op::Matrix): how threads share its batch, and the
//! strips of each matrix. No result depends on how they do.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use pulp::Arch;
use sumout_ir::{MatrixOp, Precision};
use sumout_plan::{LANES, PRODUCT_CHUNK_WORK, STRIP};

use crate::cursor::Slot;
use crate::kernels::MatrixKernel;
use crate::kernels::shape::{Axis, OUT, locate};
use crate::lanes::{Group, MOST_ROWS};
use crate::memory::Block;
use crate::pool::{MOST_CHUNKS, Pool, share};
use crate::triangular::{Matrix, Worker};
use crate::vector::Real;

/// The operands after the result.
const MATRIX: usize = 1;
const VECTORS: usize = 2;

pub struct Factorisation {
    pub function: MatrixOp,
    pub addresses: [usize; 3],
    pub rows: Axis,
    /// The columns of the result, and of a solve's vectors.
    pub columns: Axis,
    /// The stride of the matrix's own columns.
    pub column_stride: usize,
    pub batch: Vec<Axis>,
    pub kernel: MatrixKernel,
    pub precision: Precision,
}

/// The threads that a job may use.
struct Crew<'a> {
    /// None if the caller works alone.
    pool: Option<&'a mut Pool>,
    scratch: &'a [Block],
    kernel: MatrixKernel,
}

impl Crew<'_> {
    /// Gives `job` a crew of one for each of `count` parts, which take `work` products in all.
    fn share(&mut self, count: usize, work: usize, job: impl Fn(&mut Crew, usize) + Sync) {
        let Self { scratch, kernel, .. } = *self;
        let chunks: usize = count.min(work / PRODUCT_CHUNK_WORK).clamp(1, MOST_CHUNKS);
        let run_chunk = |thread: usize, chunk: usize| {
            let mut alone = Crew { pool: None, scratch: &scratch[thread..=thread], kernel };
            share(count, chunks, chunk).for_each(|part| job(&mut alone, part));
        };
        match &mut self.pool {
            Some(pool) => pool.run(scratch.len(), chunks, &run_chunk),
            None => (0..chunks).for_each(|chunk| run_chunk(0, chunk)),
        }
    }

    /// The caller's own.
    fn worker<T>(&self) -> Worker<T> {
        Worker { kernel: self.kernel, scratch: self.scratch[0].address(0, 0).cast() }
    }
}

/// Strip number `number` of the positions in `all`.
fn strip(all: Range<usize>, number: usize) -> Range<usize> {
    let first: usize = all.start + number * STRIP;
    first..all.end.min(first + STRIP)
}

impl Factorisation {
    pub fn run(&self, extents: &[usize], pool: &mut Pool, scratch: &[Block]) {
        let crew = Crew { pool: Some(pool), scratch, kernel: self.kernel };
        match self.precision {
            Precision::F32 => self.run_in::<f32>(extents, crew),
            Precision::F64 => self.run_in::<f64>(extents, crew),
        }
    }

    /// The innermost axis of the batch, if enough matrices lie side by side along it.
    fn side_by_side(&self, extents: &[usize]) -> Option<&Axis> {
        let is_dense = |axis: &&Axis| matches!(axis.strides, [1, 1, 0 | 1]);
        self.batch.first().filter(is_dense).filter(|axis| extents[axis.slot] >= LANES)
    }

    fn run_in<T: Real>(&self, extents: &[usize], mut crew: Crew) {
        let extent = |slot: Slot| extents[slot];
        let size: usize = extent(self.rows.slot);
        let columns: usize = extent(self.columns.slot);
        let batch: usize = self.batch.iter().map(|axis| extent(axis.slot)).product();
        let work: usize = (batch * size * columns).saturating_mul(size);
        let operands = |element: usize| -> [Matrix<T>; 3] {
            let corner: [usize; 3] = locate(&self.batch, extents, element);
            let mut operands = std::array::from_fn(|operand| Matrix {
                start: with_exposed_provenance_mut::<T>(self.addresses[operand])
                    .wrapping_add(corner[operand]),
                rows: size,
                columns,
                row_stride: self.rows.strides[operand],
                column_stride: self.columns.strides[operand],
            });
            operands[MATRIX].columns = size;
            operands[MATRIX].column_stride = self.column_stride;
            operands
        };
        if let Some(line) = self.side_by_side(extents).filter(|_| size <= MOST_ROWS) {
            let count: usize = extent(line.slot);
            let groups: usize = count / LANES;
            return crew.share(batch / count * groups, LANES * work, |_, part| {
                let first: usize = part % groups * LANES;
                // The last group's job also takes what is left over, in a group that overlaps it.
                let left_over =
                    Some(count - LANES).filter(|&last| last > first && last < first + LANES);
                for first in [first].into_iter().chain(left_over) {
                    let operands = operands(part / groups * count + first);
                    // SAFETY: the plan keeps the operands inside their places and the result apart.
                    // The lanes lie along the line, and no other job has any of them.
                    let group =
                        unsafe { Group::new(self.function, operands, line.strides[VECTORS] == 0) };
                    Arch::new().dispatch(group);
                }
            });
        }
        // SAFETY: the plan keeps the operands inside their places and the result apart from the
        // arguments. Each job writes the cells of its own element of the batch, or of its own
        // strip.
        unsafe {
            match self.function {
                MatrixOp::Cholesky if batch < crew.scratch.len() => {
                    (0..batch).for_each(|element| cholesky(&mut crew, operands(element)));
                }
                MatrixOp::Cholesky => {
                    crew.share(batch, work, |crew, element| cholesky(crew, operands(element)));
                }
                function => {
                    let strips: usize = columns.div_ceil(STRIP);
                    crew.share(batch * strips, work, |crew, part| {
                        let own: Range<usize> = strip(0..columns, part % strips);
                        solve_strip(crew.worker(), function, operands(part / strips), own);
                    });
                }
            }
        }
    }
}

/// Finds some `columns` of the result of a solve or an inverse.
///
/// # Safety
/// As for a [`Worker`].
unsafe fn solve_strip<T: Real>(
    worker: Worker<T>,
    function: MatrixOp,
    operands: [Matrix<T>; 3],
    columns: Range<usize>,
) {
    let factor: Matrix<T> = operands[MATRIX];
    let size: usize = factor.rows;
    let out: Matrix<T> = operands[OUT].part(0..size, columns.clone());
    // SAFETY: the caller's promise.
    unsafe {
        if let MatrixOp::Solve { transposed } = function {
            let given: Matrix<T> = operands[VECTORS].part(0..size, columns);
            out.fill(|row, column| given.get(row, column));
            return worker.solve(factor, out, transposed);
        }
        // These columns of the identity are 0 above the strip's first row, and so is the result.
        let first: usize = columns.start;
        out.fill(|row, column| T::of(f64::from(row == first + column)));
        let trailing: Matrix<T> = factor.part(first..size, first..size);
        let lower: Matrix<T> = out.part(first..size, 0..out.columns);
        worker.solve(trailing, lower, false);
        if function == MatrixOp::InvertProduct {
            worker.solve(trailing, lower, true);
        }
        let top: Matrix<T> = lower.part(0..out.columns, 0..out.columns);
        top.fill(|row, column| if row < column { T::of(0.0) } else { top.get(row, column) });
    }
}

/// Factorises a strip of columns at a time: it takes off what the earlier strips explain,
/// factorises the top of the strip, and solves for the rest.
///
/// # Safety
/// As for a [`Worker`].
unsafe fn cholesky<T: Real>(crew: &mut Crew, operands: [Matrix<T>; 3]) {
    let out: Matrix<T> = operands[OUT];
    let size: usize = out.rows;
    for number in 0..size.div_ceil(STRIP) {
        let columns: Range<usize> = strip(0..size, number);
        let done: Range<usize> = 0..columns.start;
        let height: usize = size - columns.start;
        let earlier: Matrix<T> = out.part(columns.clone(), done.clone()).transposed();
        let top: Matrix<T> = out.part(columns.clone(), columns.clone());
        // Each part packs the same factor, so there are few of them.
        let parts: usize = crew.scratch.len().min(height.div_ceil(STRIP));
        // SAFETY: each job writes its own rows of this strip, and reads only earlier strips or,
        // once that is finished, the top of this one.
        unsafe {
            crew.share(parts, height * STRIP * (done.len() + STRIP), |crew, part| {
                let own: Range<usize> = share(height, parts, part);
                let rows: Range<usize> = columns.start + own.start..columns.start + own.end;
                let given: Matrix<T> = operands[MATRIX].part(rows.clone(), columns.clone());
                let target: Matrix<T> = out.part(rows.clone(), columns.clone());
                target.fill(|row, column| given.get(row, column));
                crew.worker().subtract(target, out.part(rows, done.clone()), earlier);
            });
            crew.worker().factorise(top);
            let rest: Range<usize> = columns.end..size;
            crew.share(rest.len().div_ceil(STRIP), 4 * rest.len() * STRIP * STRIP, |crew, part| {
                let rows: Range<usize> = strip(rest.clone(), part);
                let target: Matrix<T> = out.part(rows.clone(), columns.clone());
                crew.worker().solve(top, target.transposed(), false);
                out.part(columns.clone(), rows).fill(|_, _| T::of(0.0));
            });
        }
    }
}
