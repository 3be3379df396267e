//! Loops over the pieces of a dimension.

use expect_test::expect;
use sumout_ir::gradients;

use crate::common::{Case, recurrence, scatter, softmax, states, sum_all};
use crate::{Show, check};

#[test]
fn a_sum_adds_up_across_pieces_and_a_later_sweep_recomputes() {
    let plan = softmax(1000).in_pieces("rows", 300).plan();
    let expected = expect![[r#"
        phase 1
          region 0 []
            b3 = Copy(0)
          loop 0: rows by 300
            region 1 [rows]
              t0 = Copy(x@0)
              t304 = Exp(t0)
              b2 = Sum<rows>(t304)
            region 2 []
              b3 = Accumulate(Add)(b2)
          region 3 []
            b0 = Div(1, b3)
          loop 1: rows by 300
            region 4 [rows]
              t0 = Copy(x@1)
              t304 = Exp(t0)
              t0 = Mul(t304, b0)
              b1@1 = Copy(t0)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_recurrence_runs_again_from_checkpoints() {
    let case = Case::new(|graph| {
        let states = states(graph);
        let loss = sum_all(graph, states);
        let x = graph.input(graph.input_ids().next().unwrap()).node;
        gradients(graph, loss, &[x])
    });
    let plan = case.in_pieces("time", 10).plan();
    let expected = expect![[r#"
        region [units]: Copy!
        loop time by 10
          region [units]: Exp! Copy!
          loop time by 1
            region [units]: Add Tanh!
        region [units]: Copy!
        loop time by 10, backwards
          region [units]: Exp! Copy!
          loop time by 1
            region [units]: Add Tanh! Copy!
          region [units]: Square Sub!
          loop time by 1, backwards
            region [units]: MulOrZero! Sub!
          region [units]: MulOrZero Neg!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn the_first_split_is_the_outer_loop() {
    let plan = recurrence().in_pieces("units", 8).in_pieces("time", 30).plan();
    let expected = expect![[r#"
        region []: Copy!
        loop units by 8
          region [units]: Copy!
          region []: Copy!
          loop time by 30
            region [units]: Copy Exp!
            loop time by 1
              region [units]: Copy! Add Tanh Copy!
            region [units]: SumMul<units, time>!
            region []: Accumulate(Add)!
          region []: Accumulate(Add)!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_phase_that_overwrites_an_input_stays_whole() {
    let plan = scatter(true).in_pieces("rows", 300).plan();
    let expected = expect![[r#"
        region [rows]: Scatter<rows>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_sum_that_is_compared_with_its_maximum_is_not_computed_twice() {
    let mut program = sumout_testing::Program::default();
    let rows = program.dim(90, 90);
    let terms = program.dim(70, 70);
    let x = program.parameter(&[rows, terms]);
    let sums = program.graph.sum(x, &sumout_ir::Dims::one(terms));
    program.roots = vec![program.graph.argmax(sums, rows)];
    let split = sumout_plan::Split { dim: rows, piece: 30 };
    let plan = program.plan_for(crate::common::gpu(), &[split]).to_string();
    // One sweep is for the positions, one finds the maximum, and one compares with it.
    assert_eq!(plan.matches("loop d0").count(), 3, "{plan}");
    assert_eq!(plan.matches("Sum<d1>").count(), 1, "{plan}");
}
