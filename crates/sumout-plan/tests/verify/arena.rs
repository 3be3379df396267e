//! Buffers lie inside the arena, and those that are live together lie apart.

use expect_test::expect;
use sumout_plan::Plan;

use crate::common::{recurrence, softmax};
use crate::refuses;

#[test]
fn an_arena_one_element_short() {
    let corrupt = |plan: &mut Plan| plan.arena_len -= 1;
    let expected = expect!["buffer 2: lies outside the arena"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn an_offset_that_overflows() {
    let corrupt = |plan: &mut Plan| plan.buffers[3].offset = usize::MAX;
    let expected = expect!["buffer 3: lies outside the arena"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_buffer_that_starts_on_the_last_element_of_another() {
    let corrupt = |plan: &mut Plan| plan.buffers[2].offset -= 1;
    let expected = expect!["buffers 0 and 2: live together in the same memory"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_buffer_that_ends_on_the_first_element_of_another() {
    let corrupt = |plan: &mut Plan| plan.buffers[3].offset += 1;
    let expected = expect!["buffers 0 and 3: live together in the same memory"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_buffer_inside_another() {
    let corrupt = |plan: &mut Plan| plan.buffers[3].offset = 4000;
    let expected = expect!["buffers 2 and 3: live together in the same memory"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_result_on_an_argument_that_dies_in_its_region() {
    let corrupt = |plan: &mut Plan| plan.buffers[2].offset = plan.buffers[1].offset;
    let expected = expect!["buffers 1 and 2: live together in the same memory"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn buffers_whose_lives_do_not_meet_may_share() {
    let mut plan = softmax(1_000_000).plan();
    // The total is dead before the output is written.
    plan.buffers[0].offset = plan.buffers[2].offset;
    assert_eq!(plan.verify(), Ok(()));
}
