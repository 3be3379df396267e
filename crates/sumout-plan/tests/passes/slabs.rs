//! Regions with many rows.

use expect_test::expect;
use sumout_ir::{Dims, Unary};

use crate::common::{Case, dim, gpu, parameter, row_sums};
use crate::{Show, check};

#[test]
fn many_rows_are_taken_in_slabs_after_what_they_share() {
    let plan = row_sums(1024).plan();
    let expected = expect![[r#"
        region [columns]: Exp!
        region [columns] by 64 rows: Mul Tanh Sum<columns>!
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

#[test]
fn a_large_region_that_no_dimension_divides_is_cut() {
    let case = Case::new(|graph| {
        let [height, width, rows] = [("height", 40), ("width", 50), ("rows", 64)]
            .map(|(name, size)| dim(graph, name, size));
        let mut x = parameter(graph, "x", &[height, width, rows]);
        for along in [height, width] {
            let weights = graph.unary(Unary::Exp, x);
            let total = graph.sum(weights, &Dims::one(along));
            x = graph.sub(weights, total);
        }
        vec![x]
    });
    check(
        case.plan(),
        Show::Schedule,
        expect![[r#"
        region [rows] by 4 width: Exp Sum<height> Sub Exp! Sum<width>!
        region [rows] by 3 height: Sub!
    "#]],
    );
}
