//! The CPU sorts rows that look up a large table. Nothing that a user sees may show that.

use approx::assert_relative_eq;
use sumout::prelude::*;

const GROUPS: usize = 40_000;
const ROWS: usize = 170_000;

fn model(m: &Trace) {
    let groups = m.plate("groups", GROUPS);
    let rows = m.plate("rows", ..);
    let slopes = groups.sample("slopes", Normal::new(0.0, 1.0));
    let mean = slopes.at(m.indices("group", rows, groups)) * m.input("x", rows);
    rows.observe("y", Normal::new(m.deterministic("mean", mean), 1.0), m.input("y", rows));
}

fn group_of(row: usize) -> usize {
    row * row / 7 % GROUPS
}

fn x_of(row: usize) -> f64 {
    (row as f64).sin()
}

fn data(rows: usize) -> Data<'static> {
    let column = |element: fn(usize) -> f64| (0..rows).map(element).collect::<Vec<f64>>();
    Data::new()
        .with("group", column(|row| group_of(row) as f64))
        .with("x", column(x_of))
        .with("y", column(|row| x_of(row) * (group_of(row) % 5) as f64))
}

fn svi() -> Svi<fn(&Trace), AutoDelta> {
    Svi::new(model as fn(&Trace), AutoDelta::new()).optimizer(Adam::new(0.1))
}

#[test]
fn steps_queries_and_new_data_agree_with_the_evaluator() {
    let build =
        |device: Device| svi().precision(Precision::F64).device(device).build(&data(ROWS)).unwrap();
    let mut fit = build(Device::Cpu);
    let mut reference = build(Device::Reference);
    assert!(fit.fused_loops().contains("rows sorted by group"));
    for rows in [ROWS, ROWS - 1001] {
        for own in [&mut fit, &mut reference] {
            own.set_data(&data(rows)).unwrap();
        }
        for _ in 0..2 {
            assert_relative_eq!(
                fit.run(2).unwrap(),
                reference.run(2).unwrap(),
                max_relative = 1e-10
            );
            let mut posterior = fit.posterior().with_draws(1);
            let slopes = posterior.mean("slopes").unwrap().into_vec();
            let means = posterior.mean("mean").unwrap().into_vec();
            assert_eq!(means.len(), rows);
            for (row, mean) in means.into_iter().enumerate() {
                assert_relative_eq!(mean, slopes[group_of(row)] * x_of(row), max_relative = 1e-12);
            }
        }
    }
}

#[test]
fn neither_a_query_nor_the_threads_change_a_bit() {
    let mut plain = svi().threads(1).build(&data(ROWS)).unwrap();
    let mut queried = svi().threads(3).build(&data(ROWS)).unwrap();
    queried.run(3).unwrap();
    queried.posterior().with_draws(1).mean("mean").unwrap();
    assert_eq!(queried.run(3).unwrap(), plain.run(6).unwrap());
}
