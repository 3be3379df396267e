//! The layouts and the offsets of buffers.

use expect_test::expect;
use sumout_ir::Unary;

use crate::common::{Case, dim, parameter, recurrence, unfused};
use crate::{Show, check};

#[test]
fn buffers_whose_lives_do_not_meet_share_memory() {
    let case = Case::new(|graph| {
        let rows = dim(graph, "rows", 100);
        let mut value = parameter(graph, "x", &[rows]);
        for function in [Unary::Tanh, Unary::Exp, Unary::Sigmoid, Unary::Sqrt] {
            value = graph.unary(function, value);
        }
        vec![value]
    });
    let plan = case.on(unfused()).plan();
    let expected = expect![[r#"
        b0 Tanh[rows:1] of [100] at 0..100
        b1 Exp[rows:1] of [100] at 100..200
        b2 Sigmoid[rows:1] of [100] at 0..100
        b3 Sqrt[rows:1] of [100] at 100..200
        arena 200
    "#]];
    check(plan, Show::Buffers, expected);
}

#[test]
fn rows_are_padded() {
    let plan = recurrence().plan();
    let expected = expect![[r#"
        b0 Exp[time:32 units:1] of [100, 20] at 48..3248
        b1 Carry[units:1] of [20] at 0..32
        b2 Carry[time:32 units:1] of [100, 20] at 3248..6448
        b3 SumMul<units, time> of [] at 32..48
        arena 6448
    "#]];
    check(plan, Show::Buffers, expected);
}

#[test]
fn a_buffer_inside_a_loop_holds_one_piece() {
    let plan = recurrence().in_pieces("time", 30).plan();
    let expected = expect![[r#"
        b0 Exp[time:32 units:1] of [30, 20] at 48..1008
        b1 Carry[units:1] of [20] at 0..32
        b2 Carry[time:32 units:1] of [30, 20] at 1008..1968
        b3 SumMul<units, time> of [] at 1968..1984
        b4 SumMul<units, time> of [] at 32..48
        arena 1984
    "#]];
    check(plan, Show::Buffers, expected);
}
