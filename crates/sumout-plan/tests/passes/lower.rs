//! Carries, stores and phases as tasks.

use expect_test::expect;
use sumout_ir::{Role, Ty, Unary};

use crate::common::{Case, recurrence, softmax, unfused};
use crate::{Show, check};

#[test]
fn a_carry_becomes_a_state_that_is_read_and_then_overwritten() {
    let plan = recurrence().on(unfused()).plan();
    let expected = expect![[r#"
        phase 1
          region 0 []
            b0 = Exp(x)
          region 1 []
            b1 = Copy(0)
          loop 0: time by 1
            region 2 []
              b2@0 = Copy(b1)
            region 3 []
              b3 = Add(b2@0, b0@0)
            region 4 []
              b4 = Tanh(b3)
            region 5 []
              b1 = Copy(b4)
          region 6 []
            b5 = SumMul<units, time>(b2, b2)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_store_waits_for_the_other_readers_of_its_input() {
    let case = Case::new(|graph| {
        let (input, w) = graph.add_input("w", &[], Ty::Float, Role::Parameter);
        let halved = graph.scale(w, 0.5);
        let store = graph.store(input, halved);
        vec![store, graph.unary(Unary::Exp, w)]
    });
    let plan = case.on(unfused()).plan();
    let expected = expect![[r#"
        phase 1
          region 0 []
            b0 = Mul(w, 0.5)
          region 1 []
            b1 = Exp(w)
          region 2 []
            w = Copy(b0)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_later_phase_reads_a_sealed_root_and_recomputes_nothing() {
    let mut case = softmax(5000);
    let sealed = case.graph.seal(case.phases[0][0]);
    let logs = case.graph.unary(Unary::Log, sealed);
    case.phases = vec![vec![sealed], vec![logs]];
    let plan = case.plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows]
            t0 = Exp(x)
            b0 = Sum<rows>(t0)
          region 1 []
            b1 = Div(1, b0)
          region 2 [rows]
            t0 = Exp(x)
            b2 = Mul(t0, b1)
        phase 2
          region 3 [rows]
            b3 = Log(b2)
    "#]];
    check(plan, Show::Operands, expected);
}
