//! What runs inside the loop of a recurrence.

use expect_test::expect;
use sumout_ir::{Dims, Time};

use crate::common::{Case, dim, parameter, recurrence};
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
