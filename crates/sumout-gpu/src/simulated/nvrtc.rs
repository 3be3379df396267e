//! NVIDIA's compiler takes every kind of kernel.

use std::collections::BTreeSet;
use std::sync::Mutex;

use sumout_ir::Precision;
use sumout_simulator::Order;
use sumout_ssa::Program;
use sumout_testing::conformance::{self, Make};

use super::driver::{H100, Simulation};
use crate::cuda::compile::compile_all;
use crate::translate::{Fingerprint, Kernel};

static COMPILED: Mutex<BTreeSet<Fingerprint>> = Mutex::new(BTreeSet::new());

fn compile(program: &mut Program) {
    let kernel = Kernel::new(program.clone());
    if !COMPILED.lock().unwrap().insert(kernel.fingerprint) {
        return;
    }
    let architecture = if program.is_f64 { 90 } else { 80 };
    let compiled = compile_all(vec![&kernel], architecture).unwrap();
    let (_, own) = &compiled[0];
    assert!(own.image.starts_with(b"\x7fELF"));
    assert_eq!(own.signature.fields.len(), program.arguments.len());
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile_for_ampere_in_f32_and_for_hopper_in_f64() {
    let cases: [fn(Make); 6] = [
        conformance::unary_functions,
        conformance::edges,
        conformance::updates,
        conformance::wide_recurrence,
        conformance::factorisations,
        |make| conformance::random_programs(make, 1..4),
    ];
    for precision in [Precision::F32, Precision::F64] {
        let simulation =
            Simulation { edit: compile, ..Simulation::new(H100, precision, Order::Rising) };
        for case in cases {
            case(&|| simulation.executor());
        }
    }
}
