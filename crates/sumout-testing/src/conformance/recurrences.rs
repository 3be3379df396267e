//! Recurrences that are too wide, too long or too awkward for the random programs.

use sumout_ir::{Binary, Dims, Extent, Role, Time, Ty, Unary};
use sumout_plan::Split;

use super::{Make, check, largest};
use crate::program::Program;

/// A gated recurrence over rows of unequal lengths. It is wide enough for weights that stay packed,
/// rows of zeros that are skipped, lookups that are read in place, and regions in slabs.
pub fn wide_recurrence(make: Make) {
    gated_recurrence(make, 7, 30);
}

/// The same on enough rows for threads to share them, with the batch outermost and innermost.
pub fn shared_recurrences(make: Make) {
    gated_recurrence(make, 27, 30);
    gated_recurrence(make, 45, 70);
}

fn gated_recurrence(make: Make, size: usize, capacity: usize) {
    let mut program = Program::default();
    let rows = program.dim(size, capacity);
    let steps = program.dim(4, 10);
    let gates = program.graph.add_dim("fixed", Extent::Fixed(3));
    let state = program.graph.add_dim("fixed", Extent::Fixed(37));
    let before = program.graph.add_dim("fixed", Extent::Fixed(37));
    let weights = program.parameter(&[gates, state, before]);
    let x = program.parameter(&[rows, steps, gates, state]);
    let bias = program.parameter(&[gates, state]);
    let is_kept =
        program.input(&[rows, steps], Ty::Bool, Role::Data, |at| f64::from(at % 4 < at / 4 % 5));
    let graph = &mut program.graph;
    let zero = graph.constant(0.0);
    let h = graph.carry(Time { dim: steps, backwards: false }, zero, &[rows, state][..].into());
    let renamed = graph.rename(h, state, before);
    let terms = graph.mul(renamed, weights);
    let product = graph.sum(terms, &Dims::one(before));
    let product = graph.scale(product, 0.1);
    let all = graph.add_all(&[product, x, bias]);
    let mut activation = |gate: f64| {
        let position = graph.typed_constant(gate, Ty::Index);
        let own = graph.gather(all, gates, position);
        graph.unary(Unary::Tanh, own)
    };
    let first = activation(0.0);
    let second = activation(1.0);
    let third = activation(2.0);
    let kept = graph.mul(first, h);
    let new = graph.mul(second, third);
    let next = graph.add(kept, new);
    let next = graph.select_or(is_kept, next, 0.0);
    graph.bind(h, next);
    program.differentiate(&[next]);
    let splits =
        [vec![], vec![Split { dim: steps, piece: 3 }], vec![Split { dim: rows, piece: 5 }]];

    check("wide recurrence", &program, make, &splits, [2e-5, 1e-12], largest);
}

/// x ← a x + b on one number, in both directions and with both products. Some lengths have one odd
/// coefficient: a 0 after an infinity, a NaN, or factors whose product alone leaves f32.
pub fn affine_recurrences(make: Make) {
    let oddities: [&[f64]; 5] = [
        &[],
        &[f64::INFINITY, 0.5, 0.0],
        &[f64::NAN],
        &[0.0, 1e20, 1e20, 1e20],
        &[1e30, 1.0, 1.0, 1.0, 1e-25, 1e-25, 1e20, 1.0],
    ];
    for (case, length) in
        [0, 1, 3, 4, 5, 9, 12, 16, 17, 30, 43, 70, 31, 32, 33, 1000, 700, 1301, 1027, 1100]
            .into_iter()
            .enumerate()
    {
        let mut program = Program::default();
        let dim = program.dim(length, length + case % 3);
        let odd: &[f64] = oddities[case % 5];
        for backwards in [false, true] {
            let oddity = |at: usize| {
                let step: usize = if backwards { length - 1 - at } else { at };
                odd.get(step.checked_sub(case / 2)?).copied()
            };
            let slope = |at: usize| oddity(at).unwrap_or((at as f64).cos());
            let offset = |at: usize| oddity(at).map_or((at as f64 + 1.0).sin(), |_| 0.0);
            let a = program.input(&[dim], Ty::Float, Role::Parameter, slope);
            let b = program.input(&[dim], Ty::Float, Role::Parameter, offset);
            let Program { graph, roots, .. } = &mut program;
            let [start, rate] = [0.75, 0.9].map(|number| graph.constant(number));
            for (product, a) in [(Binary::Mul, a), (Binary::MulOrZero, a), (Binary::Mul, rate)] {
                let state = graph.carry(Time { dim, backwards }, start, &Dims::default());
                let scaled = graph.binary(product, state, a);
                let next = graph.add(scaled, b);
                graph.bind(state, next);
                roots.push(state);
            }
        }
        let splits = [vec![], vec![Split { dim, piece: 8 }]];
        check(&format!("length {length}"), &program, make, &splits, [2e-6, 1e-14], |_| 1.0);
    }
    affine_rows(make);
}

/// The same in a few rows with starts of their own, and its gradient. One row meets an infinity.
fn affine_rows(make: Make) {
    for (size, backwards) in [(3, false), (2, true), (0, false)] {
        let mut program = Program::default();
        let rows = program.dim(size, 4);
        let dim = program.dim(300, 305);
        let start = program.parameter(&[rows]);
        let slope = program.parameter(&[dim]);
        let element = |at: usize| if at == 850 { f64::INFINITY } else { (at as f64).sin() };
        let offset = program.input(&[rows, dim], Ty::Float, Role::Data, element);
        let graph = &mut program.graph;
        let state = graph.carry(Time { dim, backwards }, start, &Dims::one(rows));
        let scaled = graph.mul(state, slope);
        let next = graph.add(scaled, offset);
        graph.bind(state, next);
        let bounded = graph.unary(Unary::Tanh, state);
        program.differentiate(&[bounded]);
        program.roots.push(state);
        let splits = [vec![], vec![Split { dim: rows, piece: 2 }]];
        check(&format!("{size} affine rows"), &program, make, &splits, [2e-5, 1e-12], |_| 1.0);
    }
}
