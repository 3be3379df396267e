//! What is saved between regions, and what is computed again.

use expect_test::expect;
use sumout_ir::Unary;

use crate::common::{normalise, softmax};
use crate::{Show, check};

#[test]
fn a_large_cheap_value_is_computed_again() {
    let plan = softmax(5000).plan();
    let expected = expect![[r#"
        region [rows]: Exp Sum<rows>!
        region []: Div!
        region [rows]: Exp Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_large_costly_value_is_saved() {
    let case = normalise(5000, |graph, x| {
        let squashed = graph.unary(Unary::Tanh, x);
        graph.unary(Unary::Log1p, squashed)
    });
    let plan = case.plan();
    let expected = expect![[r#"
        region [rows]: Tanh Log1p! Sum<rows>!
        region []: Div!
        region [rows]: Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_small_value_is_saved() {
    let plan = softmax(4000).plan();
    let expected = expect![[r#"
        region [rows]: Exp! Sum<rows>!
        region []: Div!
        region [rows]: Mul!
    "#]];
    check(plan, Show::Schedule, expected);
}
