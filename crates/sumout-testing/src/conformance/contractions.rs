//! Sums of products, in the shapes that have kernels of their own.

use sumout_ir::{Compound, Dims, Role, Ty, Unary};
use sumout_plan::Split;

use super::{Make, check, largest};
use crate::program::Program;

/// Matrix products with more dimensions than three, across blocks, with NaN beneath a mask and
/// infinity beside it, whole and in pieces.
pub fn products(make: Make) {
    for (case, [rows, terms, columns]) in [
        [5, 70, 9],
        [300, 17, 20],
        [17, 260, 18],
        [0, 16, 16],
        [16, 0, 16],
        [1, 20, 270],
        [37, 5, 7],
        [6, 300, 5],
        [300, 16, 15],
        [270, 24, 20],
        [290, 21, 23],
    ]
    .into_iter()
    .enumerate()
    {
        let mut program = Program::default();
        // The last cases have so small a capacity that they stay inside tiles.
        let capacity = |size: usize| if case < 6 { size.max(33) + case % 2 } else { size };
        let rows = program.dim(rows, capacity(rows));
        let terms = program.dim(terms, capacity(terms));
        let columns = program.dim(columns, capacity(columns));
        let steps = program.dim(3, 3 + case % 2);
        let kinds = program.dim(2, 2 + case % 2);
        let width = program.sizes()[terms];
        let height = program.sizes()[rows];
        let is_kept = |row: usize| row % height % 3 != 1;
        let element = |at: usize| {
            if !is_kept(at / width) {
                f64::NAN
            } else if at == 1 && case == 1 {
                f64::INFINITY
            } else {
                (at as f64).sin() / 4.0
            }
        };
        let x = program.input(&[steps, rows, terms], Ty::Float, Role::Parameter, element);
        let kept = program.input(&[rows], Ty::Bool, Role::Data, |row| f64::from(is_kept(row)));
        let weights = program.parameter(&[kinds, columns, terms]);
        let graph = &mut program.graph;
        let products = graph.mul(x, weights);
        let outputs = graph.sum(products, &Dims::one(terms));
        let outputs = graph.compound(Compound::Softplus, outputs);
        let outputs = graph.select_or(kept, outputs, 0.0);
        program.differentiate(&[outputs]);
        let splits =
            [vec![], vec![Split { dim: steps, piece: 2 }], vec![Split { dim: rows, piece: 128 }]];
        check(&format!("product {case}"), &program, make, &splits, [2e-5, 1e-12], |_| 1.0);
    }
}

/// A large matrix that is the product of two thin ones, with their gradients. One row of it is NaN
/// beneath a mask.
pub fn thin_products(make: Make) {
    for [rows, terms, columns] in [[300, 16, 70], [270, 7, 300], [130, 2, 9], [140, 13, 33]] {
        let mut program = Program::default();
        let width: usize = terms;
        let [rows, terms, columns] = [rows, terms, columns].map(|size| program.dim(size, size));
        let element = |at: usize| if at / width == 5 { f64::NAN } else { (at as f64).sin() };
        let left = program.input(&[rows, terms], Ty::Float, Role::Parameter, element);
        let kept = program.input(&[rows], Ty::Bool, Role::Data, |row| f64::from(row != 5));
        let right = program.parameter(&[terms, columns]);
        let graph = &mut program.graph;
        let products = graph.mul(left, right);
        let matrix = graph.sum(products, &Dims::one(terms));
        let squashed = graph.unary(Unary::Tanh, matrix);
        let masked = graph.select_or(kept, squashed, 0.0);
        program.differentiate(&[masked]);
        check("thin products", &program, make, &[vec![]], [2e-5, 1e-12], largest);
    }
}
