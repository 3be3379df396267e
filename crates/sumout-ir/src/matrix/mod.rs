//! Cholesky factors and triangular solves, for each position of any other dimensions.

mod adjoint;
mod lower;
mod plain;

pub use self::lower::{MatrixKernels, lower_matrices};
use crate::{Binary, Compound, DimId, Dims, Graph, MatrixOp, NodeId, Op, Square, Ty, Unary};

impl Square {
    /// The dimensions of the matrix.
    pub fn sides(self) -> Dims {
        [self.rows, self.columns][..].into()
    }
}

impl Graph {
    /// See [`Op::Matrix`].
    pub fn matrix(&mut self, function: MatrixOp, square: Square, args: &[NodeId]) -> NodeId {
        let op = Op::Matrix(function, square);
        let batch: Dims = self[args[0]].dims.without(&square.sides());
        let dims: Dims = match function {
            MatrixOp::Solve { .. } => batch.union(&self[args[1]].dims).union(&[square.rows]),
            _ => batch.union(&square.sides()),
        };
        if args.len() == 1
            && self.is_lookup_of_matrices(args[0], square)
            && let Some(lookup) = self.apply_to_tables(&op, args)
        {
            return lookup;
        }
        self.intern(op, args, dims, Ty::Float)
    }

    fn is_lookup_of_matrices(&self, node: NodeId, square: Square) -> bool {
        let Op::Gather(along) = &self[node].op else { return false };
        !self.dims_of(&self[node].args[1..]).union(along).meets(&square.sides())
    }

    /// x with L x = `b`, where L is the lower triangle of `factor`.
    pub fn solve_lower(&mut self, square: Square, factor: NodeId, b: NodeId) -> NodeId {
        self.matrix(MatrixOp::Solve { transposed: false }, square, &[factor, b])
    }

    /// x with Lᵀ x = `b`.
    pub fn solve_transposed(&mut self, square: Square, factor: NodeId, b: NodeId) -> NodeId {
        self.matrix(MatrixOp::Solve { transposed: true }, square, &[factor, b])
    }

    /// The logarithm of the determinant of the positive definite `matrix`. Its gradient is stated
    /// as the inverse, which costs a quarter of the factorisation's adjoint.
    pub fn log_determinant(&mut self, square: Square, matrix: NodeId) -> NodeId {
        let factor: NodeId = self.matrix(MatrixOp::Cholesky, square, &[matrix]);
        let factor: NodeId = self.compound(Compound::Detach, factor);
        let diagonal: NodeId = self.diagonal(square, factor);
        let logs: NodeId = self.unary(Unary::Log, diagonal);
        let value: NodeId = self.sum(logs, &Dims::one(square.rows));
        let inverse: NodeId = self.matrix(MatrixOp::InvertProduct, square, &[factor]);
        let half: NodeId = self.half_triangle(square, matrix);
        let changes: NodeId = self.mul(half, inverse);
        let change: NodeId = self.sum(changes, &square.sides());
        let tangent: NodeId = self.compound(Compound::Tangent, change);
        let total: NodeId = self.add(value, tangent);
        self.scale(total, 2.0)
    }

    /// The lower triangle of `matrix` with half its diagonal, which with its transpose makes the
    /// symmetric matrix.
    fn half_triangle(&mut self, square: Square, matrix: NodeId) -> NodeId {
        let is_diagonal = self.compare_positions(Binary::Equal, square.columns, square.rows);
        let half: NodeId = self.scale(matrix, 0.5);
        let lower: NodeId = self.lower_triangle(square, matrix);
        self.select(is_diagonal, half, lower)
    }

    /// The diagonal of `matrix`, along its rows.
    pub fn diagonal(&mut self, square: Square, matrix: NodeId) -> NodeId {
        self.rename(matrix, square.columns, square.rows)
    }

    /// Where the positions along `a` and `b` compare as `relation` says.
    pub fn compare_positions(&mut self, relation: Binary, a: DimId, b: DimId) -> NodeId {
        let [a, b] = [a, b].map(|dim| {
            let position: NodeId = self.iota(dim);
            self.to_float(position)
        });
        self.binary(relation, a, b)
    }

    /// `matrix` with 0 above its diagonal.
    pub fn lower_triangle(&mut self, square: Square, matrix: NodeId) -> NodeId {
        let is_lower = self.compare_positions(Binary::LessOrEqual, square.columns, square.rows);
        self.select_or(is_lower, matrix, 0.0)
    }

    fn identity(&mut self, square: Square) -> NodeId {
        let is_diagonal = self.compare_positions(Binary::Equal, square.columns, square.rows);
        self.to_float(is_diagonal)
    }

    fn transposed(&mut self, square: Square, matrix: NodeId) -> NodeId {
        let moved: NodeId = self.rename(matrix, square.rows, square.spare);
        let moved: NodeId = self.rename(moved, square.columns, square.rows);
        self.rename(moved, square.spare, square.columns)
    }

    /// Whether each matrix of `factor` solves for more vectors of `b` than it has rows. It is then
    /// cheaper to work on the matrix than on the vectors.
    fn has_many_vectors(&self, square: Square, factor: NodeId, b: NodeId) -> bool {
        let batch: Dims = self[factor].dims.without(&square.sides());
        let vectors: Dims = self[b].dims.without(&batch).without(&[square.rows]);
        self.typical_count(&vectors) > self.typical_count(&[square.rows])
    }

    /// Whether `node` takes a number of turns that only the data fix. Some executors then run it as
    /// a scan, which cannot lie inside another.
    pub fn is_open_factorisation(&self, node: NodeId) -> bool {
        matches!(self[node].op, Op::Matrix(_, square) if self.fixed_size(square.rows).is_none())
    }
}
