//! Replaces the matrix operations that an executor has no kernel for, or is better off without. It
//! runs after the adjoint, so no turn is kept for one.
//!
//! | Operation | Becomes |
//! |---|---|
//! | A solve of many vectors by a small factor | A product with the factor's inverse |
//! | Any, on a small matrix | Its turns written out, each on the whole batch |
//! | Any other, without a kernel | A scan that finds one column or one row at each turn |

use rustc_hash::FxHashSet;

use crate::{Binary, DimId, Dims, Graph, MatrixOp, NodeId, Op, Rewrite, Square, Time, Ty, Unary};

/// Up to this many rows, the turns are written out.
const UNROLLED: usize = 8;
/// Up to this many, a product with the inverse repays multiplying its zeros.
const INVERTED: f64 = 128.0;

/// Whether an executor runs [`Op::Matrix`] itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixKernels {
    /// It does.
    Present,
    /// It does not.
    Absent,
}

/// `roots`, with no matrix operations but those for the executor's `kernels`.
pub fn lower_matrices(graph: &mut Graph, roots: &[NodeId], kernels: MatrixKernels) -> Vec<NodeId> {
    if !graph.signatures().any(|own| matches!(own.op, Op::Matrix(..))) {
        return roots.to_vec();
    }
    let cycles = graph.components(roots).into_iter().filter(|component| component.len() > 1);
    let in_scans: FxHashSet<NodeId> = cycles.flatten().collect();
    let is_matrix = |node: NodeId| matches!(graph[node].op, Op::Matrix(..));
    let mut rewrite = Rewrite::above(graph, &graph.cone(roots), is_matrix);
    let special = |graph: &mut Graph, old: NodeId, op: &Op, args: &[NodeId]| {
        let &Op::Matrix(function, square) = op else { return None };
        let size: Option<usize> = graph.fixed_size(square.rows).filter(|&size| size > 0);
        let method: Method = match (size, kernels) {
            (Some(size @ ..=UNROLLED), _) => Method::Unrolled(size),
            (_, MatrixKernels::Present) => Method::Kernel,
            (Some(size), _) if in_scans.contains(&old) => Method::Unrolled(size),
            _ => Method::Scan,
        };
        Some(Lowering { graph, square, method }.apply(function, args))
    };
    roots.iter().map(|&root| rewrite.apply_by_node(graph, root, special)).collect()
}

#[derive(Clone, Copy)]
enum Method {
    Kernel,
    /// With the number of rows.
    Unrolled(usize),
    Scan,
}

struct Lowering<'a> {
    graph: &'a mut Graph,
    square: Square,
    method: Method,
}

/// The order in which a result is filled in.
struct Filling {
    /// The dimensions of the result.
    dims: Dims,
    /// Each turn finds one position of this.
    along: DimId,
    backwards: bool,
}

impl Lowering<'_> {
    fn apply(&mut self, function: MatrixOp, args: &[NodeId]) -> NodeId {
        let square: Square = self.square;
        let graph: &mut Graph = self.graph;
        match (function, self.method) {
            (MatrixOp::Solve { transposed }, _)
                if graph.has_many_vectors(square, args[0], args[1])
                    && graph.typical_count(&[square.rows]) <= INVERTED =>
            {
                self.multiply_by_inverse(args[0], args[1], transposed)
            }
            (_, Method::Kernel) => graph.matrix(function, square, args),
            (MatrixOp::Cholesky, _) => self.factorise(args[0]),
            (MatrixOp::Solve { transposed }, _) => self.substitute(args[0], args[1], transposed),
            (MatrixOp::Invert, _) => {
                let identity: NodeId = graph.identity(square);
                let inverse: NodeId = self.substitute(args[0], identity, false);
                self.graph.lower_triangle(square, inverse)
            }
            (MatrixOp::InvertProduct, _) => {
                let inverse: NodeId = self.apply(MatrixOp::Invert, args);
                let whole: NodeId = self.substitute(args[0], inverse, true);
                self.graph.lower_triangle(square, whole)
            }
        }
    }

    fn multiply_by_inverse(&mut self, factor: NodeId, b: NodeId, transposed: bool) -> NodeId {
        let Square { rows, columns, turn, .. } = self.square;
        let mut inverse: NodeId = self.apply(MatrixOp::Invert, &[factor]);
        let graph: &mut Graph = self.graph;
        if transposed {
            inverse = graph.rename(inverse, columns, turn);
        } else {
            inverse = graph.rename(inverse, rows, turn);
            inverse = graph.rename(inverse, columns, rows);
        }
        let terms: NodeId = graph.mul_or_zero(inverse, b);
        let solved: NodeId = graph.sum(terms, &Dims::one(rows));
        graph.rename(solved, turn, rows)
    }

    /// Each column is that of the matrix, less what the columns before it explain.
    fn factorise(&mut self, matrix: NodeId) -> NodeId {
        let Square { rows, columns, .. } = self.square;
        let dims: Dims = self.graph[matrix].dims.union(&[rows, columns]);
        self.fill(Filling { dims, along: columns, backwards: false }, |graph, done, at| {
            let row: NodeId = graph.gather(done, rows, at);
            let terms: NodeId = graph.mul(done, row);
            let explained: NodeId = graph.sum(terms, &Dims::one(columns));
            let given: NodeId = graph.gather(matrix, columns, at);
            let column: NodeId = graph.sub(given, explained);
            let pivot: NodeId = graph.gather(column, rows, at);
            // A pivot of 0 spoils its whole column, as one below 0 does.
            let is_positive: NodeId = graph.is_positive(pivot);
            let pivot: NodeId = graph.select_or(is_positive, pivot, f64::NAN);
            let root: NodeId = graph.unary(Unary::Sqrt, pivot);
            let scaled: NodeId = graph.binary(Binary::Div, column, root);
            let is_above: NodeId = compare(graph, Binary::Less, rows, at);
            let is_lower: NodeId = graph.not(is_above);
            graph.select_or(is_lower, scaled, 0.0)
        })
    }

    /// Forward substitution, or back substitution if `transposed`.
    fn substitute(&mut self, factor: NodeId, b: NodeId, transposed: bool) -> NodeId {
        let square: Square = self.square;
        let Square { rows, columns, .. } = square;
        let graph: &mut Graph = self.graph;
        let batch: Dims = graph[factor].dims.without(&square.sides());
        let dims: Dims = batch.union(&graph[b].dims).union(&[rows]);
        let diagonal: NodeId = graph.diagonal(square, factor);
        let is_below: NodeId = graph.compare_positions(Binary::Less, columns, rows);
        let below: NodeId = graph.select_or(is_below, factor, 0.0);
        self.fill(Filling { dims, along: rows, backwards: transposed }, |graph, done, at| {
            let line: NodeId = graph.gather(below, if transposed { columns } else { rows }, at);
            let line: NodeId = graph.rename(line, columns, rows);
            let terms: NodeId = graph.mul_or_zero(line, done);
            let explained: NodeId = graph.sum(terms, &Dims::one(rows));
            let given: NodeId = graph.gather(b, rows, at);
            let rest: NodeId = graph.sub(given, explained);
            let pivot: NodeId = graph.gather(diagonal, rows, at);
            graph.binary(Binary::Div, rest, pivot)
        })
    }

    /// The result whose part at each position is `part(graph, done, position)`. `done` has the
    /// parts of the turns before, and 0 elsewhere.
    fn fill(
        &mut self,
        Filling { dims, along, backwards }: Filling,
        part: impl Fn(&mut Graph, NodeId, NodeId) -> NodeId,
    ) -> NodeId {
        let graph: &mut Graph = self.graph;
        let mut done: NodeId = graph.constant(0.0);
        if let Method::Unrolled(size) = self.method {
            for turn in 0..size {
                let position: usize = if backwards { size - 1 - turn } else { turn };
                let at: NodeId = graph.typed_constant(position as f64, Ty::Index);
                let found: NodeId = part(graph, done, at);
                let is_current: NodeId = compare(graph, Binary::Equal, along, at);
                done = graph.select(is_current, found, done);
            }
            return done;
        }
        // Only each turn's own part leaves the loop, so the state is never stored for all turns.
        let turn: DimId = self.square.turn;
        done = graph.carry(Time { dim: turn, backwards }, done, &dims);
        let at: NodeId = graph.iota(turn);
        let found: NodeId = part(graph, done, at);
        let is_current: NodeId = compare(graph, Binary::Equal, along, at);
        let next: NodeId = graph.select(is_current, found, done);
        graph.bind(done, next);
        graph.rename(found, turn, along)
    }
}

/// Where the positions along `dim` stand in `relation` to the index `at`.
fn compare(graph: &mut Graph, relation: Binary, dim: DimId, at: NodeId) -> NodeId {
    let position: NodeId = graph.iota(dim);
    let position: NodeId = graph.to_float(position);
    let at: NodeId = graph.to_float(at);
    graph.binary(relation, position, at)
}
