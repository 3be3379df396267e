//! The matrix operations by their textbook loops, for the f64 evaluator.

use crate::{DimId, Dims, MatrixOp, Sizes, Square, Tensor, row_major};

/// The element of a matrix at a row and a column.
type Entries<'a> = &'a dyn Fn(usize, usize) -> f64;

impl MatrixOp {
    /// Its result over `dims`.
    pub(crate) fn evaluate(
        self,
        square: Square,
        args: &[&Tensor],
        dims: &Dims,
        sizes: &Sizes,
    ) -> Tensor {
        let Square { rows, columns, .. } = square;
        let size: usize = sizes[rows];
        let is_solve: bool = matches!(self, Self::Solve { .. });
        let own: Dims = if is_solve { Dims::one(rows) } else { square.sides() };
        let batch: Dims = dims.without(&own);
        let mut values: Vec<f64> = vec![0.0; sizes.count(dims)];
        for element in 0..sizes.count(&batch) {
            let here = |dim: DimId| element / row_major(&batch, sizes, dim) % sizes[dim];
            // Where a tensor over `all` has a row and a column of this element of the batch.
            let offset = |all: &Dims, own: &Dims, row: usize, column: usize| {
                let position = |dim: DimId| match own.has(dim) {
                    true if dim == rows => row,
                    true if dim == columns => column,
                    _ => here(dim),
                };
                all.iter().fold(0, |offset, &dim| offset * sizes[dim] + position(dim))
            };
            let sides: Dims = square.sides();
            let matrix = |row, column| args[0].values[offset(&args[0].dims, &sides, row, column)];
            let found: Vec<Vec<f64>> = match self {
                Self::Cholesky => cholesky(&matrix, size),
                Self::Solve { transposed } => {
                    let given = |row| args[1].values[offset(&args[1].dims, &own, row, 0)];
                    vec![solve(&matrix, (0..size).map(given).collect(), transposed)]
                }
                Self::Invert | Self::InvertProduct => {
                    (0..size).map(|column| self.column_of_inverse(&matrix, size, column)).collect()
                }
            };
            for (column, numbers) in found.iter().enumerate() {
                for (row, &number) in numbers.iter().enumerate() {
                    values[offset(dims, &own, row, column)] = number;
                }
            }
        }
        Tensor { dims: dims.clone(), values }
    }

    fn column_of_inverse(self, factor: Entries, size: usize, column: usize) -> Vec<f64> {
        let unit: Vec<f64> = (0..size).map(|row| f64::from(row == column)).collect();
        let mut found: Vec<f64> = solve(factor, unit, false);
        if self == Self::InvertProduct {
            found = solve(factor, found, true);
        }
        found[..column].fill(0.0);
        found
    }
}

/// The columns of the factor.
fn cholesky(matrix: Entries, size: usize) -> Vec<Vec<f64>> {
    let mut columns: Vec<Vec<f64>> = Vec::new();
    for at in 0..size {
        let rest = |row: usize| {
            matrix(row, at) - columns.iter().map(|own| own[row] * own[at]).sum::<f64>()
        };
        let root: f64 = if rest(at) > 0.0 { rest(at).sqrt() } else { f64::NAN };
        let column = (0..size).map(|row| if row < at { 0.0 } else { rest(row) / root }).collect();
        columns.push(column);
    }
    columns
}

fn solve(factor: Entries, mut x: Vec<f64>, transposed: bool) -> Vec<f64> {
    let size: usize = x.len();
    for turn in 0..size {
        let at: usize = if transposed { size - 1 - turn } else { turn };
        let explained: f64 = match transposed {
            false => (0..at).map(|other| factor(at, other) * x[other]).sum(),
            true => (at + 1..size).map(|other| factor(other, at) * x[other]).sum(),
        };
        x[at] = (x[at] - explained) / factor(at, at);
    }
    x
}
