use std::panic::{AssertUnwindSafe, catch_unwind};

use sumout_ir::{Extent, Graph, Noise};
use sumout_plan::{Planner, Shapes, Split};

use super::*;
use crate::denormals::are_flushed;
use crate::kernels::{Call, Kernel};

const MANY_ROWS: usize = 1 << 20;
/// The phase after that of the data alone.
const STEP: usize = 1;

/// With `Cpu::new`, this test binary would compile every vector kernel a second time.
fn cpu(threads: usize) -> Cpu {
    Cpu::on(InstructionSet::scalar(), Precision::F32, threads)
}

/// A plan for the sum of `rows` random numbers, in `pieces`.
fn plan(rows: usize, pieces: usize, threads: usize) -> Plan {
    let mut graph = Graph::default();
    let dim = graph.add_dim("rows", Extent::Fixed(rows));
    let noise = graph.random(Noise::Normal, 0, Dims::one(dim));
    let total = graph.sum(noise, &Dims::one(dim));
    let target = cpu(threads).target();
    let shapes = Shapes::new(&graph, Sizes::fixed(&graph), &target);
    let split = (pieces > 1).then_some(Split { dim, piece: rows / pieces });
    Planner::new(graph, vec![vec![total]], target).plan(&shapes, split.as_slice())
}

fn result(cpu: &mut Cpu, loaded: PlanId) -> f64 {
    let sizes = cpu.plans[loaded].capacity.clone();
    cpu.run(loaded, STEP, &sizes, Key::default());
    cpu.total(loaded, 0, &[], &sizes)
}

#[test]
fn plans_share_one_pool_as_large_as_the_largest_needs() {
    let mut cpu = cpu(8);
    assert_eq!(cpu.pool.threads(), 1);
    cpu.push(&plan(10, 1, 8)).unwrap();
    assert_eq!(cpu.pool.threads(), 1, "a small plan starts no thread");
    for (needed, pool) in [(2, 2), (4, 4), (3, 4), (4, 4)] {
        cpu.push(&plan(MANY_ROWS, 1, needed)).unwrap();
        assert_eq!(cpu.pool.threads(), pool);
    }
    // Each plan has scratch for its own threads only.
    let expected = result(&mut cpu, 1);
    assert_ne!(expected, 0.0);
    for loaded in [2, 1, 4, 3, 1] {
        assert_eq!(result(&mut cpu, loaded), expected);
    }
    for pool in [4, 4, 2, 1, 1] {
        cpu.pop();
        assert_eq!(cpu.pool.threads(), pool);
    }
}

#[test]
fn a_plan_that_cannot_be_loaded_starts_no_thread() {
    let mut cpu = cpu(4);
    let mut plan = plan(MANY_ROWS, 1, 4);
    plan.packed_len = usize::MAX / 4;
    assert!(cpu.push(&plan).is_err());
    assert_eq!(cpu.pool.threads(), 1);
}

/// Swaps `kernel` with the one that draws the random numbers.
fn swap_drawing_kernel(steps: &mut [Step], kernel: &mut Kernel) {
    for step in steps {
        match step {
            Step::Loop(_, body) => swap_drawing_kernel(body, kernel),
            Step::Block(_) | Step::SharedScan(_) => unreachable!("the plan has only regions"),
            Step::Region(region) => {
                for instruction in &mut region.instructions {
                    if instruction.form.counting.is_some() {
                        std::mem::swap(&mut instruction.kernel, kernel);
                    }
                }
            }
        }
    }
}

#[test]
fn a_kernel_that_panics_leaves_the_executor_and_the_floating_point_mode_as_they_were() {
    for threads in [1, 3] {
        let mut cpu = cpu(threads).interpreting();
        cpu.push(&plan(MANY_ROWS, 2, threads)).unwrap();
        assert_eq!(cpu.pool.threads(), threads);
        let expected = result(&mut cpu, 0);

        let mut kernel: Kernel = |call: &Call| {
            assert_eq!(are_flushed(), cfg!(target_arch = "x86_64"));
            assert!(call.counter.first < MANY_ROWS as u64 / 2, "in the second piece");
        };
        swap_drawing_kernel(&mut cpu.plans[0].phases[STEP], &mut kernel);
        let payload = catch_unwind(AssertUnwindSafe(|| result(&mut cpu, 0))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"in the second piece"));
        assert!(!are_flushed());

        swap_drawing_kernel(&mut cpu.plans[0].phases[STEP], &mut kernel);
        assert_eq!(result(&mut cpu, 0), expected);
    }
}
