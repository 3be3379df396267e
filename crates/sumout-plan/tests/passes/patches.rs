//! Lookups that a matrix product reads in place.

use expect_test::expect;

use crate::common::{convolution, gpu};
use crate::{Show, check};

#[test]
fn a_product_reads_evenly_spaced_positions_in_their_table() {
    check(
        convolution(1.0).plan(),
        Show::Schedule,
        expect![[r#"
        region [tap]: Iota ToFloat!
        region [window]: Iota ToFloat Mul Add Add ToIndex<fine>!
        region [rows] by 8 inputs: Tanh!
        region []: MatrixMul<tap, inputs>!
    "#]],
    );
}

#[test]
fn a_lookup_that_is_clamped_stays() {
    check(
        convolution(2.0).plan(),
        Show::Schedule,
        expect![[r#"
        region [tap]: Iota ToFloat!
        region [window]: Iota ToFloat Mul Add Add ToIndex<fine>!
        region [rows] by 8 inputs: Tanh Gather<fine>!
        region []: MatrixMul<tap, inputs>!
    "#]],
    );
}

#[test]
fn a_gpu_keeps_the_lookup() {
    check(
        convolution(1.0).on(gpu()).plan(),
        Show::Schedule,
        expect![[r#"
        region [tap]: Iota ToFloat!
        region [window]: Iota ToFloat Mul Add Add ToIndex<fine>!
        region [rows]: Tanh Gather<fine>!
        region []: MatrixMul<tap, inputs>!
    "#]],
    );
}
