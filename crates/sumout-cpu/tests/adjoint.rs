//! The adjoint of random programs, recurrences included, against finite differences.

use approx::abs_diff_eq;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout_cpu::Cpu;
use sumout_ir::{Precision, Role};
use sumout_testing::{Features, random_program};

#[test]
fn gradients_match_central_differences() {
    const STEP: f64 = 1e-6;
    for seed in 0..200 {
        let (program, _) = random_program(seed, Features { long: 1, carries: true });
        let graph = &program.graph;
        let mut rng = StdRng::seed_from_u64(seed);
        let cpu = Cpu::new(Precision::F64, 1);
        let plan = program.plan(&cpu, &[]);
        let (mut machine, loaded) = program.load(Box::new(cpu), &plan);
        machine.run(loaded, 0, Default::default());

        let parameters: Vec<_> = program
            .inputs
            .iter()
            .filter(|(input, _)| graph.input(*input).role == Role::Parameter)
            .collect();
        let directions: Vec<Vec<f64>> = parameters
            .iter()
            .map(|(_, values)| values.iter().map(|_| rng.random_range(-1.0..1.0)).collect())
            .collect();
        let gradients = parameters.iter().enumerate().flat_map(|(at, (input, _))| {
            machine.output(loaded, 1 + at, &graph.input(*input).order)
        });
        let slope: f64 = gradients
            .zip(directions.concat())
            .map(|(gradient, direction)| gradient * direction)
            .sum();
        let mut loss_at = |step: f64| {
            for ((input, values), direction) in parameters.iter().zip(&directions) {
                machine.write(graph, *input, &|at| values[at] + step * direction[at]);
            }
            machine.run(loaded, 0, Default::default());
            machine.scalar(loaded, 0)
        };
        let above = loss_at(STEP);
        let below = loss_at(-STEP);
        let difference = (above - below) / (2.0 * STEP);
        assert!(
            abs_diff_eq!(slope, difference, epsilon = 1e-5 * slope.abs().max(1.0)),
            "seed {seed}: {slope} against {difference}"
        );
    }
}
