//! Which tasks share a region.

use expect_test::expect;
use sumout_ir::{Binary, Unary};

use crate::common::{Case, dim, parameter, softmax, sum_all, unfused};
use crate::{Show, check};

#[test]
fn a_reader_of_a_whole_sum_starts_a_new_region() {
    let plan = softmax(100).plan();
    let expected = expect![[r#"
        region [rows]: Exp! Sum<rows>!
        region []: Div!
        region [rows]: Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn short_dimensions_go_first_so_that_the_long_region_is_one() {
    let case = Case::new(|graph| {
        let rows = dim(graph, "rows", 1000);
        let groups = dim(graph, "groups", 3);
        let x = parameter(graph, "x", &[rows]);
        let w = parameter(graph, "w", &[groups]);
        let early = graph.unary(Unary::Tanh, x);
        let weights = graph.unary(Unary::Exp, w);
        let total = sum_all(graph, weights);
        vec![graph.binary(Binary::Div, early, total)]
    });
    let plan = case.plan();
    let expected = expect![[r#"
        region [groups]: Exp Sum<groups>!
        region []: Div!
        region [rows]: Tanh Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn an_unfused_target_gets_one_operation_in_each_region() {
    let plan = softmax(100).on(unfused()).plan();
    let expected = expect![[r#"
        region []: Exp!
        region []: Sum<rows>!
        region []: Div!
        region []: Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}
