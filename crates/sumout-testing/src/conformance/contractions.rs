//! Sums of products, in the shapes that have kernels of their own.

use sumout_ir::{Binary, Compound, DimId, Dims, Extent, NodeId, Precision, Role, Ty, Unary};
use sumout_plan::{Split, Target};

use super::{Make, check, largest};
use crate::program::Program;

/// Matrix products with more dimensions than three, across blocks, with NaN beneath a mask and
/// infinity beside it, whole and in pieces; and convolutions.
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
    convolutions(make);
}

/// Products with patches, and their gradients. The cases differ in which dimension is innermost,
/// and in whether the windows start `first` positions in, or stick out and are clamped.
fn convolutions(make: Make) {
    for (case, ([rows, inputs, outputs, height, width], stride, first)) in [
        ([17, 11, 16, 4, 10], 2, 1.0),
        ([17, 2, 3, 4, 5], 1, -1.0),
        ([1, 11, 16, 4, 37], 1, 0.0),
        ([2, 6, 40, 6, 18], 2, 1.0),
        ([2, 2, 3, 4, 21], 1, -2.0),
        ([4, 17, 16, 5, 8], 1, 0.0),
    ]
    .into_iter()
    .enumerate()
    {
        let mut program = Program::default();
        let rows: DimId = program.dim(rows, rows + case % 2);
        let mut fixed = |size: usize| program.graph.add_dim("fixed", Extent::Fixed(size));
        let [inputs, outputs] = [inputs, outputs].map(&mut fixed);
        let fine: [DimId; 2] = [height, width].map(&mut fixed);
        let taps: [DimId; 2] = [2, 3].map(&mut fixed);
        let windows = |size: usize| {
            (size as f64 - 3.0 - first) as usize / stride + 2 * usize::from(first < 0.0) + 1
        };
        let coarse: [DimId; 2] = [height, width].map(windows).map(&mut fixed);
        let x: NodeId = program.parameter(&[rows, inputs, fine[0], fine[1]]);
        let weights: NodeId = program.parameter(&[outputs, inputs, taps[0], taps[1]]);
        let graph = &mut program.graph;
        let indices: [NodeId; 2] = [0, 1].map(|axis| {
            let [window, tap] = [coarse[axis], taps[axis]].map(|dim| {
                let positions: NodeId = graph.iota(dim);
                graph.to_float(positions)
            });
            let start: NodeId = graph.scale(window, stride as f64);
            let moved: NodeId = graph.with_number(Binary::Add, start, first);
            let position: NodeId = graph.add(moved, tap);
            graph.to_index(position, fine[axis])
        });
        let squashed: NodeId = graph.unary(Unary::Tanh, x);
        let patches: NodeId = graph.gather_many(squashed, &fine, &indices);
        let terms: NodeId = graph.mul(patches, weights);
        let sums: NodeId = graph.sum(terms, &[inputs, taps[0], taps[1]][..].into());
        let outputs: NodeId = graph.unary(Unary::Tanh, sums);
        program.differentiate(&[outputs]);
        let on_cpu: String = program.plan_for(Target::cpu(Precision::F32, 1), &[]).to_string();
        assert_eq!(on_cpu.contains("Gather"), first < 0.0, "the CPU reads the others in place");
        let splits: [Vec<Split>; 2] = [vec![], vec![Split { dim: rows, piece: 16 }]];
        check(&format!("convolution {case}"), &program, make, &splits, [2e-5, 1e-12], largest);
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
