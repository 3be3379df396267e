//! Shapes for which a GPU joins or widens its work.

use sumout_ir::{Dims, NodeId, Noise, Role, Ty, Unary};
use sumout_plan::Split;

use super::{Make, check, largest};
use crate::program::Program;

/// Element-wise work on a matrix product: one that is cut along its sum and one that is not, which
/// may be a result itself, or be read by a sum.
pub fn epilogues(make: Make) {
    for (case, [rows, terms, columns]) in
        [[70, 24, 150], [18, 900, 17], [0, 20, 40], [301, 20, 64]].into_iter().enumerate()
    {
        let mut program = Program::default();
        let rows = program.dim(rows, rows.max(18) + case);
        let terms = program.dim(terms, terms);
        let columns = program.dim(columns, columns + case % 2);
        let x: NodeId = program.parameter(&[rows, terms]);
        let weights: NodeId = program.parameter(&[terms, columns]);
        let bias: NodeId = program.parameter(&[columns]);
        let gate: NodeId = program.parameter(&[rows, columns]);
        let graph = &mut program.graph;
        let products: NodeId = graph.mul(x, weights);
        let product: NodeId = graph.sum(products, &Dims::one(terms));
        let shifted: NodeId = graph.add(product, bias);
        let hidden: NodeId = graph.unary(Unary::Tanh, shifted);
        let noise: NodeId = graph.random(Noise::Uniform, 0, [rows, columns][..].into());
        let factor: NodeId = graph.add(gate, noise);
        let gated: NodeId = graph.mul(hidden, factor);
        let total: NodeId = graph.sum(gated, &Dims::one(rows));
        let splits = [vec![], vec![Split { dim: rows, piece: 48 }]];
        for roots in [vec![gated], vec![gated, product, hidden], vec![total]] {
            program.roots = roots;
            check(&format!("epilogue {case}"), &program, make, &splits, [4e-5, 1e-12], largest);
        }
    }
}

/// Sums over many rows of a few columns, at sizes and in pieces that are no multiples of a vector.
pub fn streamed_sums(make: Make) {
    for size in [0, 3, 4097, 4102] {
        let mut program = Program::default();
        let rows = program.dim(size, 4103);
        let groups = program.dim(40, 40);
        let x: NodeId = program.parameter(&[rows]);
        let y: NodeId = program.parameter(&[rows]);
        let effects: NodeId = program.parameter(&[groups]);
        let group: NodeId =
            program.input(&[rows], Ty::Index, Role::Data, |at| (at * at % 40) as f64);
        let graph = &mut program.graph;
        let effect: NodeId = graph.gather(effects, groups, group);
        let mean: NodeId = graph.mul(effect, x);
        let residual: NodeId = graph.sub(y, mean);
        let square: NodeId = graph.unary(Unary::Square, residual);
        let over: Dims = Dims::one(rows);
        program.roots = vec![
            graph.sum(square, &over),
            graph.max(residual, &over),
            graph.scatter(residual, &[groups], &[group], &over),
        ];
        let splits = [
            vec![],
            vec![Split { dim: rows, piece: 2048 }],
            vec![Split { dim: rows, piece: 2051 }],
        ];
        check(&format!("{size} streamed rows"), &program, make, &splits, [2e-5, 1e-12], largest);
    }
}
