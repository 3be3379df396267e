//! Chunks write apart, and read nothing that another writes.

use expect_test::expect;
use sumout_ir::{Role, Ty, Unary};
use sumout_plan::{Plan, Span, Work};

use crate::common::{
    Case, dim, parameter, recurrence, recurrent_layer, row_sums, scatter, softmax,
};
use crate::edit::{instruction, region};
use crate::refuses;

/// Looks up exp x at the rows that an index picks, which takes two regions.
fn shuffle() -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", 100_000);
        let x = parameter(graph, "x", &[rows]);
        let (_, picks) = graph.add_input("picks", &[rows], Ty::Index, Role::Data);
        let table = graph.unary(Unary::Exp, x);
        vec![graph.gather(table, rows, picks)]
    })
}

#[test]
fn a_chunk_that_ends_inside_a_vector() {
    let corrupt = |plan: &mut Plan| region(plan, 2).chunk += 1;
    let expected = expect!["region 2: two chunks write the same element"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_chunk_that_ends_inside_a_slab() {
    let corrupt = |plan: &mut Plan| region(plan, 1).chunk += 16;
    let expected = expect!["region 1: two chunks write the same element"];
    refuses(row_sums(1024), corrupt, expected);
}

#[test]
fn a_persistent_loop_divided_inside_a_vector() {
    let corrupt = |plan: &mut Plan| region(plan, 1).persistent = Some(8);
    let expected = expect!["region 1: two chunks write the same element"];
    refuses(recurrence(), corrupt, expected);
}

#[test]
fn a_sum_without_partials() {
    let corrupt = |plan: &mut Plan| instruction(plan, 0, 1).partial = None;
    let expected = expect!["region 0, instruction 1, result: two chunks write the same element"];
    refuses(softmax(1_000_000), corrupt, expected);
}

#[test]
fn a_scatter_without_partials() {
    let corrupt = |plan: &mut Plan| instruction(plan, 0, 0).partial = None;
    let expected = expect!["region 0, instruction 0, result: two chunks write the same element"];
    refuses(scatter(false), corrupt, expected);
}

#[test]
fn a_scatter_into_an_input_by_several_chunks() {
    let corrupt = |plan: &mut Plan| region(plan, 0).chunk = 832;
    let expected = expect!["region 0, instruction 0, result: two chunks write the same element"];
    refuses(scatter(true), corrupt, expected);
}

#[test]
fn whole_vectors_written_to_a_piece_of_a_row() {
    let corrupt = |plan: &mut Plan| {
        let exp = instruction(plan, 4, 1).node;
        let copy_out = instruction(plan, 4, 3);
        copy_out.node = exp;
        copy_out.work = Work::Compute;
    };
    let expected = expect!["region 4, instruction 3, result: two chunks write the same element"];
    refuses(softmax(1010).in_pieces("rows", 300), corrupt, expected);
}

#[test]
fn a_lookup_in_the_region_that_writes_its_table() {
    let corrupt = |plan: &mut Plan| {
        let lookup = region(plan, 1).instructions.remove(0);
        region(plan, 0).instructions.push(lookup);
        plan.buffers[1].life = Span { first: 0, last: 2 };
    };
    let expected =
        expect!["region 0, instruction 1, argument 0: reads what another position writes"];
    refuses(shuffle(), corrupt, expected);
}

#[test]
fn a_product_written_over_its_factor() {
    let corrupt = |plan: &mut Plan| {
        let product = instruction(plan, 2, 0);
        product.out.place = product.args[1].place;
    };
    let expected =
        expect!["region 2, instruction 0, argument 1: reads what another position writes"];
    refuses(recurrent_layer(), corrupt, expected);
}
