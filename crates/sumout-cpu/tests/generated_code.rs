//! Generated code against the interpreter, and the pages that hold it.

#![cfg(target_arch = "x86_64")]

use sumout_cpu::Cpu;
use sumout_ir::random::Key;
use sumout_ir::{Binary, Compound, Dims, Extent, NodeId, Noise, Precision, Role, Time, Ty, Unary};
use sumout_plan::Machine;
use sumout_testing::{Features, Program, random_program};

const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::F64];

/// Lengths that give a block, and stages with a rest of each kind.
const LENGTHS: [usize; 5] = [1, 21, 700, 1024, 5003];

fn load(program: &Program, cpu: Cpu) -> Machine {
    let plan = program.plan(&cpu, &[]);
    program.load(Box::new(cpu), &plan).0
}

/// Numbers of every size and sign, with zeros, infinities and NaN among them.
fn awkward(program: &mut Program, dims: &[sumout_ir::DimId], salt: usize) -> NodeId {
    program.input(dims, Ty::Float, Role::Parameter, |at| match (at * 7 + salt) % (23 + salt) {
        1 => 0.0,
        2 => f64::INFINITY,
        3 => f64::NEG_INFINITY,
        4 => f64::NAN,
        _ => ((at + salt) as f64).sin() * 10f64.powi((at % 9) as i32 - 5),
    })
}

fn assert_same_bits(name: &str, program: &Program) {
    for precision in PRECISIONS {
        let has_code = load(program, Cpu::new(precision, 1)).code_bytes() > 0;
        assert_eq!(has_code, is_x86_feature_detected!("avx2"), "{name} is compiled");
        let compiled = program.run(Box::new(Cpu::new(precision, 2)), &[]);
        let interpreted = program.run(Box::new(Cpu::new(precision, 2).interpreting()), &[]);
        for (root, (compiled, interpreted)) in compiled.iter().zip(&interpreted).enumerate() {
            for (at, (a, b)) in compiled.iter().zip(interpreted).enumerate() {
                let is_same = a == b || (a.is_nan() && b.is_nan());
                assert!(is_same, "{name} in {precision:?}: root {root}[{at}] is {a}, not {b}");
            }
        }
    }
}

#[test]
fn elements_have_the_bits_that_the_interpreter_gives_them() {
    use Binary::{Add, Div, Equal, Less, LessOrEqual, Max, Mul, MulOrZero, Sub};
    use Unary::{Abs, Exp, FiniteOrZero, Floor, Log, Log1p, Neg, Sigmoid, Sqrt, Square, Tanh};
    for length in LENGTHS {
        let mut program = Program::default();
        let rows = program.dim(length, length + 3);
        let a = awkward(&mut program, &[rows], 0);
        let b = awkward(&mut program, &[rows], 6);
        let Program { graph, roots, .. } = &mut program;
        let unary = [Neg, Abs, Square, Sqrt, Exp, Log, Log1p, Tanh, Sigmoid, Floor, FiniteOrZero];
        roots.extend(unary.map(|function| graph.unary(function, a)));
        roots.push(graph.compound(Compound::Softplus, a));
        let binary = [Add, Sub, Mul, MulOrZero, Div, Max, Less, LessOrEqual, Equal];
        roots.extend(binary.map(|function| graph.binary(function, a, b)));
        let noises = [Noise::Normal, Noise::Uniform];
        roots.extend(noises.map(|noise| graph.random(noise, 3, Dims::one(rows))));
        roots.push(graph.to_index(a, rows));
        assert_same_bits(&format!("length {length}"), &program);
    }
}

#[test]
fn sums_down_the_rows_have_them_too() {
    for length in &LENGTHS[1..] {
        let mut program = Program::default();
        let rows = program.dim(*length, *length);
        let [two, three] = [2, 3].map(|size| program.graph.add_dim("short", Extent::Fixed(size)));
        let a = awkward(&mut program, &[two, three, rows], 50);
        let b = awkward(&mut program, &[two, three, rows], 80);
        let Program { graph, roots, .. } = &mut program;
        for over in [Dims::one(three), [two, three][..].into()] {
            let products = [graph.mul(a, b), graph.mul_or_zero(a, b)];
            roots.extend(products.map(|product| graph.sum(product, &over)));
            roots.extend([graph.sum(a, &over), graph.max(a, &over)]);
        }
        assert_same_bits(&format!("length {length}"), &program);
    }
}

/// More states than registers, each of which passes to the next, as the lags of a series do.
#[test]
fn a_scan_passes_on_its_states_all_at_once() {
    for lags in [1, 2, 3, 8, 12] {
        let mut program = Program::default();
        let time = Time { dim: program.dim(40, 50), backwards: lags % 2 == 0 };
        let x = program.parameter(&[time.dim]);
        let starts: Vec<NodeId> = (0..lags).map(|_| program.parameter(&[])).collect();
        let Program { graph, roots, .. } = &mut program;
        roots.extend(starts.iter().map(|&start| graph.carry(time, start, &Dims::default())));
        let mixed = graph.sub(roots[lags - 1], x);
        let next = graph.unary(Unary::Tanh, mixed);
        for (&carry, &next) in roots.iter().zip([next].iter().chain(&*roots)) {
            graph.bind(carry, next);
        }
        assert_same_bits(&format!("{lags} lags"), &program);
    }
}

#[test]
fn a_step_of_thousands_of_operations_is_compiled_in_pieces() {
    let mut program = Program::default();
    let time = Time { dim: program.dim(40, 50), backwards: false };
    let x = program.parameter(&[time.dim]);
    let start = program.parameter(&[]);
    let Program { graph, roots, .. } = &mut program;
    let state = graph.carry(time, start, &Dims::default());
    // Each reads the one before it and a much older one, so values of all ages cross each cut.
    let mut values = vec![state, graph.sub(state, x)];
    for at in 2..3000 {
        let product = graph.mul(values[at - 1], values[at * 7919 % 3001 % at]);
        let sum = graph.add(product, values[at.saturating_sub(700)]);
        values.push(graph.scale(sum, 0.3));
    }
    let next = graph.add(values[2999], x);
    let next = graph.unary(Unary::Tanh, next);
    graph.bind(state, next);
    roots.push(next);
    assert_same_bits("it", &program);
    let code_bytes = load(&program, Cpu::new(Precision::F32, 1)).code_bytes();
    assert_eq!(code_bytes > 30_000, is_x86_feature_detected!("avx2"), "{code_bytes}");
}

#[test]
fn each_repeats_its_own_bits_on_any_number_of_threads() {
    for seed in 0..12 {
        let (program, _) = random_program(seed, Features { long: 3000, carries: seed % 4 == 0 });
        for make in [Cpu::new, |precision, threads| Cpu::new(precision, threads).interpreting()] {
            let bits = |threads: usize| -> Vec<u64> {
                let roots = program.run(Box::new(make(Precision::F32, threads)), &[]);
                roots.concat().into_iter().map(f64::to_bits).collect()
            };
            assert_eq!(bits(1), bits(3), "seed {seed}");
        }
    }
}

#[test]
fn code_goes_with_its_plan() {
    let (program, _) = random_program(2, Features { long: 100, carries: true });
    let mut machine = load(&program, Cpu::new(Precision::F32, 1));
    let held = machine.code_bytes();
    assert_eq!(held > 0, is_x86_feature_detected!("avx2"));
    machine.run(0, 0, Key::new(0, 0));
    machine.push(&program.plan_for(machine.target(), &[])).unwrap();
    assert!(machine.code_bytes() >= held + held / 2);
    machine.pop();
    assert_eq!(machine.code_bytes(), held);
    machine.pop();
    assert_eq!(machine.code_bytes(), 0);
    assert_eq!(load(&program, Cpu::new(Precision::F32, 1).interpreting()).code_bytes(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn no_page_is_writable_and_executable() {
    let (program, _) = random_program(2, Features { long: 100, carries: true });
    let machine = load(&program, Cpu::new(Precision::F32, 1));
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mappings: Vec<Vec<&str>> =
        maps.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(mappings.iter().all(|fields| !fields[1].contains("wx")), "{maps}");
    // A mapping without a file has no sixth field.
    let has_generated_page = mappings.iter().any(|fields| fields[1] == "r-xp" && fields.len() == 5);
    assert_eq!(has_generated_page, machine.code_bytes() > 0, "{maps}");
}
