//! Factorisations and triangular solves of one matrix, by halves. Nearly all their work is then
//! matrix products, and only blocks on the diagonal are taken number by number.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use smallvec::smallvec;
use sumout_plan::{DIAGONAL_BLOCK, MATRIX_SCRATCH, PRODUCT_BLOCK, STRIP};

use crate::kernels::shape::{Axis, LONGEST_BLOCK, Shape, Sides};
use crate::kernels::{MatrixKernel, Part};
use crate::vector::Real;

/// Some rows and columns of an operand. Its strides count elements, and may be 0.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    pub start: *mut T,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

// SAFETY: it is only an address. Each method that goes through it has its own conditions.
unsafe impl<T> Sync for Matrix<T> {}

impl<T: Real> Matrix<T> {
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start: *mut T = self.cell(rows.start, columns.start);
        Self { start, rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn transposed(self) -> Self {
        Self {
            start: self.start,
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn cell(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row * self.row_stride + column * self.column_stride)
    }

    /// # Safety
    /// The cell must lie inside, and no other thread may be writing it.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn get(self, row: usize, column: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.cell(row, column) }
    }

    /// Sets each cell to `element(row, column)`.
    ///
    /// # Safety
    /// No other thread may use its cells.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn fill(self, element: impl Fn(usize, usize) -> T) {
        // SAFETY: the cells lie inside, and are the caller's to write.
        let set =
            |row: usize, column: usize| unsafe { *self.cell(row, column) = element(row, column) };
        if self.column_stride <= self.row_stride && self.columns > 1 {
            (0..self.rows).for_each(|row| (0..self.columns).for_each(|column| set(row, column)));
        } else {
            (0..self.columns).for_each(|column| (0..self.rows).for_each(|row| set(row, column)));
        }
    }
}

/// One thread, with its scratch.
///
/// # Safety
/// For each method: the matrices lie inside their operands, no other thread uses the one that is
/// written or writes one that is read, and the scratch is the thread's own, with the room that the
/// planner gives a matrix operation.
#[derive(Clone, Copy)]
pub struct Worker<T> {
    pub kernel: MatrixKernel,
    pub scratch: *mut T,
}

/// NaN unless `pivot` is above 0, so that a pivot of 0 spoils its column too.
#[cfg_attr(optimised, inline(always))]
pub fn root_of_pivot<T: Real>(pivot: T) -> T {
    let pivot: f64 = pivot.wide();
    T::of(if pivot > 0.0 { pivot.sqrt() } else { f64::NAN })
}

/// Where to cut `size` rows in two, so that the first part has whole diagonal blocks.
fn half(size: usize) -> usize {
    size.div_ceil(2).next_multiple_of(DIAGONAL_BLOCK)
}

impl<T: Real> Worker<T> {
    /// Takes `left` times `right` from `out`.
    pub unsafe fn subtract(self, out: Matrix<T>, left: Matrix<T>, right: Matrix<T>) {
        if out.rows == 0 || out.columns == 0 || left.columns == 0 {
            return;
        }
        // Vectors run along the columns, so those should lie side by side.
        let (out, left, right) = match out.row_stride == 1 {
            true => (out.transposed(), right.transposed(), left.transposed()),
            false => (out, left, right),
        };
        let axis = |slot: usize, strides: [usize; 3]| smallvec![Axis { slot, strides }];
        let sides = Sides {
            rows: axis(0, [out.row_stride, left.row_stride, 0]),
            columns: axis(1, [out.column_stride, 0, right.column_stride]),
            terms: axis(2, [0, left.column_stride, right.row_stride]),
            batch: smallvec![],
        };
        let extents: [usize; 3] = [out.rows, out.columns, left.columns];
        let shape = Shape::new(&sides, &extents, self.kernel.width, false);
        let panels: usize = shape.panels_in_a_line();
        let panels_in_block: usize = PRODUCT_BLOCK / shape.width;
        for first_panel in (0..panels).step_by(panels_in_block) {
            for first_row in (0..out.rows).step_by(LONGEST_BLOCK) {
                let part = Part {
                    shape: &shape,
                    at: [out, left, right].map(|operand| operand.start.cast()),
                    rows: first_row..out.rows.min(first_row + LONGEST_BLOCK),
                    panels: first_panel..panels.min(first_panel + panels_in_block),
                    kept: None,
                    scratch: self.scratch.cast(),
                    subtracts: true,
                };
                // SAFETY: the part lies within the matrices; the rest is the caller's promise.
                unsafe { (self.kernel.run)(&part) };
            }
        }
    }

    /// Overwrites `x`, of at most [`STRIP`] columns, with L⁻¹ x, or with L⁻ᵀ x if `transposed`.
    pub unsafe fn solve(self, factor: Matrix<T>, x: Matrix<T>, transposed: bool) {
        let size: usize = factor.rows;
        // SAFETY: each call gets parts of these matrices, and writes rows of x that it does not
        // read as a factor.
        unsafe {
            if size <= DIAGONAL_BLOCK {
                return self.substitute(factor, x, transposed);
            }
            let cut: usize = half(size);
            let upper = (factor.part(0..cut, 0..cut), x.part(0..cut, 0..x.columns));
            let lower = (factor.part(cut..size, cut..size), x.part(cut..size, 0..x.columns));
            let between: Matrix<T> = factor.part(cut..size, 0..cut);
            let (first, second, between) = match transposed {
                false => (upper, lower, between),
                true => (lower, upper, between.transposed()),
            };
            self.solve(first.0, first.1, transposed);
            self.subtract(second.1, between, first.1);
            self.solve(second.0, second.1, transposed);
        }
    }

    /// The scratch, as a block on the diagonal and as the rows of a strip.
    unsafe fn room<'a>(self) -> (&'a mut [[T; DIAGONAL_BLOCK]], &'a mut [[T; STRIP]]) {
        // SAFETY: the scratch is initialised, this long and the thread's own. No product runs, and
        // no other call of this, while the result is in use.
        let all: &mut [T] = unsafe { std::slice::from_raw_parts_mut(self.scratch, MATRIX_SCRATCH) };
        let (block, strip) = all.split_at_mut(DIAGONAL_BLOCK * DIAGONAL_BLOCK);
        (block.as_chunks_mut().0, strip.as_chunks_mut().0)
    }

    /// A solve by one diagonal block. The transposed one is the same with its rows reversed.
    unsafe fn substitute(self, factor: Matrix<T>, x: Matrix<T>, transposed: bool) {
        let size: usize = factor.rows;
        let turned = |at: usize| if transposed { size - 1 - at } else { at };
        let triangle: Matrix<T> = if transposed { factor.transposed() } else { factor };
        // SAFETY: the caller's promise.
        unsafe {
            let (block, strip) = self.room();
            for row in 0..size {
                for (column, cell) in block[row][..=row].iter_mut().enumerate() {
                    *cell = triangle.get(turned(row), turned(column));
                }
                for (column, cell) in strip[row][..x.columns].iter_mut().enumerate() {
                    *cell = x.get(turned(row), column);
                }
            }
            Arch::new().dispatch(Substitution { block: &block[..size], strip, columns: x.columns });
            x.fill(|row, column| strip[turned(row)][column]);
        }
    }

    /// Overwrites the lower triangle of `matrix`, of at most [`STRIP`] rows, with its factor. What
    /// lies above the diagonal becomes 0.
    pub unsafe fn factorise(self, matrix: Matrix<T>) {
        let size: usize = matrix.rows;
        // SAFETY: each call gets parts of the matrix, and writes one that it does not read.
        unsafe {
            if size <= DIAGONAL_BLOCK {
                return self.factorise_block(matrix);
            }
            let cut: usize = half(size);
            let upper: Matrix<T> = matrix.part(0..cut, 0..cut);
            let between: Matrix<T> = matrix.part(cut..size, 0..cut);
            let lower: Matrix<T> = matrix.part(cut..size, cut..size);
            self.factorise(upper);
            self.solve(upper, between.transposed(), false);
            self.subtract(lower, between, between.transposed());
            self.factorise(lower);
            matrix.part(0..cut, cut..size).fill(|_, _| T::of(0.0));
        }
    }

    unsafe fn factorise_block(self, matrix: Matrix<T>) {
        let size: usize = matrix.rows;
        // SAFETY: the caller's promise.
        let (columns, _) = unsafe { self.room() };
        for at in 0..size {
            let (done, rest) = columns.split_at_mut(at);
            let column: &mut [T] = &mut rest[0][at..size];
            for (row, cell) in (at..).zip(column.iter_mut()) {
                // SAFETY: the caller's promise.
                *cell = unsafe { matrix.get(row, at) };
            }
            for earlier in done.iter() {
                for (cell, &other) in column.iter_mut().zip(&earlier[at..size]) {
                    *cell = *cell - other * earlier[at];
                }
            }
            let root: T = root_of_pivot(column[0]);
            column.iter_mut().for_each(|cell| *cell = *cell / root);
        }
        let element = |row: usize, at: usize| if row < at { T::of(0.0) } else { columns[at][row] };
        // SAFETY: the caller's promise.
        unsafe { matrix.fill(element) };
    }
}

/// Forward substitution in the scratch, which the compiler vectorises along the strip.
struct Substitution<'a, T> {
    block: &'a [[T; DIAGONAL_BLOCK]],
    strip: &'a mut [[T; STRIP]],
    columns: usize,
}

impl<T: Real> Substitution<'_, T> {
    /// Solves for `WIDTH` columns from `first` on, which stay in registers along each row.
    #[cfg_attr(optimised, inline(always))]
    fn solve_columns<const WIDTH: usize>(&mut self, first: usize) {
        for (row, coefficients) in self.block.iter().enumerate() {
            let (done, rest) = self.strip.split_at_mut(row);
            let cells: &mut [T] = &mut rest[0][first..first + WIDTH];
            let mut totals: [T; WIDTH] = std::array::from_fn(|lane| cells[lane]);
            for (&coefficient, solved) in coefficients.iter().zip(done.iter()) {
                for (total, &x) in totals.iter_mut().zip(&solved[first..first + WIDTH]) {
                    *total = *total - coefficient * x;
                }
            }
            for (cell, total) in cells.iter_mut().zip(totals) {
                *cell = total / coefficients[row];
            }
        }
    }
}

impl<T: Real> WithSimd for Substitution<'_, T> {
    type Output = ();

    #[cfg_attr(optimised, inline(always))]
    fn with_simd<S: Simd>(mut self, _: S) {
        match self.columns {
            1 => self.solve_columns::<1>(0),
            ..=8 => self.solve_columns::<8>(0),
            columns => (0..columns).step_by(32).for_each(|first| self.solve_columns::<32>(first)),
        }
    }
}
