//! Linear algebra and special functions on values, against their definitions.

mod common;

use approx::assert_relative_eq;
use common::{normals, value_and_gradients};
use sumout::Expression;
use sumout::prelude::*;

/// The value, then the gradients.
fn results(data: &Data, function: impl Fn(&Trace) -> Value) -> Vec<f64> {
    let evaluation = Expression::new(function)
        .precision(Precision::F64)
        .device(common::device())
        .evaluate(data)
        .unwrap();
    value_and_gradients(&evaluation)
}

#[test]
fn factors_solves_and_running_sums_undo_their_products() {
    for (size, is_fixed) in [(1, true), (5, true), (5, false), (19, true), (40, false)] {
        let data = Data::new().with("x", normals(size, 1)).with("root", normals(size * size, 2));
        let [roundabout, direct] = [true, false].map(|is_roundabout| {
            results(&data, |m| {
                let rows = if is_fixed { m.dim("rows", size) } else { m.dim("rows", ..) };
                let columns = rows.alias("columns");
                let inner = rows.alias("inner");
                let x = m.input("x", rows);
                let root = m.input("root", (rows, inner));
                let matrix = root.dot(root.rename(rows, columns), inner)
                    + rows.positions().eq(columns.positions());
                if !is_roundabout {
                    return columns
                        .positions()
                        .le(rows.positions())
                        .select(x.rename(rows, columns), 0.0)
                        .sum(columns)
                        .sin();
                }
                let factor = matrix.cholesky(rows, columns);
                let solution = x
                    .solve_lower(factor, rows, columns)
                    .solve_lower_transposed(factor, rows, columns);
                matrix.dot(solution.rename(rows, columns), columns).cumsum(rows).sin()
            })
        });
        assert_relative_eq!(roundabout[..], direct[..], epsilon = 1e-9, max_relative = 9e-10);
    }
}

#[test]
fn special_functions_have_their_values_and_slopes() {
    let points = [-30.0, -2.0, -1e-9, 0.0, 0.4, 3.0, 11.0];
    let check =
        |function: fn(Value) -> Value, value: &dyn Fn(f64) -> f64, slope: &dyn Fn(f64) -> f64| {
            let actual = results(&Data::new().with("x", points), |m| {
                function(m.input("x", m.dim("points", ..)))
            });
            let expected = [points.map(value), points.map(slope)].concat();
            assert_relative_eq!(actual[..], expected[..], epsilon = 1e-11, max_relative = 9e-12);
        };
    check(Value::sin, &f64::sin, &f64::cos);
    check(Value::cos, &f64::cos, &|x| -x.sin());
    check(Value::exp_m1, &f64::exp_m1, &f64::exp);
    // ln Φ(x) as the logarithm of the density at x, plus that of Simpson's rule for the rest.
    let ln_density = |x: f64| -0.5 * x * x - 0.5 * std::f64::consts::TAU.ln();
    let ratio = |x: f64| {
        let mut total = 0.0;
        for at in 0..=800_000 {
            let s = f64::from(at) * 5e-5;
            let weight = if at == 0 { 1.0 } else { f64::from(2 + at % 2 * 2) };
            total += weight * (x * s - 0.5 * s * s).exp();
        }
        total * 5e-5 / 3.0
    };
    check(Value::ln_normal_cdf, &|x| ln_density(x) + ratio(x).ln(), &|x| 1.0 / ratio(x));
    check(Value::normal_cdf, &|x| ln_density(x).exp() * ratio(x), &|x| ln_density(x).exp());
}

#[test]
fn digamma_is_the_slope_of_ln_gamma() {
    let data = Data::new().with("x", [1e-3, 0.5, 1.0, 7.5, 1e6]);
    let [logs, slopes] = [Value::ln_gamma, Value::digamma]
        .map(|function| results(&data, |m| function(m.input("x", m.dim("points", ..)))));
    assert_relative_eq!(slopes[..5], logs[5..], epsilon = 1e-12, max_relative = 9e-13);
    let trigammas = [2.0, 6.0].map(|divisor| std::f64::consts::PI.powi(2) / divisor);
    assert_relative_eq!(slopes[6..8], trigammas[..], epsilon = 1e-12, max_relative = 9e-13);
}

#[test]
fn a_sum_of_nothing_is_zero_whatever_factor_its_terms_share() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        m.deterministic("total", (m.input("x", rows) * m.input("factor", ())).sum(rows));
    };
    let data = Data::new().with("x", [0.0; 0]).with("factor", f64::INFINITY);
    assert_eq!(*Svi::new(model, ()).build(&data).unwrap().value("total").unwrap(), [0.0]);
}
