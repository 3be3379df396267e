//! What runs inside the loop of a recurrence.

use expect_test::expect;
use sumout_ir::{Dims, Time, Unary, gradients};

use crate::common::{Case, dim, parameter, recurrence, sum_all};
use crate::{Show, check};

#[test]
fn only_what_depends_on_the_state_is_in_the_loop() {
    let plan = recurrence().plan();
    let expected = expect![[r#"
        region [units]: Exp! Copy!
        loop time by 1
          region [units]: Copy! Add Tanh!
        region [units]: SumMul<units, time>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn values_with_time_innermost_are_copied_in_and_out() {
    let case = Case::new(|graph| {
        let time = dim(graph, "time", 100);
        let x = parameter(graph, "x", &[time]);
        let zero = graph.constant(0.0);
        let total = graph.carry(Time { dim: time, backwards: false }, zero, &Dims::default());
        let next = graph.add(total, x);
        graph.bind(total, next);
        vec![next]
    });
    let plan = case.plan();
    let expected = expect![[r#"
        phase 1
          region 0 []
            b0 = Copy(0)
          loop 0: time by 1
            region 1 []
              t0 = Copy(x@0)
              b0 = Add(b0, t0)
              b1@0 = Copy(b0)
    "#]];
    check(plan, Show::Operands, expected);
}

/// The squared changes of x from step to step, and their gradient.
fn changes(steps: usize) -> Case {
    Case::new(|graph| {
        let time = dim(graph, "time", steps);
        let x = parameter(graph, "x", &[time]);
        let zero = graph.constant(0.0);
        let before = graph.carry(Time { dim: time, backwards: false }, zero, &Dims::default());
        graph.bind(before, x);
        let change = graph.sub(x, before);
        let squares = graph.unary(Unary::Square, change);
        let loss = sum_all(graph, squares);
        vec![loss, gradients(graph, loss, &[x])[0]]
    })
}

#[test]
fn a_lag_and_its_adjoint_need_no_loop() {
    let expected = expect![[r#"
        region [time]: Iota ToFloat Add Equal ToIndex<time> Gather<time> Select Sub Mul! SumMul<time>! Mul!
        region [time]: Iota ToFloat Add Equal ToIndex<time> Gather<time> Select Add!
    "#]];
    check(changes(2000).plan(), Show::Schedule, expected);
}

#[test]
fn a_lag_stays_a_recurrence_if_f32_cannot_count_its_steps() {
    assert_eq!(changes(1 << 24).plan().loop_count, 0);
    assert_eq!(changes((1 << 24) + 1).plan().loop_count, 2);
}

#[test]
fn a_lag_stays_a_recurrence_if_time_is_taken_in_pieces() {
    let expected = expect![[r#"
        region []: Copy!
        loop time by 10
          region []: Copy!
          loop time by 1
            region []: Copy!
        region []: Copy!
        region []: Copy!
        loop time by 10, backwards
          region []: Copy!
          region [time]: Copy!
          loop time by 1
            region []: Copy! Copy!
          region [time]: Sub SumMul<time>! Mul! Mul!
          region []: Accumulate(Add)!
          loop time by 1, backwards
            region []: Copy! Copy!
          region [time]: Add Copy!
    "#]];
    check(changes(2000).in_pieces("time", 10).plan(), Show::Schedule, expected);
}
