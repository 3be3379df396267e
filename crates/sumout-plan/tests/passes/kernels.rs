//! Pairs of operations, and matrix products.

use expect_test::expect;

use crate::common::{Case, dim, matrix_product, parameter, sum_all};
use crate::{Show, check};
use sumout_ir::{Dims, Unary};

/// x y + y, with a second reader of the product if `is_shared`.
fn products_and_sums(is_shared: bool) -> Case {
    Case::new(|graph| {
        let rows = dim(graph, "rows", 100);
        let x = parameter(graph, "x", &[rows]);
        let y = parameter(graph, "y", &[rows]);
        let product = graph.mul(x, y);
        let sum = graph.add(product, y);
        vec![if is_shared { graph.sub(sum, product) } else { sum }]
    })
}

#[test]
fn a_task_with_one_reader_is_folded_into_it() {
    let plan = products_and_sums(false).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows]
            b0 = MulAdd(y, x, y)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_task_with_two_readers_stays() {
    let plan = products_and_sums(true).plan();
    let expected = expect![[r#"
        phase 1
          region 0 [rows]
            t0 = Mul(y, x)
            t112 = Add(t0, y)
            b0 = Sub(t112, t0)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_large_contraction_is_a_matrix_product() {
    let plan = matrix_product(30).plan();
    let expected = expect![[r#"
        region []: MatrixMul<terms>!
    "#]];
    check(plan, Show::Schedule, expected);
}

#[test]
fn a_thin_contraction_stays_in_tiles() {
    let plan = matrix_product(5).plan();
    let expected = expect![[r#"
        region [columns]: SumMul<terms>!
    "#]];
    check(plan, Show::Schedule, expected);
}

/// The sum of the squashed product of a 300 × 10 matrix and a 10 × 200 one.
fn thin_product() -> Case {
    Case::new(|graph| {
        let [rows, terms, columns] = [("rows", 300), ("terms", 10), ("columns", 200)]
            .map(|(name, size)| dim(graph, name, size));
        let a = parameter(graph, "a", &[rows, terms]);
        let b = parameter(graph, "b", &[terms, columns]);
        let products = graph.mul(a, b);
        let matrix = graph.sum(products, &Dims::one(terms));
        let squashed = graph.unary(Unary::Tanh, matrix);
        vec![sum_all(graph, squashed)]
    })
}

#[test]
fn a_thin_product_is_fused_with_its_readers_and_never_stored() {
    check(
        thin_product().plan(),
        Show::Schedule,
        expect![[r#"
        region [rows]: SumMul<terms> Tanh Sum<rows, columns>!
    "#]],
    );
}
