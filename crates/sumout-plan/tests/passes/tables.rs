//! Tables that are turned, so that each vector's cells lie side by side.

use expect_test::expect;
use sumout_ir::{Role, Ty};

use crate::common::{Case, dim, gpu, parameter};
use crate::{Show, check};

fn lookup(rows: usize, width: usize) -> Case {
    Case::new(|graph| {
        let cells = dim(graph, "cells", 100);
        let width = dim(graph, "width", width);
        let rows = dim(graph, "rows", rows);
        let table = parameter(graph, "table", &[cells, width]);
        let (_, picks) = graph.add_input("picks", &[rows], Ty::Index, Role::Data);
        vec![graph.gather(table, cells, picks)]
    })
}

#[test]
fn a_table_that_many_rows_look_up_is_turned() {
    let plan = lookup(1000, 5).plan();
    assert_eq!(plan.tables_len, 500);
    check(
        plan,
        Show::Tiles,
        expect![[r#"
        phase 1
          region 0 [rows], tile 1008, chunk 1008, table of 0 turned at 0
            b0 = Gather<cells>(table, picks)
    "#]],
    );
}

#[test]
fn few_rows_short_vectors_and_a_gpu_read_it_where_it_lies() {
    for case in [lookup(300, 5), lookup(1000, 3), lookup(1000, 5).on(gpu())] {
        assert_eq!(case.plan().tables_len, 0);
    }
}
