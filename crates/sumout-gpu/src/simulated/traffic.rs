//! What passes between the host and the device.

use sumout_ir::{Op, Precision, Role, Ty};
use sumout_plan::{Machine, Shuffle};
use sumout_simulator::Order;
use sumout_testing::Program;

use super::driver::{H100, Simulation};

fn loaded(program: &Program) -> (Machine, usize) {
    let executor =
        Simulation { is_real: true, ..Simulation::new(H100, Precision::F32, Order::Falling) }
            .executor();
    let plan = program.plan(&*executor, &[]);
    program.load(executor, &plan)
}

#[test]
fn the_device_draws_the_rows_that_the_host_would() {
    for (len, size) in [(1, 1), (2, 1), (5, 3), (17, 16), (70, 70), (257, 100), (1 << 31, 70)] {
        let mut program = Program::default();
        let batch = program.dim(size, size + 3);
        let nodes = [(); 2].map(|()| program.input(&[batch], Ty::Index, Role::Data, |_| 0.0));
        let [indices, firsts] = nodes.map(|node| match program.graph[node].op {
            Op::Input(input) => input,
            _ => unreachable!(),
        });
        let (mut machine, _) = loaded(&program);
        let sent = machine.activity().bytes_to_device;
        for start in [0, len / 2, len - 1].map(|start| if size == len { 0 } else { start }) {
            let shuffle =
                Shuffle { indices, firsts, len, size, epoch: 3, start, seed: 9, stream: 4 };
            assert!(machine.shuffle(&program.graph, &shuffle));
            let rows: Vec<f64> = (0..size).map(|place| shuffle.row(place) as f64).collect();
            let first = |row| rows.iter().position(|own| own == row).unwrap() as f64;
            assert_eq!(machine.input(&program.graph, indices), rows);
            assert_eq!(
                machine.input(&program.graph, firsts),
                Vec::from_iter(rows.iter().map(first))
            );
        }
        assert_eq!(machine.activity().bytes_to_device, sent);
    }
}

#[test]
fn only_the_cells_in_use_travel_and_long_reads_come_in_parts() {
    let mut program = Program::default();
    let rows = program.dim(100_000, 1_000_000);
    let columns = program.dim(3, 5);
    let x = program.input(&[rows, columns], Ty::Float, Role::Data, |at| at as f64);
    program.roots = vec![x];
    let (machine, plan) = loaded(&program);
    assert_eq!(machine.activity().bytes_to_device, 4 * 300_000);
    let found = machine.output(plan, 0, &[rows, columns]);
    assert!(found.into_iter().eq((0..300_000).map(f64::from)));
    assert_eq!((machine.activity().bytes_from_device, machine.activity().waits), (4 * 300_000, 3));
}

#[test]
fn fetched_outputs_share_one_wait_and_are_never_stale() {
    let mut program = Program::default();
    let rows = program.dim(7, 9);
    let x = program.input(&[rows], Ty::Float, Role::Parameter, |at| at as f64);
    program.roots = vec![program.graph.neg(x), x, program.graph.add(x, x)];
    let Op::Input(input) = program.graph[x].op else { unreachable!() };
    let (mut machine, plan) = loaded(&program);
    let last = |machine: &Machine| [0, 1, 2].map(|at| machine.output(plan, at, &[rows])[6]);
    machine.run(plan, 0, Default::default());
    machine.fetch(plan, 0..3);
    assert_eq!((last(&machine), machine.activity().waits), ([-6.0, 6.0, 12.0], 1));
    machine.write(&program.graph, input, &|_| 1.0);
    machine.run(plan, 0, Default::default());
    assert_eq!(last(&machine), [-1.0, 1.0, 2.0]);
}
