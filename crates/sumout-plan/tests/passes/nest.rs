//! The numbers of regions and loops.

use expect_test::expect;

use crate::common::recurrence;
use crate::{Show, check};

#[test]
fn regions_and_loops_are_numbered_through_the_whole_schedule() {
    let plan = recurrence().in_pieces("time", 30).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [units]
            b1 = Copy(0)
          region 1 []
            b4 = Copy(0)
          loop 0: time by 30
            region 2 [units]
              b0 = Exp(x@0)
            loop 1: time by 1
              region 3 [units]
                b2@1 = Copy(b1)
                t0 = Add(b2@1, b0@1)
                b1 = Tanh(t0)
            region 4 [units]
              b3 = SumMul<units, time>(b2, b2)
            region 5 []
              b4 = Accumulate(Add)(b3)
    "#]];
    check(plan, Show::Operands, expected);
}
