//! Devices whose limits a plan must be fitted to.

use sumout_ir::{Dims, Precision, Unary};
use sumout_plan::{Hardware, LoadError, Machine, Split, Target, TargetKind, Work};
use sumout_simulator::Order;
use sumout_testing::{Program, series_of_contractions};

use super::driver::{H100, Simulation};
use crate::hardware::SHADERS;
use crate::schedule::launch::Launch;
use crate::schedule::{Context, Schedule};

fn simulation(hardware: Hardware) -> Simulation {
    Simulation::new(hardware, Precision::F32, Order::Rising)
}

fn target(hardware: Hardware) -> Target {
    Target { precision: Precision::F32, kind: TargetKind::Gpu(hardware) }
}

#[test]
fn a_plan_may_be_larger_than_one_allocation_but_no_value() {
    let program = series_of_contractions(4, 200, 16);
    let paged = Hardware { longest_binding: 5000, ..SHADERS };
    assert!(Schedule::new(&program.plan_for(target(paged), &[])).pages.lens.len() > 2);
    let [found, expected] =
        [paged, SHADERS].map(|own| program.run(simulation(own).executor(), &[]));
    assert_eq!(found, expected);

    let executor = simulation(Hardware { longest_binding: 3000, ..SHADERS }).executor();
    let shapes = program.plan(&*executor, &[]).shapes;
    let Err(LoadError::Unsupported(message)) =
        Machine::new(executor, &program.graph, shapes, program.sizes())
    else {
        panic!("it is refused")
    };
    assert!(message.contains("binds at most 12.0 kB"), "{message}");
}

/// Σ tanh(a[i] - b[j]), which takes little memory and much time.
fn pairs(rows: usize, columns: usize) -> Program {
    let mut program = Program::default();
    let dims = [program.dim(rows, rows), program.dim(columns, columns)];
    let [a, b] = dims.map(|dim| program.parameter(&[dim]));
    let differences = program.graph.sub(a, b);
    let terms = program.graph.unary(Unary::Tanh, differences);
    program.roots = vec![program.graph.sum(terms, &Dims::from(&dims[..]))];
    program
}

#[test]
fn beside_a_screen_no_launch_is_long() {
    let plan = pairs(1 << 20, 1 << 20).plan_for(target(SHADERS), &[]);
    let schedule = Schedule::new(&plan);
    let cuts = schedule.phases.iter().flatten().map(|launch| match launch {
        Launch::Kernel(kernel) => Context::new(&plan).cut(kernel),
        _ => panic!("the plan has no loop"),
    });
    let cuts: Vec<_> = cuts.collect();
    assert!(cuts.iter().all(|cut| cut.time <= SHADERS.longest_launch), "{cuts:?}");
    assert!(cuts.iter().any(|cut| cut.launches() > 100), "{cuts:?}");
}

#[test]
fn a_kernel_that_is_cut_computes_the_same() {
    let program = pairs(3000, 40);
    let hasty = Hardware { lanes: 128, groups: 64, longest_launch: 4000, ..H100 };
    let executor = simulation(hasty).executor();
    let plan = program.plan(&*executor, &[]);
    let (mut machine, loaded) = program.load(executor, &plan);
    machine.run(loaded, 0, Default::default());
    let activity = machine.activity();
    assert!(activity.launches > activity.kernels + 1, "{activity:?}");
    let expected = program.run(simulation(H100).executor(), &[])[0][0];
    assert!((machine.scalar(loaded, 0) / expected - 1.0).abs() < 1e-4);
}

#[test]
fn where_kernels_round_differently_a_value_that_must_equal_its_maximum_is_computed_once() {
    let mut program = Program::default();
    let rows = program.dim(100_000, 100_000);
    let [a, b] = [(); 2].map(|()| program.parameter(&[rows]));
    let square = program.graph.mul(a, a);
    let value = program.graph.add(square, b);
    let top = program.graph.max(value, &Dims::one(rows));
    program.differentiate(&[top]);
    for splits in [vec![], vec![Split { dim: rows, piece: 30_000 }]] {
        let copies = |hardware| {
            let plan = program.plan_for(target(hardware), &splits);
            let all = plan.regions().flat_map(|region| &region.instructions);
            all.filter(|own| own.node == value && own.work == Work::Compute).count()
        };
        assert!(copies(H100) > 1);
        assert_eq!(copies(SHADERS), 1, "{}", program.plan_for(target(SHADERS), &splits));
    }
}
