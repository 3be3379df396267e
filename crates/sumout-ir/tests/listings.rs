//! What simplification and the adjoint make of small graphs.

use expect_test::expect;
use sumout_ir::{Dims, Extent, Graph, Role, Ty, Unary, gradients};

#[test]
fn a_log_sum_exp_and_its_gradient() {
    let mut graph = Graph::default();
    let kinds = graph.add_dim("kinds", Extent::Fixed(3));
    let (_, x) = graph.add_input("x", &[kinds], Ty::Float, Role::Parameter);
    let total = graph.log_sum_exp(x, &Dims::one(kinds));
    let slope = gradients(&mut graph, total, &[x])[0];
    expect![[r#"
        %0 [] = Max<kinds>(x)
        %1 [] = FiniteOrZero(%0)
        %2 [] = Detach(%1)
        %3 [kinds] = Sub(x, %2)
        %4 [kinds] = Exp(%3)
        %5 [] = Sum<kinds>(%4)
        %6 [] = Log(%5)
        %7 [] = Add(%6, %2)
        %8 [] = Div(1, %5)
        %9 [kinds] = MulOrZero(%4, %8)
    "#]]
    .assert_eq(&graph.listing(&[total, slope]));
}

#[test]
fn a_function_of_looked_up_rows_becomes_a_lookup_in_a_small_table() {
    let mut graph = Graph::default();
    let rows = graph.add_dim("rows", Extent::Fixed(1000));
    let kinds = graph.add_dim("kinds", Extent::Fixed(3));
    let (_, table) = graph.add_input("table", &[kinds], Ty::Float, Role::Parameter);
    let (_, kind) = graph.add_input("kind", &[rows], Ty::Index, Role::Data);
    let picked = graph.gather(table, kinds, kind);
    let log = graph.unary(Unary::Log, picked);
    expect![[r#"
        %0 [kinds] = Log(table)
        %1 [rows] = Gather<kinds>(%0, kind)
    "#]]
    .assert_eq(&graph.listing(&[log]));
}

#[test]
fn what_lacks_a_dimension_leaves_the_sum_over_it() {
    let mut graph = Graph::default();
    let rows = graph.add_dim("rows", Extent::Runtime);
    let (_, x) = graph.add_input("x", &[rows], Ty::Float, Role::Data);
    let (_, scale) = graph.add_input("scale", &[], Ty::Float, Role::Parameter);
    let (_, shift) = graph.add_input("shift", &[], Ty::Float, Role::Parameter);
    let scaled = graph.mul(x, scale);
    let terms = graph.add(scaled, shift);
    let total = graph.sum(terms, &Dims::one(rows));
    expect![[r#"
        %0 [] = Sum<rows>(x)
        %1 [] = MulOrZero(%0, scale)
        %2 [] = Size<rows>()
        %3 [] = MulOrZero(%2, shift)
        %4 [] = Add(%3, %1)
    "#]]
    .assert_eq(&graph.listing(&[total]));
}
