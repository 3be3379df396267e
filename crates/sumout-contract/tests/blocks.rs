//! A Markov chain in blocks has the evidence and the gradients of the exact recursion.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout_contract::{Elimination, Factor, Link, Ring};
use sumout_cpu::Cpu;
use sumout_ir::{DimId, Dims, Extent, NodeId, Precision, Role, Time, Ty, Unary};
use sumout_plan::Split;
use sumout_testing::Program;

/// A random Markov chain of one or two links, beside rows and under a variable that outlasts it.
struct Case {
    program: Program,
    factors: Vec<Factor>,
    links: Vec<Link>,
    plates: Dims,
    class: DimId,
}

fn fixed(program: &mut Program, size: usize) -> DimId {
    program.graph.add_dim("fixed", Extent::Fixed(size))
}

fn random_case(seed: u64) -> Case {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut program = Program::default();
    // A block has 17 steps, since the hint says that there are usually 1,024.
    let steps = [0, 1, 16, 17, 18, 34, 60][seed as usize % 7];
    let time = program.dim(steps, steps + 20);
    program.graph.hint(time, 1024);
    let time = Time { dim: time, backwards: rng.random() };
    let [row_count, classes] = [[1, 1], [3, 1], [1, 2]][rng.random_range(0..3)];
    let rows = fixed(&mut program, row_count);
    let class = fixed(&mut program, classes);
    let plates: Dims = [rows, time.dim].into_iter().collect();
    let sizes: &[usize] = [&[2][..], &[5], &[2, 3]][rng.random_range(0..3)];

    let mut factors = Vec::new();
    let mut links = Vec::new();
    let mut add = |program: &mut Program, rng: &mut StdRng, along: &[DimId], own: &[DimId]| {
        let mut node = program.parameter(&[along, own].concat());
        node = program.graph.scale(node, rng.random_range(0.5..4.0));
        if rng.random_bool(0.3) {
            node = program.graph.unary(Unary::Square, node);
        }
        factors.push(Factor { node, plates: plates.clone(), variables: own.into() });
    };
    let mut all_z = vec![class];
    for &size in sizes {
        let [z, state, spare] = [(); 3].map(|()| fixed(&mut program, size));
        let along: &[DimId] = if rng.random_bool(0.3) { &[time.dim] } else { &[] };
        add(&mut program, rng, along, &[class, state, z]);
        let mut next = program.graph.iota(z);
        let mut next_variables = Dims::one(z);
        // Some steps keep the state, as those past a ragged length do.
        if rng.random_bool(0.4) {
            let is_step = |at: usize| f64::from(at % 5 != 2);
            let moves = program.input(&[rows, time.dim], Ty::Bool, Role::Data, is_step);
            let before = program.graph.iota(state);
            next = program.graph.select(moves, next, before);
            next_variables = next_variables.union(&[state]);
        }
        let (start, start_variables) = match rng.random_bool(0.5) {
            true => (program.graph.iota(class), Dims::one(class)),
            false => (program.graph.typed_constant(1.0, Ty::Index), Dims::default()),
        };
        links.push(Link { time, state, spare, start, start_variables, next, next_variables });
        all_z.push(z);
    }
    add(&mut program, rng, &[rows, time.dim], &all_z);
    Case { program, factors, links, plates, class }
}

/// The evidence and its gradients, the count of doubts, and whether blocks were made.
fn evaluate(case: &Case, is_speculative: bool) -> (Vec<f64>, f64, bool) {
    let mut program = case.program.clone();
    let mut elimination = Elimination::new(Ring::Sum);
    elimination.links = case.links.clone();
    elimination.misspeculations = is_speculative.then(Vec::new);
    let plates_of = |dim| if dim == case.class { Dims::default() } else { case.plates.clone() };
    let results = elimination.plated(&mut program.graph, case.factors.clone(), plates_of).unwrap();
    let nodes: Vec<NodeId> = results.iter().map(|factor| factor.node).collect();
    program.differentiate(&nodes);
    let doubts = program.graph.add_all(&elimination.misspeculations.unwrap_or_default());
    program.roots.push(doubts);

    // A gradient lacks the dimensions along which it is constant, so each gets all of its own.
    for (root, &(input, _)) in program.roots[1..].iter_mut().zip(
        program.inputs.iter().filter(|own| case.program.graph.input(own.0).role == Role::Parameter),
    ) {
        let parameter = program.graph.input(input).node;
        *root = program.graph.add(*root, parameter);
    }
    let is_blocks = |&dim: &DimId| matches!(program.graph.extent(dim), Extent::Blocks(..));
    let blocks = program.graph.dim_ids().find(is_blocks);
    // A case of two links is taken a few blocks at a time, as under a budget.
    let pieces = blocks.filter(|_| case.factors.len() % 2 == 1).map(|dim| Split { dim, piece: 2 });
    let mut numbers =
        program.run(Box::new(Cpu::new(Precision::F64, 1)), pieces.as_slice()).concat();
    let doubts = numbers.pop().unwrap();
    (numbers, doubts, blocks.is_some())
}

#[test]
fn random_markov_chains_agree_with_the_exact_recursion() {
    for seed in 0..84 {
        let case = random_case(seed);
        let (expected, _, exact_has_blocks) = evaluate(&case, false);
        let (actual, doubts, has_blocks) = evaluate(&case, true);
        assert!(has_blocks && !exact_has_blocks, "seed {seed}");
        assert_eq!((doubts, actual.len()), (0.0, expected.len()), "seed {seed}");
        for (at, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            let is_close = (actual - expected).abs() <= 1e-10 * expected.abs().max(1.0);
            assert!(is_close, "seed {seed}: number {at} is {actual}, not {expected}");
        }
    }
}
