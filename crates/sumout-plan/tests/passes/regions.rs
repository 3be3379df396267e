//! Views, tiles, chunks and partial results.

use expect_test::expect;
use sumout_ir::{Ty, Unary};

use crate::common::{
    Case, dim, gpu, parameter, recurrence, recurrent_layer, row_sums, scatter, softmax,
};
use crate::{Show, check};

#[test]
fn a_long_sum_has_chunks_and_partial_results() {
    let plan = softmax(1_000_000).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows], tile 1024, chunk 31744
            t0[rows:1] = Exp(x[rows:1])
            b0 = Sum<rows>(t0[rows:1])
              by partials at 0..1
          region 1 [], tile 16, chunk 16
            b1 = Div(1, b0)
          region 2 [rows], tile 1024, chunk 31744
            t0[rows:1] = Exp(x[rows:1])
            b2[rows:1] = Mul(t0[rows:1], b1)
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_persistent_loop_computes_its_state_in_place() {
    let plan = recurrence().plan();
    let expected = expect![[r#"
        phase 1
          region 0 [units], tile 32, chunk 32
            b0[time:32 units:1] = Exp(x[time:32 units:1])
            b1[units:1] = Copy(0)
          loop 0: time by 1
            region 1 [units], tile 32, chunk 32, persistent from 384
              b2[time:32 units:1]@0 = Copy(b1[units:1])
              t0[units:1] = Add(b2[time:32 units:1]@0, b0[time:32 units:1]@0)
              b1[units:1] = Tanh(t0[units:1])
          region 2 [units], tile 32, chunk 32
            b3 = SumMul<units, time>(b2[time:32 units:1], b2[time:32 units:1])
              by partials at 0..1
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_gpu_makes_every_copy() {
    let plan = recurrence().on(gpu()).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [units]
            b0 = Exp(x)
            b1 = Copy(0)
          loop 0: time by 1
            region 1 [units]
              b2@0 = Copy(b1)
              t0 = Add(b2@0, b0@0)
              t32 = Tanh(t0)
              b1 = Copy(t32)
          region 2 [units]
            b3 = SumMul<units, time>(b2, b2)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_lookup_at_a_constant_is_read_where_it_lies() {
    let case = Case::new(|graph| {
        let sides = dim(graph, "sides", 3);
        let rows = dim(graph, "rows", 100);
        let x = parameter(graph, "x", &[sides, rows]);
        let last = graph.typed_constant(2.0, Ty::Index);
        let row = graph.gather(x, sides, last);
        vec![graph.unary(Unary::Exp, row)]
    });
    let plan = case.plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows], tile 112, chunk 112
            b0[rows:1] = Exp(x+224[rows:1])
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_weight_stays_packed_through_a_recurrence() {
    let plan = recurrent_layer().plan();
    let expected = expect![[r#"
        phase 1
          region 0 [units], tile 48, chunk 48
            b0 = Copy(start)
          loop 0: time by 1
            region 1 [units], tile 48, chunk 48
              b1@0 = Copy(b0)
            region 2 [], tile 1, chunk 1, packed at 0..2624
              b2 = MatrixMul<units>(b1@0, w)
            region 3 [outputs], tile 48, chunk 48
              b3 = Tanh(b2)
            region 4 [units], tile 48, chunk 48
              b0 = Copy(b3)
          region 5 [units], tile 48, chunk 48
            b4 = Sum<batch, units, time>(b1)
    "#]];
    check(plan, Show::Tiles, expected);
}

#[test]
fn short_vectors_are_scattered_side_by_side() {
    let plan = scatter(false).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows], tile 832, chunk 3328
            b0[width:112 cells:1] = Scatter<rows>(values[width:100000 rows:1], picks[rows:1])
              by partials[cells:4 width:1] at 0..400
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_scatter_into_an_input_is_one_chunk() {
    let plan = scatter(true).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows], tile 832, chunk 100672
            table[width:112 cells:1] = Scatter<rows>(values[width:100000 rows:1], picks[rows:1])
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_chunk_takes_whole_slabs() {
    let plan = row_sums(1024).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [columns], tile 1008, chunk 2016
            b0[columns:1] = Exp(w[columns:1])
          region 1 [columns], tile 256, chunk 64, slab 64 rows
            t0[rows:256 columns:1] = Mul(x[rows:2000 columns:1], b0[columns:1])
            t16384[rows:256 columns:1] = Tanh(t0[rows:256 columns:1])
            b1[rows:1] = Sum<columns>(t16384[rows:256 columns:1])
              by partials[rows:1] at 0..64
    "#]];
    check(plan, Show::Layouts, expected);
}

#[test]
fn a_weight_that_a_later_phase_updates_stays_packed_too() {
    let mut case = recurrent_layer();
    let weights = case.graph.input_ids().last().unwrap();
    let halved = case.graph.scale(case.graph.input(weights).node, 0.5);
    case.phases.push(vec![case.graph.store(weights, halved)]);
    assert_eq!(case.plan().packed_len, recurrent_layer().plan().packed_len);
}
