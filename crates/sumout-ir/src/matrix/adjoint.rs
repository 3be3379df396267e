//! The adjoints of a factorisation and a solve, in closed form. Each holds a few matrices.
//!
//! ```text
//! L = cholesky(A)   Ā = Φ(L⁻ᵀ (P + Pᵀ) L⁻¹),  with P = Φ(Lᵀ L̄)
//! x = L⁻¹ b         b̄ = L⁻ᵀ x̄,  L̄ = -lower(b̄ xᵀ)
//! ```
//!
//! Φ keeps the lower triangle and halves the diagonal.

use crate::{Binary, Dims, Graph, MatrixOp, NodeId, Op, Square};

impl Graph {
    /// What argument `slot` of the matrix operation `out` receives from its cotangent `g`.
    pub(crate) fn pull_back_matrix(&mut self, out: NodeId, slot: usize, g: NodeId) -> NodeId {
        let Op::Matrix(function, square) = self[out].op else { unreachable!("it is a matrix") };
        let share: NodeId = match function {
            MatrixOp::Cholesky => self.through_cholesky(square, out, g),
            MatrixOp::Solve { transposed } if slot == 0 => {
                self.through_factor(square, transposed, out, g)
            }
            MatrixOp::Solve { transposed } => {
                let factor: NodeId = self.solvable(square, self[out].args[0]);
                self.matrix(MatrixOp::Solve { transposed: !transposed }, square, &[factor, g])
            }
            MatrixOp::Invert | MatrixOp::InvertProduct => {
                unreachable!("{function:?} is never differentiated")
            }
        };
        let whole: Dims = match slot {
            0 => self[self[out].args[0]].dims.union(&square.sides()),
            _ => self[out].dims.clone(),
        };
        self.sum(share, &whole.without(&self[self[out].args[slot]].dims))
    }

    /// `factor` with the identity in place of what no solve could use. A cotangent of 0 then stays
    /// 0, whatever lies beneath a mask.
    fn solvable(&mut self, square: Square, factor: NodeId) -> NodeId {
        let identity: NodeId = self.identity(square);
        let is_finite: NodeId = self.is_finite(factor);
        let is_zero: NodeId = self.with_number(Binary::Equal, factor, 0.0);
        let kept: NodeId = self.select(is_zero, identity, factor);
        self.select(is_finite, kept, identity)
    }

    fn through_cholesky(&mut self, square: Square, factor: NodeId, g: NodeId) -> NodeId {
        let Square { rows, columns, spare, .. } = square;
        let factor: NodeId = self.solvable(square, factor);
        let left: NodeId = self.rename(factor, columns, spare);
        let terms: NodeId = self.mul_or_zero(left, g);
        let product: NodeId = self.sum(terms, &Dims::one(rows));

        // P + Pᵀ has the lower triangle of the product on both sides of its diagonal.
        let upright: NodeId = self.rename(product, spare, rows);
        let mirrored: NodeId = self.rename(product, columns, rows);
        let mirrored: NodeId = self.rename(mirrored, spare, columns);
        let is_lower: NodeId = self.compare_positions(Binary::LessOrEqual, columns, rows);
        let symmetric: NodeId = self.select(is_lower, upright, mirrored);

        let halfway: NodeId = self.solve_transposed(square, factor, symmetric);
        let halfway: NodeId = self.transposed(square, halfway);
        let whole: NodeId = self.solve_transposed(square, factor, halfway);
        self.half_triangle(square, whole)
    }

    fn through_factor(&mut self, square: Square, transposed: bool, x: NodeId, g: NodeId) -> NodeId {
        let Square { rows, columns, spare, .. } = square;
        let given: NodeId = self[x].args[0];
        let factor: NodeId = self.solvable(square, given);
        let batch: Dims = self[given].dims.without(&square.sides());
        let vectors: Dims = self[x].dims.without(&batch).without(&[rows]);
        let back = MatrixOp::Solve { transposed: !transposed };

        // The sum over the vectors of b̄ xᵀ. If they are many, it is taken before the solve.
        let solves_last: bool = self.has_many_vectors(square, given, x);
        let left: NodeId = if solves_last { g } else { self.matrix(back, square, &[factor, g]) };
        let right: NodeId = self.rename(x, rows, spare);
        let terms: NodeId = self.mul_or_zero(left, right);
        let mut outer: NodeId = self.sum(terms, &vectors);
        if solves_last {
            outer = self.matrix(back, square, &[factor, outer]);
        }
        if transposed {
            outer = self.rename(outer, rows, columns);
        }
        let outer: NodeId = self.rename(outer, spare, if transposed { rows } else { columns });
        let lower: NodeId = self.lower_triangle(square, outer);
        self.neg(lower)
    }
}
