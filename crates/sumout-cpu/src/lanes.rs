//! Factorisations and solves of small matrices that lie side by side, one in each lane of a vector.

use pulp::{Simd, WithSimd};
use sumout_ir::MatrixOp;
use sumout_plan::LANES;

use crate::triangular::{Matrix, root_of_pivot};
use crate::vector::Real;

/// Above this many rows, [`LANES`] matrices outgrow the cache, and blocks are faster.
pub const MOST_ROWS: usize = 80;

type Lanes<T> = [T; LANES];

/// One operation on [`LANES`] matrices.
pub struct Group<T> {
    function: MatrixOp,
    out: Matrix<T>,
    matrix: Matrix<T>,
    vectors: Matrix<T>,
    /// Whether all the matrices solve the same vectors.
    shares_vectors: bool,
}

impl<T: Real> Group<T> {
    /// # Safety
    /// The operands are those of the first lane. Each of their cells is followed by those of the
    /// other lanes, but for shared vectors. No other thread uses the result or writes an argument.
    pub unsafe fn new(function: MatrixOp, operands: [Matrix<T>; 3], shares_vectors: bool) -> Self {
        let [out, matrix, vectors] = operands;
        Self { function, out, matrix, vectors, shares_vectors }
    }

    #[cfg_attr(optimised, inline(always))]
    fn read(of: Matrix<T>, row: usize, column: usize) -> Lanes<T> {
        debug_assert!(row < of.rows && column < of.columns);
        // SAFETY: `new` was promised the lanes of each cell of its operands.
        unsafe { of.cell(row, column).cast::<Lanes<T>>().read() }
    }

    #[cfg_attr(optimised, inline(always))]
    fn write(&self, row: usize, column: usize, value: Lanes<T>) {
        debug_assert!(row < self.out.rows && column < self.out.columns);
        // SAFETY: the same, and the result is this thread's alone.
        unsafe { self.out.cell(row, column).cast::<Lanes<T>>().write(value) }
    }

    #[cfg_attr(optimised, inline(always))]
    fn factorise(&self) {
        let size: usize = self.out.rows;
        for column in 0..size {
            let mut root: Lanes<T> = [T::of(0.0); LANES];
            (0..column).for_each(|row| self.write(row, column, root));
            for row in column..size {
                let mut rest: Lanes<T> = Self::read(self.matrix, row, column);
                for term in 0..column {
                    take(
                        &mut rest,
                        Self::read(self.out, row, term),
                        Self::read(self.out, column, term),
                    );
                }
                if row == column {
                    root = rest.map(root_of_pivot);
                }
                self.write(row, column, quotient(rest, root));
            }
        }
    }

    /// Solves one `column` of the result in place, from row `first` on.
    #[cfg_attr(optimised, inline(always))]
    fn solve(&self, column: usize, first: usize, transposed: bool) {
        let size: usize = self.out.rows;
        let factor: Matrix<T> = if transposed { self.matrix.transposed() } else { self.matrix };
        for turn in first..size {
            let row: usize = if transposed { size - 1 - (turn - first) } else { turn };
            let mut rest: Lanes<T> = Self::read(self.out, row, column);
            for term in if transposed { row + 1..size } else { first..row } {
                take(&mut rest, Self::read(factor, row, term), Self::read(self.out, term, column));
            }
            self.write(row, column, quotient(rest, Self::read(factor, row, row)));
        }
    }

    /// What `column` of the result is the solution for.
    #[cfg_attr(optimised, inline(always))]
    fn given(&self, row: usize, column: usize) -> Lanes<T> {
        match self.function {
            MatrixOp::Solve { .. } if self.shares_vectors => {
                // SAFETY: the cell lies inside, and nothing writes it.
                [unsafe { self.vectors.get(row, column) }; LANES]
            }
            MatrixOp::Solve { .. } => Self::read(self.vectors, row, column),
            _ => [T::of(f64::from(row == column)); LANES],
        }
    }
}

/// Takes `a` × `b` from `rest`.
#[cfg_attr(optimised, inline(always))]
fn take<T: Real>(rest: &mut Lanes<T>, a: Lanes<T>, b: Lanes<T>) {
    for lane in 0..LANES {
        rest[lane] = rest[lane] - a[lane] * b[lane];
    }
}

#[cfg_attr(optimised, inline(always))]
fn quotient<T: Real>(mut a: Lanes<T>, b: Lanes<T>) -> Lanes<T> {
    for lane in 0..LANES {
        a[lane] = a[lane] / b[lane];
    }
    a
}

impl<T: Real> WithSimd for Group<T> {
    type Output = ();

    #[cfg_attr(optimised, inline(always))]
    fn with_simd<S: Simd>(self, _: S) {
        if self.function == MatrixOp::Cholesky {
            return self.factorise();
        }
        for column in 0..self.out.columns {
            for row in 0..self.out.rows {
                self.write(row, column, self.given(row, column));
            }
            match self.function {
                MatrixOp::Solve { transposed } => self.solve(column, 0, transposed),
                _ => self.solve(column, column, false),
            }
            if self.function == MatrixOp::InvertProduct {
                self.solve(column, column, true);
            }
        }
    }
}
