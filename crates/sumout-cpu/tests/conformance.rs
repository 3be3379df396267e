//! The conformance suite, on every instruction set that this processor has.

use sumout_cpu::{Cpu, InstructionSet};
use sumout_ir::Precision;
use sumout_testing::conformance::{self, Make};

fn on_every_instruction_set(cases: fn(Make)) {
    for instruction_set in InstructionSet::available() {
        for precision in [Precision::F32, Precision::F64] {
            cases(&|| {
                Box::new(Cpu::new(precision, 2).with_instruction_set(instruction_set).poisoning())
            });
        }
    }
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
fn vector_lookups() {
    on_every_instruction_set(conformance::vector_lookups);
}

#[test]
fn products() {
    for precision in [Precision::F32, Precision::F64] {
        conformance::products(&|| Box::new(Cpu::new(precision, 2).poisoning()));
    }
}

#[test]
fn wide_recurrence() {
    on_every_instruction_set(conformance::wide_recurrence);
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
