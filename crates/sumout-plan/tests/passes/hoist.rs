//! What the data phase takes out of the step.

use expect_test::expect;
use sumout_ir::{Compound, Role, Ty};

use crate::common::{Case, dim, parameter, scaled_by_data, sum_all};
use crate::{Show, check};

#[test]
fn small_values_of_the_data_go_to_phase_0() {
    let plan = scaled_by_data(100).plan();
    let expected = expect![[r#"
        phase 0
          region 0 [rows]
            b0 = Log(x)
            b1 = Sum<rows>(x)
          region 1 []
            b2 = Div(1, b1)
        phase 1
          region 2 [rows]
            t0 = Add(b0, w)
            b3 = Mul(t0, b2)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn a_value_of_the_size_of_large_data_stays_in_the_step() {
    let plan = scaled_by_data(2000).plan();
    let expected = expect![[r#"
        phase 0
          region 0 [rows]
            b0 = Sum<rows>(x)
          region 1 []
            b1 = Div(1, b0)
        phase 1
          region 2 [rows]
            t0 = Log(x)
            t1008 = Add(t0, w)
            b2 = Mul(t1008, b1)
    "#]];
    check(plan, Show::Operands, expected);
}

#[test]
fn log_factorials_of_large_data_are_kept_as_their_total() {
    let case = Case::new(|graph| {
        let rows = dim(graph, "rows", 2000);
        let (_, y) = graph.add_input("y", &[rows], Ty::Float, Role::Data);
        let fit = parameter(graph, "fit", &[rows]);
        let rest = graph.compound(Compound::LogFactorialRest, y);
        let terms = graph.sub(fit, rest);
        vec![sum_all(graph, terms)]
    });
    let expected = expect![[r#"
        region [rows]: Log Div MulAdd MulAdd MulAdd MulAdd MulAdd MulAdd MulAdd Equal Select Sum<rows>!
        region []: Neg!
        region [rows]: Sum<rows>!
        region []: Add!
    "#]];
    check(case.plan(), Show::Schedule, expected);
}

#[test]
fn a_root_of_the_data_alone_is_computed_once() {
    let case = Case::new(|graph| {
        let rows = dim(graph, "rows", 5000);
        let (_, x) = graph.add_input("x", &[rows], Ty::Float, Role::Data);
        vec![sum_all(graph, x)]
    });
    check(
        case.plan(),
        Show::Operands,
        expect![[r#"
        phase 0
          region 0 [rows]
            b0 = Sum<rows>(x)
    "#]],
    );
}
