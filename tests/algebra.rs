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

/// A positive definite matrix for each of three rows, with its sides, and a vector for each.
fn matrices(m: &Trace, size: Option<usize>) -> (Value, [Dim; 2], Value) {
    let batch = m.dim("batch", 3);
    let rows = size.map_or_else(|| m.dim("rows", ..), |size| m.dim("rows", size));
    let columns = rows.alias("columns");
    let inner = rows.alias("inner");
    let root = m.input("root", (batch, rows, inner));
    let matrix =
        root.dot(root.rename(rows, columns), inner) + rows.positions().eq(columns.positions());
    (matrix, [rows, columns], m.input("x", (batch, rows)))
}

#[test]
fn symmetric_solves_determinants_and_normals_agree_with_the_factor() {
    type Form = fn(Value, [Dim; 2], Value) -> Value;
    let pairs: [[Form; 2]; 4] = [
        [
            |a, [rows, columns], x| {
                a.dot(x.solve_symmetric(a, rows, columns).rename(rows, columns), columns)
            },
            |_, _, x| x,
        ],
        [
            |a, [rows, columns], _| a.log_determinant(rows, columns),
            |a, [rows, columns], _| {
                2.0 * a.cholesky(rows, columns).rename(columns, rows).ln().sum(rows)
            },
        ],
        [
            |a, [rows, columns], x| {
                MultivariateNormal::from_covariance(0.3, a, rows, columns).log_prob(x)
            },
            |a, [rows, columns], x| {
                let factor = a.cholesky(rows, columns);
                let noise = (x - 0.3).solve_lower(factor, rows, columns);
                (Normal::new(0.0, 1.0).log_prob(noise) - factor.rename(columns, rows).ln())
                    .sum(rows)
            },
        ],
        [
            |a, [rows, columns], x| {
                MultivariateNormal::from_precision(0.0, a, rows, columns).log_prob(x)
            },
            |a, [rows, columns], x| {
                let square = a.dot(x.rename(rows, columns), columns).dot(x, rows);
                let constant = rows.size() * std::f64::consts::TAU.ln();
                0.5 * (a.log_determinant(rows, columns) - square - constant)
            },
        ],
    ];
    for (size, is_fixed) in [(1, true), (4, true), (4, false), (19, true), (70, false)] {
        let data = Data::new().with("x", normals(3 * size, 1));
        let data = data.with("root", normals(3 * size * size, 2)).size("rows", size);
        for pair in pairs {
            let [found, expected] = pair.map(|form| {
                results(&data, |m| {
                    let (matrix, sides, x) = matrices(m, is_fixed.then_some(size));
                    (0.1 * form(matrix, sides, x)).sin()
                })
            });
            assert_relative_eq!(found[..], expected[..], epsilon = 1e-9, max_relative = 9e-10);
        }
    }
}

#[test]
fn the_adjoints_of_factors_and_solves_are_their_finite_differences() {
    for (size, is_fixed) in [(3, true), (3, false), (11, true)] {
        let at = |root: &[f64]| {
            let data = Data::new().with("x", normals(3 * size, 1)).with("root", root);
            let expression = Expression::new(|m| {
                let (matrix, [rows, columns], x) = matrices(m, is_fixed.then_some(size));
                let factor = matrix.cholesky(rows, columns);
                let solved = x.solve_lower(factor, rows, columns)
                    * x.cos().solve_lower_transposed(factor, rows, columns);
                (factor + solved).sin().sum((m.dim("batch", 3), rows, columns))
            });
            expression.precision(Precision::F64).evaluate(&data.size("rows", size)).unwrap()
        };
        let root = normals(3 * size * size, 2);
        let direction = normals(root.len(), 3);
        let [below, above] = [-1e-6, 1e-6].map(|step| {
            let moved: Vec<f64> = root.iter().zip(&direction).map(|(x, d)| x + step * d).collect();
            at(&moved).value()[0]
        });
        let evaluation = at(&root);
        let slopes = evaluation.gradient("root").unwrap().iter().zip(&direction);
        let slope: f64 = slopes.map(|(slope, d)| slope * d).sum();
        assert_relative_eq!(slope, (above - below) / 2e-6, max_relative = 1e-6);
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
