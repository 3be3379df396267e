//! The memory that each kind of target needs.

use expect_test::expect;

use crate::common::{gpu, softmax, unfused};
use crate::{Show, check};

#[test]
fn the_cpu_has_scratch_and_partial_results() {
    let plan = softmax(1_000_000).plan();
    let expected = expect![[r#"
        arena 1000032, scratch 1024 for 4 threads, partials 256, packed 0
    "#]];
    check(plan, Show::Memory, expected);
}

#[test]
fn a_gpu_says_what_it_needs() {
    let plan = softmax(1_000_000).on(gpu()).plan();
    let expected = expect![[r#"
        arena 1000032, scratch 1000 for 1 threads, partials 0, packed 0
    "#]];
    check(plan, Show::Memory, expected);
}

#[test]
fn an_unfused_target_needs_what_is_live_at_once() {
    let plan = softmax(1_000_000).on(unfused()).plan();
    let expected = expect![[r#"
        arena 2000001, scratch 0 for 1 threads, partials 0, packed 0
    "#]];
    check(plan, Show::Memory, expected);
}
