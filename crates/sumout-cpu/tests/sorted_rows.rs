//! Rows that are sorted by group give the evaluator's results, and no caller can tell that they are.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout_cpu::{Cpu, InstructionSet};
use sumout_ir::random::Key;
use sumout_ir::{Dims, Extent, NodeId, Noise, Precision, Role, Ty, Unary};
use sumout_plan::Reference;
use sumout_testing::Program;

/// A regression on groups of random lengths, some empty and one long, with vectors for each group.
/// With it comes each row's prediction.
fn grouped(seed: u64) -> (Program, NodeId) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut program = Program::default();
    let count = rng.random_range(1..60);
    let len = [0, 3, 200, 1500, 40_000][seed as usize % 5] + rng.random_range(0..20);
    let rows = program.dim(len, len.max(1100) + rng.random_range(0..30));
    let groups = program.dim(count, count + rng.random_range(0..3));
    let width = program.graph.add_dim("width", Extent::Fixed(rng.random_range(1..7)));
    let group = program.input(&[rows], Ty::Index, Role::Data, |_| {
        let own = if rng.random_bool(0.3) { count / 2 } else { rng.random_range(0..count) };
        (own - own % 7 % 2) as f64
    });
    let x = program.input(&[rows, width], Ty::Float, Role::Data, |_| rng.random_range(-1.0..1.0));
    let is_seen = program.input(&[rows], Ty::Bool, Role::Data, |row| f64::from(row % 5 > 0));
    let slopes = program.parameter(&[groups, width]);
    let levels = program.parameter(&[groups]);
    let graph = &mut program.graph;
    let slopes = graph.gather(slopes, groups, group);
    let level = graph.gather(levels, groups, group);
    let terms = graph.mul(slopes, x);
    let prediction = graph.sum(terms, &Dims::one(width));
    let prediction = graph.add(prediction, level);
    let fit = graph.unary(Unary::Tanh, prediction);
    let fit = graph.select_or(is_seen, fit, 0.0);
    // The gradient of `level` alone scatters one number for all rows.
    program.differentiate(&[fit, level]);
    (program, prediction)
}

fn assert_close(actual: &[Vec<f64>], expected: &[Vec<f64>], tolerance: f64) {
    for (actual, expected) in actual.iter().zip(expected) {
        let scale = expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
        for (a, b) in actual.iter().zip(expected) {
            assert!((a - b).abs() <= tolerance * scale, "{a} is not {b}");
        }
    }
}

#[test]
fn sorted_rows_give_the_evaluators_results() {
    for seed in 0..25 {
        let (program, _) = grouped(seed);
        let expected = program.run(Box::new(Reference::default()), &[]);
        for (precision, tolerance) in [(Precision::F32, 2e-5), (Precision::F64, 1e-12)] {
            let cpu = || Cpu::new(precision, 2).poisoning();
            assert!(program.plan(&cpu(), &[]).grouping.is_some(), "seed {seed}");
            let interpreters =
                InstructionSet::available().map(|set| cpu().with_instruction_set(set));
            for cpu in interpreters.chain([cpu()]) {
                assert_close(&program.run(Box::new(cpu), &[]), &expected, tolerance);
            }
        }
    }
}

#[test]
fn inputs_and_other_plans_see_the_rows_as_they_were_written() {
    for seed in 0..10 {
        let (mut program, prediction) = grouped(seed);
        let by_row = |program: &Program| {
            let mut by_row = program.clone();
            by_row.roots = vec![prediction];
            by_row
        };
        let cpu = Cpu::new(Precision::F64, 2);
        let plans = [program.plan(&cpu, &[]), by_row(&program).plan(&cpu, &[])];
        assert!(plans[1].grouping.is_none());
        let (mut machine, sorting) = program.load(Box::new(cpu), &plans[0]);
        let other = machine.push(&plans[1]).unwrap();

        for changed in 0..3 {
            machine.run(sorting, 0, Key::default());
            let expected = program.run(Box::new(Reference::default()), &[]);
            assert_close(&[vec![machine.scalar(sorting, 0)]], &expected, 1e-12);
            for (input, elements) in &program.inputs {
                assert_eq!(&machine.input(&program.graph, *input), elements);
            }

            machine.run(other, 0, Key::default());
            let expected = by_row(&program).run(Box::new(Reference::default()), &[]);
            assert_close(
                &[machine.output(other, 0, &program.graph[prediction].dims)],
                &expected,
                1e-12,
            );

            // One input changes while the rows are sorted.
            machine.run(sorting, 0, Key::default());
            let (input, elements) = &mut program.inputs[changed];
            elements.reverse();
            machine.write(&program.graph, *input, &|at| elements[at]);
        }
    }
}

#[test]
fn rows_whose_positions_matter_are_not_sorted() {
    let (program, prediction) = grouped(3);
    let rows = program.graph[prediction].dims[0];
    for way in 0..3 {
        let mut program = program.clone();
        let graph = &mut program.graph;
        let factor = match way {
            0 => graph.random(Noise::Normal, 0, Dims::one(rows)),
            1 => {
                let position = graph.iota(rows);
                graph.to_float(position)
            }
            _ => {
                let offset = graph.constant(1.0);
                graph.shift(prediction, rows, rows, offset)
            }
        };
        let term = graph.mul(prediction, factor);
        program.differentiate(&[term]);
        assert!(program.plan(&Cpu::new(Precision::F32, 1), &[]).grouping.is_none(), "way {way}");
    }
}
