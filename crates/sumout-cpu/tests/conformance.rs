//! The conformance suite, on every instruction set that this processor has.

use sumout_cpu::{Cpu, InstructionSet};
use sumout_ir::{Dims, Precision, Role, Ty};
use sumout_testing::Program;
use sumout_testing::conformance::{self, Make};

fn on_every_instruction_set(cases: fn(Make)) {
    #[cfg(target_arch = "x86_64")]
    for precision in [Precision::F32, Precision::F64] {
        println!("generated code in {precision:?}");
        cases(&|| Box::new(Cpu::new(precision, 2).poisoning()));
    }
    for instruction_set in InstructionSet::available() {
        for precision in [Precision::F32, Precision::F64] {
            println!("{} in {precision:?}", instruction_set.name());
            cases(&|| {
                Box::new(Cpu::new(precision, 2).with_instruction_set(instruction_set).poisoning())
            });
        }
    }
}

/// The f32 lanes of the kernels that `cpu` really runs, as the rounding of a sum reveals them.
fn lanes_in_use(cpu: Cpu) -> usize {
    let mut program = Program::default();
    let rows = program.dim(128, 128);
    let x = program.input(&[rows], Ty::Float, Role::Parameter, |row| match row {
        0 => 1e10,
        1..64 => 1.0,
        64 => -1e10,
        _ => 0.0,
    });
    program.roots = vec![program.graph.sum(x, &Dims::one(rows))];
    // The kernel keeps four vectors of totals, and loses the ones that share a total with 1e10.
    let in_first_total = 64 - program.run(Box::new(cpu), &[])[0][0] as usize;
    64 / in_first_total / 4
}

/// Without this, the suite would pass just as well on scalar code alone.
#[test]
fn the_suite_runs_the_vector_kernels_of_this_processor() {
    let expected = [
        #[cfg(target_arch = "x86_64")]
        is_x86_feature_detected!("avx512vl").then_some(("AVX-512", 16)),
        #[cfg(target_arch = "x86_64")]
        is_x86_feature_detected!("avx2").then_some(("AVX2", 8)),
        #[cfg(target_arch = "aarch64")]
        Some(("NEON", 4)),
        Some(("scalar", 1)),
    ];
    let expected: Vec<_> = expected.into_iter().flatten().collect();
    let cpu = || Cpu::new(Precision::F32, 1);
    let found: Vec<_> = InstructionSet::available()
        .map(|set| (set.name(), lanes_in_use(cpu().with_instruction_set(set))))
        .collect();
    assert_eq!(found, expected);
    assert_eq!(lanes_in_use(cpu().interpreting()), expected[0].1, "the widest is the default");
}

#[test]
fn unary_functions() {
    on_every_instruction_set(conformance::unary_functions);
}

#[test]
fn edges() {
    on_every_instruction_set(conformance::edges);
}

#[test]
fn lengths() {
    on_every_instruction_set(conformance::lengths);
}

#[test]
fn updates() {
    on_every_instruction_set(conformance::updates);
}

#[test]
fn thin_products() {
    on_every_instruction_set(conformance::thin_products);
}

#[test]
fn affine_recurrences() {
    on_every_instruction_set(conformance::affine_recurrences);
}

#[test]
fn maxima_of_sums() {
    on_every_instruction_set(conformance::maxima_of_sums);
}

#[test]
fn vector_lookups() {
    on_every_instruction_set(conformance::vector_lookups);
}

#[test]
fn products() {
    on_every_instruction_set(conformance::products);
}

#[test]
fn calls() {
    on_every_instruction_set(conformance::calls);
    on_every_instruction_set(conformance::calls_in_a_scan);
}

#[test]
fn factorisations() {
    on_every_instruction_set(conformance::factorisations);
    on_every_instruction_set(conformance::factorisations_in_a_scan);
}

#[test]
fn wide_recurrence() {
    on_every_instruction_set(conformance::wide_recurrence);
}

#[test]
fn shared_recurrences() {
    conformance::shared_recurrences(&|| Box::new(Cpu::new(Precision::F32, 3).poisoning()));
    conformance::shared_recurrences(&|| Box::new(Cpu::new(Precision::F64, 2).interpreting()));
}

#[test]
fn a_few_random_programs() {
    on_every_instruction_set(|make| conformance::random_programs(make, 1..25));
}

#[test]
fn many_random_programs() {
    let seeds = std::env::var("SUMOUT_SEEDS").map_or(200, |count| count.parse().unwrap());
    conformance::random_programs(&|| Box::new(Cpu::new(Precision::F64, 2).poisoning()), 0..seeds);
}
