//! The search for pieces that meet a limit.

use expect_test::expect;

use crate::common::recurrence;
use crate::{Show, check};

#[test]
fn a_plan_that_fits_stays_whole() {
    let (planner, shapes) = recurrence().planner();
    let plan = planner.plan_within(&shapes, 100_000).unwrap();
    let expected = expect![[r#"
        region [units]: Exp! Copy!
        loop time by 1
          region [units]: Copy! Add Tanh!
        region [units]: SumMul<units, time>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_tight_limit_takes_the_longest_segments_that_fit() {
    let (planner, shapes) = recurrence().planner();
    let plan = planner.plan_within(&shapes, 10_000).unwrap();
    let expected = expect![[r#"
        region [units]: Copy!
        region []: Copy!
        loop time by 25
          region [units]: Exp!
          loop time by 1
            region [units]: Copy! Add Tanh!
          region [units]: SumMul<units, time>!
          region []: Accumulate(Add)!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn an_impossible_limit_gives_the_leanest_plan() {
    let (planner, shapes) = recurrence().planner();
    let plan = *planner.plan_within(&shapes, 1).unwrap_err();
    let expected = expect![[r#"
        region [units]: Copy!
        region []: Copy!
        loop time by 1
          region [units]: Exp!
          loop time by 1
            region [units]: Copy! Add Tanh!
          region [units]: SumMul<units, time>!
          region []: Accumulate(Add)!
    "#]];
    check(plan, Show::Schedule, expected);
}
