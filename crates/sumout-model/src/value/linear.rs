//! Linear algebra on symmetric and triangular matrices, for each position of any other dimensions.

use std::panic::Location;

use sumout_ir::{Dims, MatrixOp, Square};

use crate::tracer::{Entry, attempt, make, on_behalf_of};
use crate::{Dim, Value};

/// The rows and the columns of a square matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sides {
    pub rows: Dim,
    pub columns: Dim,
}

impl Sides {
    pub fn new(rows: impl Into<Dim>, columns: impl Into<Dim>) -> Self {
        Self { rows: rows.into(), columns: columns.into() }
    }

    /// A third dimension of their size.
    pub fn spare(self) -> Dim {
        self.rows.hidden_alias("spare")
    }

    /// The same as the graph has them, if they are two dimensions of one size.
    pub fn square(self) -> Option<Square> {
        let Self { rows, columns } = self;
        // A renaming refuses dimensions that may differ in size.
        rows.positions().rename(rows, columns);
        let all: [Dim; 4] = [rows, columns, self.spare(), rows.hidden_alias("turn")];
        let order = attempt(|tracer| tracer.order(&all))?;
        Some(Square { rows: order[0], columns: order[1], spare: order[2], turn: order[3] })
    }

    fn apply(self, function: MatrixOp, args: &[Value]) -> Value {
        let square: Option<Square> = self.square();
        make(|tracer| {
            let square: Square = square.expect("nothing is recorded after a mistake");
            let mut entries: Vec<Entry> = Vec::new();
            for &arg in args {
                entries.push(tracer.number(arg)?);
            }
            let sides: Dims = tracer.dims_in(&entries[0], &[self.rows, self.columns])?;
            let dims: Dims = match entries.get(1) {
                Some(vectors) => entries[0].dims.without(&[square.columns]).union(&vectors.dims),
                None => entries[0].dims.union(&sides),
            };
            let nodes: Vec<_> = entries.iter().map(|entry| entry.node).collect();
            Ok(Entry::new(tracer.record.graph.matrix(function, square, &nodes), dims))
        })
    }

    pub fn is_diagonal(self) -> Value {
        self.columns.positions().eq(self.rows.positions())
    }

    pub fn is_lower(self) -> Value {
        self.columns.positions().le(self.rows.positions())
    }

    pub fn diagonal(self, matrix: Value) -> Value {
        matrix.rename(self.columns, self.rows)
    }

    pub fn transposed(self, matrix: Value) -> Value {
        let Self { rows, columns } = self;
        matrix.rename(rows, self.spare()).rename(columns, rows).rename(self.spare(), columns)
    }

    /// M Mᵀ.
    pub fn times_its_transpose(self, matrix: Value) -> Value {
        let inner: Dim = self.rows.hidden_alias("inner");
        let left: Value = matrix.rename(self.columns, inner);
        left.dot(left.rename(self.rows, self.columns), inner)
    }

    /// The lower triangle with half the diagonal, which with its transpose makes the symmetric
    /// matrix.
    pub fn half(self, matrix: Value) -> Value {
        self.is_diagonal().select(0.5 * matrix, self.is_lower().select(matrix, 0.0))
    }

    /// The lower triangle of (L Lᵀ)⁻¹, with no gradient.
    pub fn inverse_of_product(self, factor: Value) -> Value {
        self.apply(MatrixOp::InvertProduct, &[factor.detach()])
    }

    /// (L Lᵀ)⁻¹ `x`.
    pub fn solve_twice(self, factor: Value, x: Value) -> Value {
        let Self { rows, columns } = self;
        x.solve_lower(factor, rows, columns).solve_lower_transposed(factor, rows, columns)
    }

    /// The matrix that `factor` is the Cholesky factor of, if it was computed as one.
    pub fn factorised(self, factor: Value) -> Option<Value> {
        let square: Square = self.square()?;
        attempt(|tracer| {
            let entry: Entry = tracer.number(factor)?;
            let node = &tracer.record.graph[entry.node];
            let is_factor: bool = node.op == sumout_ir::Op::Matrix(MatrixOp::Cholesky, square);
            let matrix: Option<Entry> = is_factor.then(|| Entry { node: node.args[0], ..entry });
            Ok(matrix.map(|matrix| tracer.add_value(matrix)))
        })?
    }
}

impl Value {
    /// The lower Cholesky factor of a symmetric matrix, of which only the lower triangle is read.
    /// If the matrix is not positive definite, the factor has NaN, and a fit names the pivot.
    #[track_caller]
    pub fn cholesky(self, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value {
        let sides = Sides::new(rows, columns);
        on_behalf_of(None, Location::caller(), || sides.apply(MatrixOp::Cholesky, &[self]))
    }

    /// y with L y = x along `rows`, where L is the lower triangle of `factor`.
    #[track_caller]
    pub fn solve_lower(
        self,
        factor: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Value {
        let sides = Sides::new(rows, columns);
        let function = MatrixOp::Solve { transposed: false };
        on_behalf_of(None, Location::caller(), || sides.apply(function, &[factor, self]))
    }

    /// y with Lᵀ y = x along `rows`, where L is the lower triangle of `factor`.
    #[track_caller]
    pub fn solve_lower_transposed(
        self,
        factor: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Value {
        let sides = Sides::new(rows, columns);
        let function = MatrixOp::Solve { transposed: true };
        on_behalf_of(None, Location::caller(), || sides.apply(function, &[factor, self]))
    }

    /// y with A y = x along `rows`, for a positive definite `matrix` A, of which only the lower
    /// triangle is read.
    #[track_caller]
    pub fn solve_symmetric(
        self,
        matrix: Value,
        rows: impl Into<Dim>,
        columns: impl Into<Dim>,
    ) -> Value {
        let sides = Sides::new(rows, columns);
        let Sides { rows, columns } = sides;
        on_behalf_of(None, Location::caller(), || {
            let factor: Value = matrix.cholesky(rows, columns).detach();
            let solved: Value = sides.solve_twice(factor, self.detach());
            // dy = A⁻¹ (dx - dA y), which needs no adjoint of the factorisation.
            let spare: Dim = sides.spare();
            let half: Value = sides.half(matrix).rename(columns, spare);
            let of_lower: Value = half.dot(solved.rename(rows, spare), spare);
            let of_upper: Value = half.dot(solved, rows).rename(spare, rows);
            solved + sides.solve_twice(factor, self - of_lower - of_upper).tangent()
        })
    }

    /// The logarithm of the determinant of a positive definite matrix, of which only the lower
    /// triangle is read. It is NaN for any other matrix.
    #[track_caller]
    pub fn log_determinant(self, rows: impl Into<Dim>, columns: impl Into<Dim>) -> Value {
        let sides = Sides::new(rows, columns);
        on_behalf_of(None, Location::caller(), || {
            let square: Option<Square> = sides.square();
            make(|tracer| {
                let square: Square = square.expect("nothing is recorded after a mistake");
                let matrix: Entry = tracer.number(self)?;
                let own: Dims = tracer.dims_in(&matrix, &[sides.rows, sides.columns])?;
                let node = tracer.record.graph.log_determinant(square, matrix.node);
                Ok(Entry::new(node, matrix.dims.without(&own)))
            })
        })
    }
}
