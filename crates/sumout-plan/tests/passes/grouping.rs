//! Rows that are sorted by group.

use expect_test::expect;
use sumout_ir::{Dims, Role, Time, Ty};
use sumout_plan::{LARGE_TABLE, Plan};

use crate::common::{Case, dim, gpu, parameter};
use crate::{Show, check};

/// The residuals of `rows` about the levels of their `groups`, added up by group.
fn residuals(rows: usize, groups: usize) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", rows);
        let groups = dim(graph, "groups", groups);
        let levels = parameter(graph, "levels", &[groups]);
        let (_, group) = graph.add_input("group", &[rows], Ty::Index, Role::Data);
        let (_, y) = graph.add_input("y", &[rows], Ty::Float, Role::Data);
        let level = graph.gather(levels, groups, group);
        let residual = graph.sub(y, level);
        vec![graph.scatter(residual, &[groups], &[group], &Dims::one(rows))]
    })
}

fn sorting(case: Case) -> Plan {
    let (planner, shapes) = case.planner();
    planner.sorting_rows(LARGE_TABLE).plan(&shapes, &case.splits)
}

#[test]
fn rows_that_look_up_a_large_table_are_sorted() {
    let plan = sorting(residuals(1_000_000, 100_000));
    // It has the ends of the runs, but one table of partial results serves all its chunks.
    let unsorted = residuals(1_000_000, 100_000).plan();
    assert!(plan.peak_bytes() < unsorted.peak_bytes());
    assert!(plan.partials_len < 100_100 && unsorted.partials_len >= 200_000);
    check(
        plan,
        Show::Schedule,
        expect![[r#"
        rows sorted by group
        region [rows]: Gather<groups> Sub Scatter<rows>!
    "#]],
    );
}

#[test]
fn other_rows_are_left_as_they_are() {
    let small_table = residuals(1_000_000, 1000);
    let short_runs = residuals(200_000, 100_000);
    let in_pieces = residuals(1_000_000, 100_000).in_pieces("rows", 1000);
    let on_a_gpu = residuals(1_000_000, 100_000).on(gpu());
    for case in [small_table, short_runs, in_pieces, on_a_gpu] {
        assert_eq!(sorting(case).grouping, None);
    }
}

#[test]
fn a_running_sum_along_the_rows_needs_their_order() {
    let mut case = residuals(1_000_000, 100_000);
    let graph = &mut case.graph;
    let residual = graph[case.phases[0][0]].args[0];
    let time = Time { dim: graph[residual].dims[0], backwards: false };
    let zero = graph.constant(0.0);
    let before = graph.carry(time, zero, &Dims::default());
    let total = graph.add(before, residual);
    graph.bind(before, total);
    case.phases[0].push(graph.sum(total, &Dims::one(time.dim)));
    let plan = sorting(case);
    assert!(plan.to_string().contains("Affine"));
    assert_eq!(plan.grouping, None);
}
