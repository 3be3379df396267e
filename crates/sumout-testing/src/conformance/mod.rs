//! The cases that every executor must pass.

mod calls;
mod contractions;
mod fusions;
mod matrices;
mod recurrences;

use approx::abs_diff_eq;
use sumout_ir::{Binary, Compound, Dims, Extent, NodeId, Noise, Precision, Role, Ty, Unary};
use sumout_plan::{Executor, Split};

pub use self::calls::{calls, calls_in_a_scan};
pub use self::contractions::{products, thin_products};
pub use self::fusions::{epilogues, streamed_sums};
pub use self::matrices::{factorisations, factorisations_in_a_scan};
pub use self::recurrences::{affine_recurrences, shared_recurrences, wide_recurrence};
use crate::program::Program;
use crate::random_program::{Features, random_program};

/// Makes the executor under test.
pub type Make<'a> = &'a dyn Fn() -> Box<dyn Executor>;

const EDGES: [f64; 21] = [
    f64::NEG_INFINITY,
    -1e30,
    -200.0,
    -30.5,
    -2.0,
    -1.0,
    -0.75,
    -1e-4,
    -1e-20,
    0.0,
    1e-20,
    1e-4,
    0.3,
    1.0,
    1.5,
    2.0,
    9.25,
    80.0,
    1e15,
    f64::INFINITY,
    f64::NAN,
];

/// Holds each result to `tolerance × max(floor, |expected|)`, with one tolerance for f32 and one
/// for f64. What is not finite must be equal.
fn check(
    name: &str,
    program: &Program,
    make: Make,
    splits: &[Vec<Split>],
    tolerances: [f64; 2],
    floor: fn(&[f64]) -> f64,
) {
    let expected: Vec<Vec<f64>> = program.expected();
    let is_f32 = make().target().precision == Precision::F32;
    let tolerance = tolerances[usize::from(!is_f32)];
    for splits in splits {
        for (root, (actual, expected)) in
            program.run(make(), splits).iter().zip(&expected).enumerate()
        {
            assert_eq!(actual.len(), expected.len());
            let floor = floor(expected);
            for (at, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
                let expected = if is_f32 { f64::from(expected as f32) } else { expected };
                let epsilon = tolerance * expected.abs().max(floor);
                let close =
                    expected.is_finite() && abs_diff_eq!(actual, expected, epsilon = epsilon);
                assert!(
                    close || actual == expected || (actual.is_nan() && expected.is_nan()),
                    "{name}, {splits:?}: element {at} of root {root} is {actual}, \
                     not {expected}\n{}\n{}",
                    program.graph.listing(&program.roots),
                    program.plan(&*make(), splits),
                );
            }
        }
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(1.0, |largest, value| value.abs().max(largest))
}

fn column(program: &mut Program, values: &[f64]) -> NodeId {
    let dim = program.dim(values.len(), values.len());
    program.input(&[dim], Ty::Float, Role::Parameter, |at| values[at])
}

/// Each function of one argument, to a few units in the last place, at the edges and between them.
pub fn unary_functions(make: Make) {
    use Unary::{Abs, Exp, FiniteOrZero, Floor, Log, Log1p, Neg, Sigmoid, Sqrt, Square, Tanh};
    let sweep = (-1500..1500).map(|step| f64::from(step).powi(3) * 2.3e-8);
    let points: Vec<f64> = EDGES.into_iter().chain(sweep).collect();
    for function in [Neg, Abs, Square, Sqrt, Exp, Log, Log1p, Tanh, Sigmoid, Floor, FiniteOrZero] {
        let mut program = Program::default();
        let x = column(&mut program, &points);
        program.roots = vec![program.graph.unary(function, x)];
        check(&format!("{function:?}"), &program, make, &[vec![]], [6e-7, 2e-15], |_| 1e-30);
    }
    let mut program = Program::default();
    let fractions: Vec<f64> = points.iter().map(|x| (-x.abs()).exp()).collect();
    let x = column(&mut program, &fractions);
    program.roots = vec![program.graph.unary(Unary::Log1pOfFraction, x)];
    check("Log1pOfFraction", &program, make, &[vec![]], [6e-7, 2e-15], |_| 1e-30);

    let points: Vec<f64> = (-4000..4000).map(|step| 1.02f64.powi(step)).collect();
    use Compound::{
        DigammaRest, Erfcx, ErfcxSlope, LogFactorialRest, LogGamma, LogGammaRest, Softplus,
    };
    for function in
        [Softplus, Erfcx, ErfcxSlope, LogGamma, LogGammaRest, LogFactorialRest, DigammaRest]
    {
        let mut program = Program::default();
        let mut x = column(&mut program, &points);
        if function == LogFactorialRest {
            x = program.graph.unary(Floor, x);
        }
        program.roots = vec![program.graph.compound(function, x)];
        // The evaluator's own rests cancel, until its series takes over.
        check(&format!("{function:?}"), &program, make, &[vec![]], [3e-6, 2e-13], |_| 1.0);
    }
}

/// Each function of two arguments and each reduction, on every pair of edges.
pub fn edges(make: Make) {
    use Binary::{Add, And, Equal, Less, LessOrEqual, Max, Mul, MulOrZero, Or, Sub};
    let mut program = Program::default();
    let a = column(&mut program, &EDGES);
    let b = column(&mut program, &EDGES);
    let side = program.graph[a].dims[0];
    let both = program.graph[a].dims.union(&program.graph[b].dims);
    let pair = program.dim(2, 2);
    let n = EDGES.len();
    let pairs = program.input(&[both[0], both[1], pair], Ty::Float, Role::Parameter, |at| {
        EDGES[[at / 2 / n, at / 2 % n][at % 2]]
    });
    let one_hot = program.input(&[pair], Ty::Float, Role::Parameter, |at| at as f64);
    let identity =
        program.input(&both, Ty::Float, Role::Parameter, |at| f64::from(at / n == at % n));
    let other_side = program.graph[b].dims.clone();
    let Program { graph, roots, .. } = &mut program;
    roots.extend(
        [Add, Sub, Mul, MulOrZero, Max, Less, LessOrEqual, Equal]
            .map(|function| graph.binary(function, a, b)),
    );
    let less = graph.binary(Less, a, b);
    let equal = graph.binary(Equal, b, b);
    roots.extend([
        graph.binary(And, less, equal),
        graph.binary(Or, less, equal),
        graph.unary(Unary::Not, less),
    ]);
    roots.extend([
        graph.reciprocal(a),
        graph.select(less, a, b),
        graph.to_index(b, side),
        graph.to_float(less),
    ]);
    roots.extend([
        graph.max(pairs, &Dims::one(pair)),
        graph.sum(pairs, &Dims::one(pair)),
        graph.max(a, &both),
    ]);
    let logs = graph.unary(Unary::Log, a);
    roots.push(graph.sum(logs, &Dims::one(side)));
    let masked = [
        (pairs, one_hot, Dims::one(pair)),
        (b, identity, other_side),
        (a, identity, Dims::one(side)),
    ];
    for (values, weights, over) in masked {
        let terms = graph.mul_or_zero(values, weights);
        roots.push(graph.sum(terms, &over));
    }
    check("edges", &program, make, &[vec![]], [2e-7, 1e-15], |_| 1e-30);
}

/// Reductions, lookups and draws at lengths on both sides of a vector, a tile and a chunk.
pub fn lengths(make: Make) {
    for length in [0, 1, 7, 8, 15, 16, 17, 63, 64, 65, 1025, 20_001] {
        let mut program = Program::default();
        let rows = program.dim(length, length + length % 3 * 40);
        let kinds = program.dim(3, 3);
        let x = program.parameter(&[rows, kinds]);
        let table = program.parameter(&[kinds]);
        let kind = program.input(&[rows], Ty::Index, Role::Data, |row| (row * row % 3) as f64);
        let graph = &mut program.graph;
        let looked_up = graph.gather(table, kinds, kind);
        let noise = graph.random(Noise::Uniform, 1, Dims::one(rows));
        let scores = graph.mul(x, looked_up);
        let scores = graph.add(scores, noise);
        let evidence = graph.log_sum_exp(scores, &Dims::one(kinds));
        let extras =
            [graph.max(x, &Dims::one(rows)), graph.argmax(x, kinds), graph.argmax(x, rows), noise];
        program.differentiate(&[evidence]);
        // Every hundredth of these is far from 1.
        let size = |row: usize| {
            if row % 100 == 99 { [1e-30, 1e30][row / 100 % 2] } else { 0.5 + (row % 7) as f64 }
        };
        let sizes = program.input(&[rows], Ty::Float, Role::Parameter, size);
        let logs = program.graph.unary(Unary::Log, sizes);
        program.roots.extend(extras.into_iter().chain([program.graph.sum(logs, &Dims::one(rows))]));
        check(&format!("length {length}"), &program, make, &[vec![]], [2e-5, 1e-12], |_| 1.0);
    }
}

/// Stores, and sums into rows of an input, over enough rows for several threads. A second run sees
/// what the first wrote.
pub fn updates(make: Make) {
    for (rows, batch) in [(5, 0), (5, 3), (40, 30_000), (3000, 17)] {
        let mut program = Program::default();
        let rows = program.dim(rows, rows + 1);
        let batch = program.dim(batch, batch + 1);
        let pair = program.dim(2, 3);
        let table = program.parameter(&[rows, pair]);
        let changes = program.parameter(&[batch, pair]);
        let running = program.parameter(&[batch, pair]);
        let count = program.sizes()[rows];
        let picks = program.input(&[batch], Ty::Index, Role::Data, |at| (at * at % count) as f64);
        let table_input = program.inputs[0].0;
        let running_input = program.inputs[2].0;
        let graph = &mut program.graph;
        let sum = graph.add(running, changes);
        let shift = graph.constant(-1.0);
        let sealed = graph.seal(sum);
        let shifted = graph.shift(sealed, batch, batch, shift);
        let scattered = graph.scatter(shifted, &[rows], &[picks], &Dims::one(batch));
        debug_assert_eq!(graph[scattered].dims, graph[table].dims);
        program.roots =
            vec![graph.add_into(table_input, scattered), graph.store(running_input, sealed)];

        check("updates", &program, make, &[vec![]], [1e-5, 1e-12], largest);
    }
}

/// Lookups of short vectors in a table, and sums of such vectors into one.
pub fn vector_lookups(make: Make) {
    for (count, width, batch) in [(7, 4, 0), (7, 5, 40), (300, 9, 20_000)]
        .into_iter()
        .chain((4..14).map(|width| (30, width, 125 + width)))
    {
        let mut program = Program::default();
        let table_rows = program.dim(count, count + 1);
        let batch = program.dim(batch, batch + 1);
        let pair = program.dim(2, 3);
        let width = program.graph.add_dim("width", Extent::Fixed(width));
        let table = program.parameter(&[table_rows, width]);
        let factors = program.parameter(&[batch, pair, width]);
        let picks =
            program.input(&[batch, pair], Ty::Index, Role::Data, |at| (at * at % count) as f64);
        let graph = &mut program.graph;
        let picked = graph.gather(table, table_rows, picks);
        let terms = graph.mul(picked, factors);
        let sums = graph.scatter(terms, &[table_rows], &[picks], &[batch, pair][..].into());
        program.roots = vec![sums, picked];
        let splits =
            [vec![], vec![Split { dim: batch, piece: 5000 }], vec![Split { dim: width, piece: 4 }]];

        check("vector lookups", &program, make, &splits, [1e-5, 1e-12], largest);
    }
}

/// The gradient and the position of the largest of some long sums. In pieces, a later sweep must
/// find the very number that an earlier one took for the largest.
pub fn maxima_of_sums(make: Make) {
    for [rows, terms] in [[90, 70], [40, 300], [700, 33]] {
        let mut program = Program::default();
        let piece = rows / 3;
        let rows = program.dim(rows, rows);
        let terms = program.dim(terms, terms);
        let x = program.parameter(&[rows, terms]);
        let weights = program.parameter(&[terms]);
        let products = program.graph.mul(x, weights);
        let sums = program.graph.sum(products, &Dims::one(terms));
        let top = program.graph.max(sums, &Dims::one(rows));
        program.differentiate(&[top]);
        program.roots.push(program.graph.argmax(sums, rows));
        let splits = [vec![], vec![Split { dim: rows, piece }]];
        check("maxima of sums", &program, make, &splits, [2e-5, 1e-12], largest);
    }
}

/// Random programs with their gradients, whole and in pieces.
pub fn random_programs(make: Make, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let long = if seed % 8 == 0 { 300 } else { 1 };
        let (program, splits) =
            random_program(seed, Features { long, carries: long == 1 || seed % 32 == 0 });

        // Long sums under tanh amplify the rounding of f32.
        check(&format!("seed {seed}"), &program, make, &splits, [2e-3, 1e-10], largest);
    }
}
