//! Factorisations, solves and inverses: written out, as scans, and across the CPU's blocks.

use sumout_ir::{Binary, DimId, Dims, Extent, Graph, MatrixOp, NodeId, Role, Square, Time, Ty};
use sumout_plan::{Split, TargetKind};

use super::{Make, check, largest};
use crate::program::Program;

fn square_along(graph: &mut Graph, rows: DimId) -> Square {
    let [columns, spare, turn] =
        ["columns", "spare", "turn"].map(|name| graph.add_dim(name, Extent::SameAs(rows)));
    Square { rows, columns, spare, turn }
}

/// A batch of positive definite matrices with NaN above their diagonals. The second of the batch
/// has a last pivot below 0, beneath a mask.
fn matrices(program: &mut Program, batch: DimId, square: Square) -> NodeId {
    let size: usize = program.sizes()[square.rows];
    let element = |at: usize| {
        let row: usize = at / size % size;
        let column: usize = at % size;
        match column.cmp(&row) {
            std::cmp::Ordering::Greater => f64::NAN,
            std::cmp::Ordering::Equal if at + 1 == 2 * size * size => -1.0,
            std::cmp::Ordering::Equal => 2.0 + (at as f64).sin() / 2.0,
            std::cmp::Ordering::Less => (at as f64).cos() / size as f64,
        }
    };
    program.input(&[batch, square.rows, square.columns], Ty::Float, Role::Parameter, element)
}

/// Each operation and its gradients, with one vector and with many, whole and in pieces.
pub fn factorisations(make: Make) {
    let is_on_cpu: bool = matches!(make().target().kind, TargetKind::Cpu { .. });
    // The rows, whether they are fixed, the matrices, and the vectors of each.
    let small =
        [(1, true, 3, 1), (3, true, 37, 5), (8, true, 2, 2), (9, true, 20, 11), (5, false, 3, 2)];
    let empty = [(0, false, 2, 2), (4, false, 0, 2)];
    let blocked = [
        (12, true, 48, 2),
        (10, false, 37, 1),
        (33, true, 3, 70),
        (97, false, 1, 1),
        (140, false, 2, 150),
    ];
    let cases = small.into_iter().chain(empty).chain(blocked.into_iter().filter(|_| is_on_cpu));
    for (size, is_fixed, count, vectors) in cases {
        let mut program = Program::default();
        let rows: DimId = match is_fixed {
            true => program.graph.add_dim("rows", Extent::Fixed(size)),
            false => program.dim(size, size + 2),
        };
        let square: Square = square_along(&mut program.graph, rows);
        let batch: DimId = program.dim(count, count + 1);
        let vectors: DimId = program.dim(vectors, vectors);
        let matrix: NodeId = matrices(&mut program, batch, square);
        let b: NodeId = program.parameter(&[vectors, rows]);
        let is_kept: NodeId =
            program.input(&[batch], Ty::Bool, Role::Data, |at| f64::from(at != 1));
        let graph: &mut Graph = &mut program.graph;
        let factor: NodeId = graph.matrix(MatrixOp::Cholesky, square, &[matrix]);
        let halfway: NodeId = graph.solve_lower(square, factor, b);
        let solved: NodeId = graph.solve_transposed(square, factor, halfway);
        let inverses = [MatrixOp::Invert, MatrixOp::InvertProduct].map(|function| {
            let inverse: NodeId = graph.matrix(function, square, &[factor]);
            graph.select_or(is_kept, inverse, 0.0)
        });
        let terms: NodeId = graph.mul(solved, b);
        let terms: NodeId = graph.select_or(is_kept, terms, 0.0);
        program.differentiate(&[terms]);
        program.roots.extend([factor, inverses[0], inverses[1]]);
        let splits =
            [vec![], vec![Split { dim: batch, piece: 2 }], vec![Split { dim: rows, piece: 2 }]];
        let splits: &[Vec<Split>] = if size < 10 { &splits } else { &splits[..1] };
        check(&format!("{size} rows"), &program, make, splits, [2e-5, 1e-12], largest);
    }
}

/// A state whose own outer product is factorised at each step.
pub fn factorisations_in_a_scan(make: Make) {
    for size in [2, 9] {
        let mut program = Program::default();
        let rows: DimId = program.graph.add_dim("rows", Extent::Fixed(size));
        let square: Square = square_along(&mut program.graph, rows);
        let steps: DimId = program.dim(3, 12);
        let b: NodeId = program.parameter(&[steps, rows]);
        let graph: &mut Graph = &mut program.graph;
        let start: NodeId = graph.constant(0.5);
        let state = graph.carry(Time { dim: steps, backwards: false }, start, &Dims::one(rows));
        let across: NodeId = graph.rename(state, rows, square.columns);
        let outer: NodeId = graph.mul(state, across);
        let is_diagonal: NodeId = graph.compare_positions(Binary::Equal, rows, square.columns);
        let identity: NodeId = graph.to_float(is_diagonal);
        let matrix: NodeId = graph.add(outer, identity);
        let factor: NodeId = graph.matrix(MatrixOp::Cholesky, square, &[matrix]);
        let next: NodeId = graph.solve_lower(square, factor, b);
        graph.bind(state, next);
        program.differentiate(&[next]);
        let splits = [vec![], vec![Split { dim: steps, piece: 2 }]];
        check(&format!("{size} rows"), &program, make, &splits, [2e-5, 1e-12], largest);
    }
}
