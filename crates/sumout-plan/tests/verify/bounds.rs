//! Every view lies inside its place.

use expect_test::expect;
use sumout_plan::Plan;

use crate::common::{
    convolution, gpu, matrix_product, recurrence, recurrent_layer, scaled_by_data, scatter,
    softmax, unfused,
};
use crate::edit::{change_layout, instruction, region};
use crate::refuses;

#[test]
fn a_view_of_an_input_that_starts_late() {
    let corrupt = |plan: &mut Plan| instruction(plan, 0, 0).args[0].start = 1;
    let expected =
        expect!["region 0, instruction 0, argument 0: the view reaches outside its place"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn patches_that_run_past_their_table() {
    let last = |plan: &Plan| plan.regions().count() - 1;
    let expected =
        || expect!["region 3, instruction 0, argument 1: the view reaches outside its place"];
    let start_later = |plan: &mut Plan| instruction(plan, last(plan), 0).args[1].start += 1;
    refuses(convolution(1.0), start_later, expected());
    let step_further =
        |plan: &mut Plan| instruction(plan, last(plan), 0).args[1].layout.axes[0].1 += 1;
    refuses(convolution(1.0), step_further, expected());
}

#[test]
fn a_buffer_shorter_than_its_views() {
    let corrupt = |plan: &mut Plan| plan.buffers[0].layout.len -= 1;
    let expected = expect!["region 0, instruction 0, result: the view reaches outside its place"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn no_room_for_the_last_vector() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 0, |layout| layout.len = 100);
    let expected = expect!["region 0, instruction 0, result: the view reaches outside its place"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn no_room_for_the_last_element_of_a_tensor() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 0, |layout| layout.len = 99);
    let expected = expect!["region 0, instruction 0, result: the view reaches outside its place"];
    refuses(softmax(100).on(unfused()), corrupt, expected);
}

#[test]
fn no_room_for_the_last_step() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 2, |layout| layout.len = 99 * 32);
    let expected = expect!["region 1, instruction 0, result: the view reaches outside its place"];
    refuses(recurrence().on(gpu()), corrupt, expected);
}

#[test]
fn no_room_for_the_last_piece() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 1, |layout| layout.len = 999);
    let expected = expect!["region 4, instruction 3, result: the view reaches outside its place"];
    refuses(softmax(1000).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn no_room_for_the_last_cell_of_a_scatter() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 0, |layout| layout.len = 3 * 112 + 99);
    let expected = expect!["region 0, instruction 0, result: the view reaches outside its place"];
    refuses(scatter(false), corrupt, expected);
}

#[test]
fn a_tile_longer_than_its_view() {
    let corrupt = |plan: &mut Plan| region(plan, 0).tile += 16;
    let expected = expect!["region 0, instruction 0, result: the view reaches outside its place"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_reader_of_more_tile_than_was_written() {
    let corrupt = |plan: &mut Plan| instruction(plan, 2, 1).args[0].start = 16;
    let expected =
        expect!["region 2, instruction 1, argument 0: the view reaches outside its place"];
    refuses(scaled_by_data(2000), corrupt, expected);
}

#[test]
fn an_output_shorter_than_its_elements() {
    let corrupt = |plan: &mut Plan| plan.outputs[0].layout.len = 99;
    let expected = expect!["output 0: the view reaches outside its place"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_stride_that_its_place_lacks() {
    let corrupt = |plan: &mut Plan| instruction(plan, 0, 0).args[0].layout.axes[0].1 = 31;
    let expected =
        expect!["region 0, instruction 0, argument 0: the layout does not suit its place"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn rows_that_run_into_each_other() {
    let corrupt = |plan: &mut Plan| change_layout(plan, 0, |layout| layout.axes[0].1 = 20);
    let expected = expect!["region 0, instruction 0, result: the layout does not suit its place"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_vector_that_would_skip_elements() {
    let corrupt = |plan: &mut Plan| {
        change_layout(plan, 0, |layout| {
            layout.axes[0].1 = 2;
            layout.len *= 2;
        })
    };
    let expected = expect!["region 0, instruction 0, result: the layout does not suit its place"];
    refuses(softmax(100), corrupt, expected);
}

#[test]
fn a_window_that_outruns_its_loop() {
    let corrupt = |plan: &mut Plan| instruction(plan, 1, 1).args[1].windows[0].advance = 2;
    let expected =
        expect!["region 1, instruction 1, argument 1: the windows do not match the loops"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_window_of_a_loop_that_has_ended() {
    let corrupt = |plan: &mut Plan| instruction(plan, 4, 0).args[0].windows[0].loop_id = 0;
    let expected =
        expect!["region 4, instruction 0, argument 0: the windows do not match the loops"];
    refuses(softmax(1000).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn a_view_that_stays_on_the_first_piece() {
    let corrupt = |plan: &mut Plan| instruction(plan, 1, 0).args[0].windows.clear();
    let expected =
        expect!["region 1, instruction 0, argument 0: the windows do not match the loops"];
    refuses(softmax(1000).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn too_little_scratch_for_a_tile() {
    let corrupt = |plan: &mut Plan| plan.scratch_len -= 1;
    let expected = expect!["region 0, instruction 0, result: reaches outside the scratch"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn too_little_scratch_for_a_product() {
    let corrupt = |plan: &mut Plan| plan.scratch_len -= 1;
    let expected = expect!["region 0: reaches outside the scratch"];
    refuses(matrix_product(30), corrupt, expected);
}

#[test]
fn too_few_partials_for_the_chunks() {
    let corrupt = |plan: &mut Plan| plan.partials_len -= 1;
    let expected = expect!["region 0: outside the room for partials"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn more_chunks_than_there_are_partials_for() {
    let corrupt = |plan: &mut Plan| region(plan, 0).chunk -= 1024;
    let expected = expect!["region 0: outside the room for partials"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn too_few_partials_for_the_cells_of_a_scatter() {
    let corrupt = |plan: &mut Plan| {
        let (_, layout) = instruction(plan, 0, 0).partial.as_mut().unwrap();
        layout.len -= 1;
    };
    let expected =
        expect!["region 0, instruction 0, partial result: outside the room for partials"];
    refuses(scatter(false), corrupt, expected);
}

#[test]
fn two_sums_in_the_same_partials() {
    let corrupt = |plan: &mut Plan| {
        let sum = instruction(plan, 0, 1).clone();
        region(plan, 0).instructions.push(sum);
    };
    let expected =
        expect!["region 0, instruction 2, partial result: outside the room for partials"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_packed_factor_past_the_end() {
    let corrupt = |plan: &mut Plan| plan.packed_len -= 1;
    let expected = expect!["region 2: the packed factor lies outside its room"];
    refuses(recurrent_layer(), corrupt, expected);
}

#[test]
fn a_packed_factor_larger_than_its_room() {
    let corrupt = |plan: &mut Plan| region(plan, 2).packed = Some((0, 2623));
    let expected = expect!["region 2: the packed factor lies outside its room"];
    refuses(recurrent_layer(), corrupt, expected);
}
