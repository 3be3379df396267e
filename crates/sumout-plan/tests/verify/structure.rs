//! A plan has a form that executors run, and its names refer to something.

use expect_test::expect;
use sumout_plan::{Place, Plan};

use crate::common::{recurrence, recurrent_layer, softmax};
use crate::edit::{first_loop, instruction, region};
use crate::refuses;

#[test]
fn no_threads() {
    let corrupt = |plan: &mut Plan| plan.threads = 0;
    let expected = expect!["the plan: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_root_without_an_output() {
    let corrupt = |plan: &mut Plan| plan.outputs.clear();
    let expected = expect!["the plan: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn an_output_in_a_tile() {
    let corrupt = |plan: &mut Plan| plan.outputs[0].place = Place::Tile(0);
    let expected = expect!["output 0: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_loop_that_is_not_counted() {
    let corrupt = |plan: &mut Plan| plan.loop_count = 0;
    let expected = expect!["loop 0: malformed"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn an_empty_piece() {
    let corrupt = |plan: &mut Plan| first_loop(plan).piece = 0;
    let expected = expect!["loop 0: malformed"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn an_empty_chunk() {
    let corrupt = |plan: &mut Plan| region(plan, 0).chunk = 0;
    let expected = expect!["region 0: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_persistent_loop_of_several_regions() {
    let corrupt = |plan: &mut Plan| region(plan, 1).persistent = Some(16);
    let expected = expect!["region 1: malformed"];
    refuses(recurrent_layer(), corrupt, expected);
}

#[test]
fn a_release_of_an_unknown_buffer() {
    let corrupt = |plan: &mut Plan| region(plan, 1).releases.push(4);
    let expected = expect!["region 1: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_view_of_an_unknown_buffer() {
    let corrupt = |plan: &mut Plan| instruction(plan, 1, 0).args[1].place = Place::Buffer(4);
    let expected = expect!["region 1, instruction 0, argument 1: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_missing_argument() {
    let corrupt = |plan: &mut Plan| _ = instruction(plan, 1, 0).args.pop();
    let expected = expect!["region 1, instruction 0, result: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_result_in_a_constant() {
    let corrupt = |plan: &mut Plan| instruction(plan, 1, 0).out.place = Place::Const(0.0);
    let expected = expect!["region 1, instruction 0, result: malformed"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "unsound plan: the plan: malformed")]
fn a_debug_build_returns_no_unsound_plan() {
    use sumout_ir::Precision;
    use sumout_plan::Target;

    softmax(100).on(Target::cpu(Precision::F32, 0)).plan();
}
