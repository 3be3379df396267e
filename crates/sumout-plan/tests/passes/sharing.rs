//! Scans whose rows threads share.

use expect_test::expect;
use sumout_ir::{Dims, Time, Unary};

use crate::common::{Case, dim, gpu, parameter, recurrent_layer, sum_all};
use crate::{Show, check};

#[test]
fn a_recurrent_layer_is_shared_by_its_batch_and_keeps_its_buffers_apart() {
    check(
        recurrent_layer().plan(),
        Show::Lives,
        expect![[r#"
        region [units]: Copy!
        loop time by 1, shared by 8 batch
          region [units]: Copy!
          region []: MatrixMul<units>!
          region [outputs]: Tanh!
          region [units]: Copy!
        region [units]: Sum<batch, units, time>!
        b0 Carry: 0 to 5, released by 5
        b1 Carry: 1 to 5, released by 5
        b2 SumMul<units>: 1 to 4, released by 3
        b3 Tanh: 1 to 4, released by 4
        b4 Sum<batch, units, time>: 5 to 6
    "#]],
    );
}

#[test]
fn rows_that_meet_at_each_step_are_not_shared() {
    let case = Case::new(|graph| {
        let batch = dim(graph, "batch", 100);
        let units = dim(graph, "units", 100);
        let time = Time { dim: dim(graph, "time", 5), backwards: false };
        let start = parameter(graph, "start", &[batch, units]);
        let state = graph.carry(time, start, &Dims::default());
        let total = graph.sum(state, &[batch, units][..].into());
        let centred = graph.sub(state, total);
        let next = graph.unary(Unary::Tanh, centred);
        graph.bind(state, next);
        vec![sum_all(graph, state)]
    });
    check(
        case.plan(),
        Show::Schedule,
        expect![[r#"
            region [units]: Copy!
            loop time by 1
              region [units]: Copy! Sum<batch, units>!
              region [units]: Sub Tanh!
            region [units] by 25 batch: Sum<batch, units, time>!
        "#]],
    );
}

#[test]
fn a_gpu_shares_none() {
    assert!(!recurrent_layer().on(gpu()).plan().to_string().contains("shared"));
}
