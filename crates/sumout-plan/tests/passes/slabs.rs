//! Regions with many rows.

use expect_test::expect;

use crate::common::{gpu, row_sums};
use crate::{Show, check};

#[test]
fn many_rows_are_taken_in_slabs_after_what_they_share() {
    let plan = row_sums(1024).plan();
    let expected = expect![[r#"
        region [columns]: Exp!
        region [columns] by 128 rows: Mul Tanh Sum<columns>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn few_rows_are_taken_whole() {
    let plan = row_sums(256).plan();
    let expected = expect![[r#"
        region [columns]: Exp Mul Tanh Sum<columns>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_gpu_gets_no_slabs() {
    let plan = row_sums(1024).on(gpu()).plan();
    let expected = expect![[r#"
        region [columns]: Exp Mul Tanh Sum<columns>!
    "#]];
    check(plan, Show::Schedule, expected);
}
