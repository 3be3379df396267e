//! What goes wrong on a real device gives an error, and never a stale number. Each test opens a
//! device of its own.

use std::sync::Arc;

use sumout_ir::random::Key;
use sumout_ir::{Dims, Precision};
use sumout_plan::LoadError;
use sumout_ssa::{Access, Builder, Math, Memory};
use sumout_testing::Program;

use super::adapter::Adapter;
use super::driver::Wgpu;
use crate::driver::Driver;

fn adapter() -> Arc<Adapter> {
    Arc::new(Adapter::open().unwrap())
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_lost_device_gives_no_number_and_is_dropped_quietly() {
    let mut program = Program::default();
    let rows = program.dim(10, 10);
    let x = program.parameter(&[rows]);
    program.roots = vec![program.graph.sum(x, &Dims::one(rows))];
    let adapter = adapter();
    let executor = super::executor(adapter.clone()).unwrap();
    let plan = program.plan(&*executor, &[]);
    let (mut machine, loaded) = program.load(executor, &plan);
    machine.run(loaded, 0, Key::default());
    assert!(machine.scalar(loaded, 0).is_finite());

    adapter.device.destroy();
    machine.run(loaded, 0, Key::default());
    assert!(machine.scalar(loaded, 0).is_nan());
    assert!(machine.fault().is_some());
    let Err(LoadError::Unsupported(message)) = machine.push(&plan) else { panic!() };
    assert!(message.contains("resume from a checkpoint"), "{message}");
}

#[test]
#[ignore = "needs a GPU, or lavapipe"]
fn a_kernel_or_an_allocation_that_is_refused_leaves_the_device_whole() {
    let mut driver = Wgpu::new(adapter()).unwrap();
    let kernel = |width| {
        let mut b = Builder::new(Precision::F32, Math::Shader);
        b.program.bindings = vec![Access::Plain];
        b.program.width = width;
        let lane = b.lane();
        b.store(Memory::Binding(0), lane, lane);
        b.finish()
    };
    // This shader is valid, and only its pipeline is not.
    let cause = driver.compile(vec![kernel(1 << 13)]).err().unwrap();
    assert!(cause.contains("orkgroup"), "{cause}");
    assert!(driver.allocate(0, 1 << 60).is_err());

    driver.allocate(0, 8).unwrap();
    let kernels = driver.compile(vec![kernel(2)]).unwrap();
    driver.launch(&kernels[0], &[0], 1, &|_| 0.0).unwrap();
    let mut bytes = Vec::new();
    driver.download(&[crate::emit::Span { allocation: 0, start: 0, len: 2 }], &mut bytes).unwrap();
    assert_eq!(bytes, [0, 0, 0, 0, 1, 0, 0, 0]);
}
