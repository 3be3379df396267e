//! Nothing is read before it is written, or after its release.

use expect_test::expect;
use sumout_plan::{Instruction, Layout, Place, Plan, Span, View, Work};

use crate::common::{recurrence, recurrent_layer, scaled_by_data, softmax, unfused};
use crate::edit::{first_loop, instruction, region, release_at};
use crate::refuses;

#[test]
fn regions_out_of_order() {
    let corrupt = |plan: &mut Plan| plan.phases[1].swap(0, 1);
    let expected = expect!["region 0, instruction 0, argument 1: read before it is written"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_tile_read_before_its_writer() {
    let corrupt = |plan: &mut Plan| region(plan, 2).instructions.swap(0, 1);
    let expected = expect!["region 2, instruction 0, argument 0: read before it is written"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_tile_from_an_earlier_region() {
    let corrupt = |plan: &mut Plan| _ = region(plan, 2).instructions.remove(0);
    let expected = expect!["region 2, instruction 0, argument 0: read before it is written"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_result_on_the_tile_of_its_argument() {
    let corrupt = |plan: &mut Plan| instruction(plan, 2, 1).out.place = Place::Tile(992);
    let expected = expect!["region 2, instruction 1, argument 0: read before it is written"];
    refuses(scaled_by_data(2000), corrupt, expected);
}

#[test]
fn a_running_total_that_never_starts() {
    let corrupt = |plan: &mut Plan| region(plan, 0).instructions.clear();
    let expected = expect!["region 2, instruction 0, result: read before it is written"];
    refuses(softmax(1000).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn a_state_that_never_starts() {
    let corrupt = |plan: &mut Plan| _ = region(plan, 0).instructions.pop();
    let expected = expect!["region 1, instruction 0, argument 0: read before it is written"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_sum_read_in_the_region_that_adds_it_up() {
    let corrupt = |plan: &mut Plan| {
        let total = instruction(plan, 0, 1).out.clone();
        let mut reader = instruction(plan, 2, 0).clone();
        reader.args[1] = total;
        region(plan, 0).instructions.push(reader);
    };
    let expected = expect!["region 0, instruction 2, argument 1: read before it is written"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn the_sum_of_one_piece_read_after_the_loop() {
    let corrupt = |plan: &mut Plan| {
        let piece_sum = instruction(plan, 1, 2).out.clone();
        instruction(plan, 3, 0).args[1] = piece_sum;
        release_at(plan, 2, 3);
    };
    let expected = expect!["region 3, instruction 0, argument 1: read before it is written"];
    refuses(softmax(1000).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn all_steps_read_in_the_loop_that_fills_them() {
    let corrupt = |plan: &mut Plan| {
        let time = first_loop(plan).dim;
        let reader = instruction(plan, 1, 1);
        reader.loop_dims = reader.loop_dims.iter().copied().chain([time]).collect();
        reader.args[0].windows.clear();
    };
    let expected = expect!["region 1, instruction 1, argument 0: read before it is written"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn an_output_that_nothing_writes() {
    let corrupt = |plan: &mut Plan| region(plan, 2).instructions.clear();
    let expected = expect!["output 0: read before it is written"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_release_before_the_last_reader() {
    let corrupt = |plan: &mut Plan| release_at(plan, 0, 1);
    let expected = expect!["region 3, instruction 0, argument 0: needed after its release"];
    refuses(softmax(100).on(unfused()), corrupt, expected);
}

#[test]
fn a_release_before_the_next_step() {
    let corrupt = |plan: &mut Plan| release_at(plan, 0, 1);
    let expected = expect!["region 1, release of buffer 0: needed after its release"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_release_of_what_phase_0_keeps() {
    let corrupt = |plan: &mut Plan| release_at(plan, 0, 2);
    let expected = expect!["region 2, release of buffer 0: needed after its release"];
    refuses(scaled_by_data(100), corrupt, expected);
}

#[test]
fn a_second_release() {
    let corrupt = |plan: &mut Plan| region(plan, 2).releases.push(1);
    let expected = expect!["region 2, release of buffer 1: needed after its release"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_released_output() {
    let corrupt = |plan: &mut Plan| release_at(plan, 3, 2);
    let expected = expect!["output 0: needed after its release"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_life_that_starts_late() {
    let corrupt = |plan: &mut Plan| plan.buffers[0].life = Span { first: 1, last: 2 };
    let expected = expect!["region 0, instruction 0, result: outside the buffer's life"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_life_that_ends_early() {
    let corrupt = |plan: &mut Plan| plan.buffers[0].life = Span { first: 0, last: 1 };
    let expected = expect!["region 2, instruction 0, argument 0: outside the buffer's life"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_life_that_ends_inside_a_loop_that_it_crosses() {
    let corrupt = |plan: &mut Plan| plan.buffers[0].life = Span { first: 0, last: 3 };
    let expected = expect!["region 1, instruction 0, argument 0: outside the buffer's life"];
    refuses(recurrent_layer(), corrupt, expected);
}

#[test]
fn a_release_after_the_memory_has_passed_on() {
    let corrupt = |plan: &mut Plan| release_at(plan, 1, 2);
    let expected = expect!["region 2, release of buffer 1: outside the buffer's life"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_packed_factor_that_moves_with_the_loop() {
    let corrupt = |plan: &mut Plan| instruction(plan, 2, 0).args.swap(0, 1);
    let expected =
        expect!["region 2, instruction 0, argument 1: the loop changes the packed factor"];
    refuses(recurrent_layer(), corrupt, expected);
}

#[test]
fn a_packed_factor_that_the_loop_overwrites() {
    let corrupt = |plan: &mut Plan| {
        let product = instruction(plan, 2, 0).clone();
        let weights = product.args[1].clone();
        let zero = View { place: Place::Const(0.0), layout: Layout::default(), ..weights.clone() };
        let clearing = Instruction {
            work: Work::Copy,
            loop_dims: weights.layout.dims().collect(),
            out: weights,
            args: [zero].into_iter().collect(),
            ..product
        };
        region(plan, 3).instructions.push(clearing);
    };
    let expected =
        expect!["region 2, instruction 0, argument 1: the loop changes the packed factor"];
    refuses(recurrent_layer(), corrupt, expected);
}
