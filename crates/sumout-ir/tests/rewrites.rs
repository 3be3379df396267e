//! What the rewrites of a finished graph make of small ones.

use expect_test::expect;
use sumout_ir::{
    Compound, DimId, Dims, Evaluator, Extent, Graph, NodeId, Precision, Role, Sizes, Time, Ty,
    Unary, gradients, lower_compounds, merge_logits, merge_lookups, separate_data_terms,
    shift_lags, solve_affine,
};

fn dim(graph: &mut Graph, name: &str, size: usize) -> DimId {
    graph.add_dim(name, Extent::Fixed(size))
}

fn parameter(graph: &mut Graph, name: &str, dims: &[DimId]) -> NodeId {
    graph.add_input(name, dims, Ty::Float, Role::Parameter).1
}

fn data(graph: &mut Graph, name: &str, dims: &[DimId], ty: Ty) -> NodeId {
    graph.add_input(name, dims, ty, Role::Data).1
}

#[test]
fn a_lag_of_a_lag_becomes_two_lookups() {
    let mut graph = Graph::default();
    let time = Time { dim: dim(&mut graph, "time", 100), backwards: false };
    let x = parameter(&mut graph, "x", &[time.dim]);
    let zero = graph.constant(0.0);
    let older = graph.carry(time, zero, &Dims::default());
    let newer = graph.carry(time, zero, &Dims::default());
    graph.bind(older, newer);
    graph.bind(newer, x);
    let shifted = shift_lags(&mut graph, &[older]).unwrap();
    expect![[r#"
        %0 [time] = Iota()
        %1 [time] = ToFloat(%0)
        %2 [time] = Add(%1, -1)
        %3 [time] = Equal(%2, -1)
        %4 [time] = ToIndex<time>(%2)
        %5 [time] = Gather<time>(x, %4)
        %6 [time] = Select(%3, 0, %5)
        %7 [time] = Gather<time>(%6, %4)
        %8 [time] = Select(%3, 0, %7)
    "#]]
    .assert_eq(&graph.listing(&shifted.roots));
}

#[test]
fn a_lag_within_a_recurrence_stays_a_carry() {
    let mut graph = Graph::default();
    let time = Time { dim: dim(&mut graph, "time", 100), backwards: false };
    let one = graph.constant(1.0);
    let older = graph.carry(time, one, &Dims::default());
    let newer = graph.carry(time, one, &Dims::default());
    let next = graph.add(older, newer);
    graph.bind(older, newer);
    graph.bind(newer, next);
    assert!(shift_lags(&mut graph, &[next]).is_none());
}

#[test]
fn the_maximum_of_a_lag_over_no_rows_is_still_minus_infinity() {
    let mut graph = Graph::default();
    let rows = Dims::one(dim(&mut graph, "rows", 0));
    let time = Time { dim: dim(&mut graph, "time", 2), backwards: false };
    let zero = graph.constant(0.0);
    let one = graph.constant(1.0);
    let before = graph.carry(time, zero, &rows);
    graph.bind(before, one);
    let top = graph.max(before, &rows);
    let shifted = shift_lags(&mut graph, &[top]).unwrap();
    let found = Evaluator::new(Sizes::fixed(&graph)).run(&graph, &shifted.roots);
    assert_eq!(found[0].values[0], f64::NEG_INFINITY);
}

#[test]
fn a_lookup_of_a_lookup_and_its_adjoint_touch_only_the_cells_that_count() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 10_000);
    let raters = dim(&mut graph, "raters", 50);
    let classes = dim(&mut graph, "classes", 5);
    let said = dim(&mut graph, "said", 5);
    let class = graph.add_dim("class", Extent::SameAs(classes));
    let table = parameter(&mut graph, "table", &[raters, classes, said]);
    let rater = data(&mut graph, "rater", &[rows], Ty::Index);
    let y = data(&mut graph, "y", &[rows], Ty::Index);
    let of_rater = graph.gather(table, raters, rater);
    let of_class = graph.rename(of_rater, classes, class);
    let chances = graph.gather(of_class, said, y);
    let merged = merge_lookups(&mut graph, &[chances])[0];
    let squares = graph.unary(Unary::Square, merged);
    let slope = gradients(&mut graph, squares, &[table])[0];
    expect![[r#"
        %0 [raters, said, class] = Rename<classes>(table)
        %1 [rows] = ToFloat(rater)
        %2 [rows] = ToFloat(y)
        %3 [rows] = Mul(%1, 5)
        %4 [rows] = Add(%3, %2)
        %5 [rows] = ToIndex<(raters × said)>(%4)
        %6 [(raters × said)] = Iota()
        %7 [(raters × said)] = ToFloat(%6)
        %8 [(raters × said)] = Add(%7, 0.5)
        %9 [(raters × said)] = Div(%8, 5)
        %10 [(raters × said)] = ToIndex<raters>(%9)
        %11 [(raters × said)] = ToFloat(%10)
        %12 [(raters × said)] = Mul(%11, 5)
        %13 [(raters × said)] = Sub(%7, %12)
        %14 [(raters × said)] = ToIndex<said>(%13)
        %15 [class, (raters × said)] = Gather<raters, said>(%0, %10, %14)
        %16 [rows, class] = Gather<(raters × said)>(%15, %5)
        %17 [(raters × said)] = Scatter<rows>(1, %5)
        %18 [class, (raters × said)] = MulOrZero(%15, %17)
        %19 [raters, said, class] = Scatter<(raters × said)>(%18, %10, %14)
        %20 [raters, classes, said] = Rename<class>(%19)
        %21 [raters, classes, said] = Mul(%20, 2)
    "#]]
    .assert_eq(&graph.listing(&[merged, slope]));
}

#[test]
fn a_lookup_moves_through_arithmetic_that_nothing_else_reads() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 1000);
    let groups = dim(&mut graph, "groups", 100);
    let kinds = dim(&mut graph, "kinds", 20);
    let table = parameter(&mut graph, "table", &[groups, kinds]);
    let x = data(&mut graph, "x", &[rows], Ty::Float);
    let group = data(&mut graph, "group", &[rows], Ty::Index);
    let kind = data(&mut graph, "kind", &[rows], Ty::Index);
    let slopes = graph.gather(table, groups, group);
    let means = graph.mul(slopes, x);
    let mean = graph.gather(means, kinds, kind);
    let merged = merge_lookups(&mut graph, &[mean]);
    expect![[r#"
        %0 [rows] = Gather<groups, kinds>(table, group, kind)
        %1 [rows] = Mul(%0, x)
    "#]]
    .assert_eq(&graph.listing(&merged));
    assert_eq!(merge_lookups(&mut graph, &[mean, means]), [mean, means]);
}

#[test]
fn a_sum_of_lookups_at_data_weighs_the_table_by_counts() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 1000);
    let groups = dim(&mut graph, "groups", 10);
    let kinds = dim(&mut graph, "kinds", 3);
    let table = parameter(&mut graph, "table", &[groups, kinds]);
    let group = data(&mut graph, "group", &[rows], Ty::Index);
    let picked = graph.gather(table, groups, group);
    let total = graph.sum(picked, &[rows, kinds][..].into());
    let merged = merge_lookups(&mut graph, &[total]);
    expect![[r#"
        %0 [groups] = Sum<kinds>(table)
        %1 [groups] = Scatter<rows>(1, group)
        %2 [] = SumMulOrZero<groups>(%0, %1)
    "#]]
    .assert_eq(&graph.listing(&merged));
}

#[test]
fn the_rest_of_a_log_gamma_of_data_is_summed_apart_under_its_mask_and_weights() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 10_000);
    let fit = parameter(&mut graph, "fit", &[rows]);
    let y = data(&mut graph, "y", &[rows], Ty::Float);
    let kept = data(&mut graph, "kept", &[rows], Ty::Bool);
    let weights = data(&mut graph, "weights", &[rows], Ty::Float);
    let log_gamma = graph.compound(Compound::LogGamma, y);
    let terms = graph.sub(fit, log_gamma);
    let terms = graph.select_or(kept, terms, 0.0);
    let terms = graph.mul_or_zero(terms, weights);
    let total = graph.sum(terms, &Dims::one(rows));
    let separated = separate_data_terms(&mut graph, &[total], 1024);
    expect![[r#"
        %0 [rows] = Log(y)
        %1 [rows] = MulOrZero(%0, y)
        %2 [rows] = Sub(%1, y)
        %3 [rows] = LogGammaRest(y)
        %4 [rows] = Sub(fit, %2)
        %5 [rows] = Neg(%3)
        %6 [rows] = Select(kept, %4, 0)
        %7 [rows] = Select(kept, %5, 0)
        %8 [] = SumMulOrZero<rows>(weights, %6)
        %9 [] = SumMulOrZero<rows>(weights, %7)
        %10 [] = Add(%9, %8)
    "#]]
    .assert_eq(&graph.listing(&separated));
}

#[test]
fn data_that_may_cancel_stay_in_their_sum() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 10_000);
    let mean = parameter(&mut graph, "mean", &[rows]);
    let y = data(&mut graph, "y", &[rows], Ty::Float);
    let residuals = graph.sub(y, mean);
    let rest = graph.compound(Compound::LogFactorialRest, y);
    let terms = graph.sub(residuals, rest);
    let total = graph.sum(terms, &Dims::one(rows));
    let separated = separate_data_terms(&mut graph, &[total], 1024);
    expect![[r#"
        %0 [rows] = Sub(y, mean)
        %1 [rows] = LogFactorialRest(y)
        %2 [] = Sum<rows>(%0)
        %3 [] = Sum<rows>(%1)
        %4 [] = Neg(%3)
        %5 [] = Add(%4, %2)
    "#]]
    .assert_eq(&graph.listing(&separated));
}

#[test]
fn two_softpluses_and_their_slopes_share_one_exponential() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 100);
    let u = parameter(&mut graph, "u", &[rows]);
    let negated = graph.neg(u);
    let of_one = graph.compound(Compound::Softplus, negated);
    let of_zero = graph.compound(Compound::Softplus, u);
    let total = graph.add(of_one, of_zero);
    let slope = gradients(&mut graph, total, &[u])[0];
    let lowered = lower_compounds(&mut graph, &[total, slope], Precision::F32);
    expect![[r#"
        %0 [rows] = Neg(u)
        %1 [rows] = Abs(u)
        %2 [rows] = Neg(%1)
        %3 [rows] = Exp(%2)
        %4 [rows] = Max(%0, 0)
        %5 [rows] = Log1pOfFraction(%3)
        %6 [rows] = Add(%5, %4)
        %7 [rows] = Max(u, 0)
        %8 [rows] = Add(%7, %5)
        %9 [rows] = Add(%8, %6)
        %10 [rows] = Add(%3, 1)
        %11 [rows] = Div(1, %10)
        %12 [rows] = Mul(%11, %3)
        %13 [rows] = Less(u, 0)
        %14 [rows] = Select(%13, %12, %11)
        %15 [rows] = Select(%13, %11, %12)
        %16 [rows] = Sub(%14, %15)
    "#]]
    .assert_eq(&graph.listing(&lowered));
}

#[test]
fn a_density_in_logits_has_one_logarithm_and_one_division() {
    let mut graph = Graph::default();
    let rows = dim(&mut graph, "rows", 100);
    let [x, u] = ["x", "u"].map(|name| parameter(&mut graph, name, &[rows]));
    let one = graph.constant(1.0);
    let [of_one, of_zero] = [(x, graph.neg(u)), (graph.sub(one, x), u)].map(|(weight, logits)| {
        let cost = graph.compound(Compound::Softplus, logits);
        let log_probability = graph.neg(cost);
        graph.mul_or_zero(weight, log_probability)
    });
    let density = graph.add(of_one, of_zero);
    let merged = merge_logits(&mut graph, &[density])[0];
    let slope = gradients(&mut graph, merged, &[u])[0];
    let lowered = lower_compounds(&mut graph, &[merged, slope], Precision::F32);
    expect![[r#"
        %0 [rows] = LessOrEqual(0, u)
        %1 [rows] = ToFloat(%0)
        %2 [rows] = Sub(%1, x)
        %3 [rows] = Abs(u)
        %4 [rows] = Neg(%3)
        %5 [rows] = Exp(%4)
        %6 [rows] = Log1pOfFraction(%5)
        %7 [rows] = MulOrZero(%2, u)
        %8 [rows] = Add(%7, %6)
        %9 [rows] = Add(%5, 1)
        %10 [rows] = Div(%5, %9)
        %11 [rows] = Sub(%2, %10)
        %12 [rows] = Add(%10, %2)
        %13 [rows] = Select(%0, %11, %12)
        %14 [rows] = Neg(%8)
        %15 [rows] = Neg(%13)
    "#]]
    .assert_eq(&graph.listing(&lowered));
}

#[test]
fn a_step_towards_a_target_is_multiplied_out_in_f64_only() {
    let mut graph = Graph::default();
    let time = dim(&mut graph, "time", 100);
    let y = parameter(&mut graph, "y", &[time]);
    let [start, gain] = ["start", "gain"].map(|name| parameter(&mut graph, name, &[]));
    let level = graph.carry(Time { dim: time, backwards: false }, start, &Dims::default());
    let surprise = graph.sub(y, level);
    let change = graph.mul(gain, surprise);
    let next = graph.add(level, change);
    graph.bind(level, next);
    assert!(solve_affine(&mut graph, &[level], Precision::F32, 0).is_none());
    let solved = solve_affine(&mut graph, &[level], Precision::F64, 0).unwrap();
    expect![[r#"
        %0 [] = Neg(gain)
        %1 [time] = Mul(y, gain)
        %2 [] = Add(%0, 1)
        %3 [time] = Affine(start, %2, %1)
    "#]]
    .assert_eq(&graph.listing(&solved.roots));
}
