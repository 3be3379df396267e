//! A device that fails gives an error and no stale number; and the simulator notices a bad kernel.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sumout_ir::random::Key;
use sumout_ir::{Dims, Precision};
use sumout_plan::{LoadError, Machine};
use sumout_simulator::Order;
use sumout_ssa::{Access, Expr, Program as Kernel, Statement, UnOp};
use sumout_testing::{Program, conformance};

use super::driver::{Failure, H100, Simulation};

fn total() -> Program {
    let mut program = Program::default();
    let rows = program.dim(10, 10);
    let x = program.parameter(&[rows]);
    program.roots = vec![program.graph.sum(x, &Dims::one(rows))];
    program
}

fn failing(failure: Failure) -> Simulation {
    Simulation { failure: Some(failure), ..Simulation::new(H100, Precision::F32, Order::Rising) }
}

/// The error of loading a plan, after which the device holds no more than before.
fn refusal(failure: Failure) -> LoadError {
    let program = total();
    let executor = failing(failure).executor();
    let plan = program.plan(&*executor, &[]);
    let mut machine =
        Machine::new(executor, &program.graph, plan.shapes.clone(), program.sizes()).unwrap();
    let before = machine.activity().pool_in_use_bytes;
    let error = machine.push(&plan).unwrap_err();
    assert_eq!(machine.activity().pool_in_use_bytes, before);
    error
}

#[test]
fn a_failed_allocation_or_compilation_refuses_the_plan() {
    assert!(matches!(refusal(Failure::Allocation), LoadError::OutOfMemory { bytes: 1.. }));
    let LoadError::Unsupported(message) = refusal(Failure::Compilation) else { panic!() };
    assert!(message.contains("does not compile: the compiler broke; update"), "{message}");
}

#[test]
fn after_a_failed_launch_the_last_result_cannot_be_read() {
    let program = total();
    let executor = failing(Failure::Launch(1)).executor();
    let plan = program.plan(&*executor, &[]);
    let (mut machine, loaded) = program.load(executor, &plan);
    machine.run(loaded, 0, Key::default());
    assert!(machine.output(loaded, 0, &[])[0].is_finite());
    assert_eq!(machine.fault(), None);
    machine.run(loaded, 0, Key::default());
    assert!(machine.output(loaded, 0, &[])[0].is_nan());
    assert_eq!(machine.fault(), Some("the card is gone"));
}

fn remove_barriers(statements: &mut Vec<Statement>, is_shared: bool) {
    statements.retain(|statement| *statement != Statement::Barrier { is_shared });
    for statement in statements {
        if let Statement::For { body, .. } | Statement::If(_, body) = statement {
            remove_barriers(body, is_shared);
        }
    }
}

/// What the simulator says of random programs with `edit` made to its kernels, in either order.
fn complaints(edit: fn(&mut Kernel)) -> String {
    let complaint = |order| {
        let simulation = Simulation { edit, ..Simulation::new(H100, Precision::F32, order) };
        let run = || conformance::random_programs(&|| simulation.executor(), 1..9);
        *catch_unwind(AssertUnwindSafe(run)).err().unwrap().downcast::<String>().unwrap()
    };
    Order::ALL.map(complaint).concat()
}

#[test]
fn the_simulator_names_each_kind_of_planted_error() {
    type Edit = fn(&mut Kernel);
    let edits: [(Edit, &str); 6] = [
        (|kernel| remove_barriers(&mut kernel.body, true), "race"),
        (|kernel| remove_barriers(&mut kernel.body, false), "race"),
        (|kernel| kernel.shared_len /= 2, "out of bounds"),
        (|kernel| kernel.bindings.fill(Access::ReadOnly), "read-only"),
        (|kernel| kernel.body.truncate(kernel.body.len() / 2), "unwritten"),
        (widen_shuffles, "leaves its subgroup"),
    ];
    for (edit, words) in edits {
        let found = complaints(edit);
        assert!(found.contains(words), "{words}: {found}");
    }
}

fn widen_shuffles(kernel: &mut Kernel) {
    for (expr, _) in &mut kernel.values {
        if let Expr::UnOp(UnOp::FromNeighbour(distance), _) = expr {
            *distance *= 2;
        }
    }
}
