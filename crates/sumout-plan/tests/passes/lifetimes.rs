//! When each buffer is needed.

use expect_test::expect;
use sumout_ir::{Unary, gradients};

use crate::common::{Case, dim, parameter, recurrent_layer, softmax, sum_all};
use crate::{Show, check};

#[test]
fn a_buffer_is_released_by_its_last_reader_and_an_output_never() {
    let plan = softmax(100).plan();
    let expected = expect![[r#"
        region [rows]: Exp! Sum<rows>!
        region []: Div!
        region [rows]: Mul!
        b0 Exp: 0 to 2, released by 2
        b1 Sum<rows>: 0 to 1, released by 1
        b2 Div: 1 to 2, released by 2
        b3 Mul: 2 to 3
    "#]];
    check(plan, Show::Lives, expected);
}

#[test]
fn what_crosses_a_loop_is_released_after_it() {
    let plan = recurrent_layer().plan();
    let expected = expect![[r#"
        region [units]: Copy!
        loop time by 1, shared by 8 batch
          region [units]: Copy!
          region []: MatrixMul<units>!
          region [outputs]: Tanh!
          region [units]: Copy!
        region [units]: Sum<batch, units, time>!
        b0 Carry: 0 to 5, released by 5
        b1 Carry: 1 to 5, released by 5
        b2 SumMul<units>: 1 to 4, released by 3
        b3 Tanh: 1 to 4, released by 4
        b4 Sum<batch, units, time>: 5 to 6
    "#]];
    check(plan, Show::Lives, expected);
}

#[test]
fn what_the_adjoint_reads_of_the_forward_pass_is_saved() {
    let case = Case::new(|graph| {
        let rows = dim(graph, "rows", 100);
        let x = parameter(graph, "x", &[rows]);
        let weights = graph.unary(Unary::Exp, x);
        let total = sum_all(graph, weights);
        let loss = graph.unary(Unary::Log, total);
        gradients(graph, loss, &[x])
    });
    let plan = case.plan();
    let expected = expect![[r#"
        region [rows]: Exp! Sum<rows>!
        region []: Div!
        region [rows]: MulOrZero!
        b0 Exp: 0 to 2, released by 2, saved
        b1 Sum<rows>: 0 to 1, released by 1, saved
        b2 Div: 1 to 2, released by 2
        b3 MulOrZero: 2 to 3
    "#]];
    check(plan, Show::Lives, expected);
}
