//! Scatters and scans split into many parts, and no result depends on the threads that take them.

use sumout_cpu::Cpu;
use sumout_ir::{Binary, Dims, Precision, Role, Time, Ty, Unary};
use sumout_plan::Reference;
use sumout_testing::Program;

/// Checks `program` against what is `expected` on each root's own scale, and each count of threads
/// against the first.
fn check(program: &Program, expected: &[Vec<f64>], tolerances: [f64; 2]) {
    for (precision, tolerance) in [Precision::F32, Precision::F64].into_iter().zip(tolerances) {
        let run =
            |threads: usize| program.run(Box::new(Cpu::new(precision, threads).poisoning()), &[]);
        let alone = run(1);
        for (root, (actual, expected)) in alone.iter().zip(expected).enumerate() {
            let finite = expected.iter().filter(|number| number.is_finite());
            let scale = finite.fold(1.0, |largest, number| number.abs().max(largest));
            for (at, (a, b)) in actual.iter().zip(expected).enumerate() {
                let is_alike =
                    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale;
                assert!(is_alike, "{precision:?}, element {at} of root {root}: {a} is not {b}");
            }
        }
        let bits =
            |roots: &[Vec<f64>]| Vec::from_iter(roots.concat().into_iter().map(f64::to_bits));
        assert!([2, 5].into_iter().all(|threads| bits(&run(threads)) == bits(&alone)));
    }
}

/// A lookup of vectors by `first` and of numbers by a second index, with its gradients.
fn crossed(rows: usize, groups: [usize; 2], first: impl Fn(usize) -> usize) -> Program {
    let mut program = Program::default();
    let rows = program.dim(rows, rows + 70);
    let width = program.dim(2, 3);
    let dims = groups.map(|count| program.dim(count, count));
    let first = program.input(&[rows], Ty::Index, Role::Data, |row| first(row) as f64);
    let second =
        program.input(&[rows], Ty::Index, Role::Data, |row| (row * 7919 % groups[1]) as f64);
    let tables = [program.parameter(&[dims[0], width]), program.parameter(&[dims[1]])];
    let graph = &mut program.graph;
    let vectors = graph.gather(tables[0], dims[0], first);
    let numbers = graph.gather(tables[1], dims[1], second);
    let total = graph.add(vectors, numbers);
    let fit = graph.unary(Unary::Tanh, total);
    program.differentiate(&[fit]);
    program
}

#[test]
fn scatters_into_large_tables_have_many_chunks() {
    const ROWS: usize = 400_000;
    let ways: [fn(usize) -> usize; 3] = [
        |row| row * 104_729 % 90_000,
        // One group spans many chunks, and most have no rows.
        |row| if row % 4 == 0 { 1000 + row % 3000 * 7 } else { 9000 },
        // Every chunk ends where a group does.
        |row| row / 16,
    ];
    for way in ways {
        let program = crossed(ROWS, [90_000, 10_000], way);
        let plan = program.plan(&Cpu::new(Precision::F32, 64), &[]);
        let region = plan.regions().find(|region| region.run_partials_len > 0).unwrap();
        assert!(region.partials_len >= 10_000 && ROWS.div_ceil(region.chunk) >= 16, "{plan}");
        check(&program, &program.run(Box::new(Reference::default()), &[]), [2e-5, 1e-11]);
    }
}

#[test]
fn rows_that_cannot_be_sorted_are_one_chunk() {
    let with_last = |last: usize| {
        crossed(100_000, [500, 3], move |row| if row == 7 { last } else { row % 499 })
    };
    let run = |program: Program| program.run(Box::new(Cpu::new(Precision::F64, 3)), &[]).concat();
    for (clamped, sorted) in run(with_last(500)).into_iter().zip(run(with_last(499))) {
        assert!((clamped - sorted).abs() <= 1e-11 * sorted.abs().max(1.0));
    }
}

#[test]
fn a_long_recurrence_is_taken_in_blocks() {
    const STEPS: usize = 41_003;
    let coefficients: [fn(usize) -> [f64; 2]; 6] = [
        |step| [1.0, (step as f64).sin() + 0.1],
        |step| [(step as f64).cos(), 1.0],
        |step| [if step % 9001 == 0 { 0.0 } else { 0.999 }, 1.0],
        // It stays at a fixed point from which any rounding would run away.
        |_| [2.0, -0.75],
        |step| [if step == 9000 { f64::INFINITY } else { f64::from(step % 10_000 > 0) }, 1.0],
        |step| [0.5, if step == 20_000 { f64::NAN } else { 1.0 }],
    ];
    for of in coefficients {
        let mut program = Program::default();
        let dim = program.dim(STEPS, STEPS + 30_000);
        let [a, b] =
            [0, 1].map(|at| program.input(&[dim], Ty::Float, Role::Parameter, |step| of(step)[at]));
        for (backwards, product) in [(false, Binary::Mul), (true, Binary::MulOrZero)] {
            let graph = &mut program.graph;
            let start = graph.constant(0.75);
            let state = graph.carry(Time { dim, backwards }, start, &Dims::default());
            let scaled = graph.binary(product, state, a);
            let next = graph.add(scaled, b);
            graph.bind(state, next);
            program.roots.push(state);
        }
        assert_eq!(program.plan(&Cpu::new(Precision::F32, 64), &[]).threads, 8);
        // The evaluator would take minutes over so many steps.
        let states = |steps: &mut dyn Iterator<Item = usize>, product: Binary| {
            let mut states = vec![0.0; STEPS];
            steps.fold(0.75, |x, step| {
                states[step] = x;
                product.apply(x, program.inputs[0].1[step]) + program.inputs[1].1[step]
            });
            states
        };
        let expected = [
            states(&mut (0..STEPS), Binary::Mul),
            states(&mut (0..STEPS).rev(), Binary::MulOrZero),
        ];
        check(&program, &expected, [1e-4, 1e-12]);
    }
}
