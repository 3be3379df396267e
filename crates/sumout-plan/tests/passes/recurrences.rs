//! What runs inside the loop of a recurrence.

use expect_test::expect;
use sumout_ir::{Binary, Dims, Time, Unary, gradients};
use sumout_plan::{Hardware, Target, TargetKind};

use crate::common::{Case, dim, gpu, parameter, recurrence, sum_all};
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
        let next = graph.binary(Binary::Max, total, x);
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
              b0 = Max(b0, t0)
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

/// The last of h' = tanh(h + x) or of h' = h w + x, and its gradient.
fn of_one_number(is_linear: bool) -> Case {
    Case::new(|graph| {
        let time = dim(graph, "time", 5000);
        let x = parameter(graph, "x", &[time]);
        let w = parameter(graph, "w", &[]);
        let state = graph.carry(Time { dim: time, backwards: false }, w, &Dims::default());
        let bent = if is_linear { graph.mul(state, w) } else { graph.unary(Unary::Tanh, state) };
        let next = graph.add(bent, x);
        graph.bind(state, next);
        let total = sum_all(graph, next);
        gradients(graph, total, &[w])
    })
}

#[test]
fn a_linear_recurrence_of_one_number_is_one_instruction_on_one_tile() {
    check(
        of_one_number(true).plan(),
        Show::Tiles,
        expect![[r#"
        phase 1
          region 0 [time], tile 5008, chunk 5008
            b0 = Affine(w, w, x)
          region 1 [time], tile 5008, chunk 5008
            b1 = AffineBack(0, w, w)
          region 2 [time], tile 1008, chunk 5040
            t0 = Iota()
            t1008 = ToFloat(t0)
            t0 = Equal(t1008, 0)
            t1008 = Add(b1, 1)
            t2016 = MulOrZero(t1008, w)
            b2 = SumMulOrZero<time>(b0, t1008)
            t1008 = Select(t0, t2016, 0)
            b3 = Sum<time>(t1008)
          region 3 [], tile 16, chunk 16
            b4 = Add(b3, b2)
    "#]],
    );
}

#[test]
fn so_is_the_adjoint_of_any_other() {
    check(
        of_one_number(false).plan(),
        Show::Schedule,
        expect![[r#"
        region []: Copy!
        loop time by 1
          region []: Copy Tanh Copy! Add!
        region [time]: Square Sub Neg!
        region [time]: AffineBack!
        region [time]: Iota ToFloat Equal Square Sub Add MulOrZero Select Sum<time>!
        region []: Neg!
    "#]],
    );
}

#[test]
fn they_stay_loops_in_pieces_and_where_a_launch_is_too_short() {
    let is_solved = |case: Case| case.plan().to_string().contains("Affine");
    let hasty = Hardware { longest_launch: 5000, ..*gpu().hardware().unwrap() };
    assert!(is_solved(of_one_number(true).on(gpu())));
    assert!(!is_solved(of_one_number(true).on(Target { kind: TargetKind::Gpu(hasty), ..gpu() })));
    assert!(!is_solved(of_one_number(true).in_pieces("time", 64)));
}
