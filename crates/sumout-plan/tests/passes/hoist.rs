//! What the data phase takes out of the step.

use expect_test::expect;

use crate::common::scaled_by_data;
use crate::{Show, check};

#[test]
fn small_values_of_the_data_go_to_phase_0() {
    let plan = scaled_by_data(100).plan();
    let expected = expect![[r#"
        phase 0
          region 0 [rows]
            b0 = Log(x)
            b1 = Sum<rows>(x)
          region 1 []
            b2 = Div(1, b1)
        phase 1
          region 2 [rows]
            t0 = Add(b0, w)
            b3 = Mul(t0, b2)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_value_of_the_size_of_large_data_stays_in_the_step() {
    let plan = scaled_by_data(2000).plan();
    let expected = expect![[r#"
        phase 0
          region 0 [rows]
            b0 = Sum<rows>(x)
          region 1 []
            b1 = Div(1, b0)
        phase 1
          region 2 [rows]
            t0 = Log(x)
            t1008 = Add(t0, w)
            b2 = Mul(t1008, b1)
    "#]];
    check(plan, Show::Operands, expected);
}
