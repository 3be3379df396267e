//! The lowered special functions against their definitions, over the whole range of f32.

use sumout_ir::{Compound, Graph, NodeId, Op, Precision, Role, Ty, lower_compounds, rounding};

/// `root`, a function of one input, at `x`, with each operation rounded to `precision`.
fn evaluate(graph: &Graph, root: NodeId, x: f64, precision: Precision) -> f64 {
    let mut values: Vec<f64> = vec![0.0; graph.node_count()];
    for node in graph.cone(&[root]) {
        let arg = |slot: usize| values[graph[node].args[slot].index()];
        let value: f64 = match &graph[node].op {
            Op::Const(bits) => f64::from_bits(*bits),
            Op::Input(_) => x,
            Op::Unary(function) => function.apply(arg(0)),
            Op::Binary(function) => function.apply(arg(0), arg(1)),
            Op::Select => arg(if arg(0) == 0.0 { 2 } else { 1 }),
            other => panic!("{other:?} is not lowered"),
        };
        values[node.index()] =
            if precision == Precision::F32 { (value as f32).into() } else { value };
    }
    values[root.index()]
}

fn lowered(function: Compound, precision: Precision) -> impl Fn(f64) -> f64 {
    let mut graph = Graph::default();
    let (_, x) = graph.add_input("x", &[], Ty::Float, Role::Parameter);
    let root: NodeId = graph.compound(function, x);
    let root: NodeId = lower_compounds(&mut graph, &[root], precision)[0];
    move |x| evaluate(&graph, root, x, precision)
}

/// The largest error from 1e-37 to 1e35, in roundings of the value or of `floor` if that is more.
fn worst_error(function: Compound, precision: Precision, floor: f64) -> f64 {
    let lowered = lowered(function, precision);
    let wide = (-8500..8000).map(|step| (step as f32 / 100.0).exp());
    let near_one = (1..12_000).map(|step| step as f32 / 1000.0);
    let error = |x: f32| {
        let x: f32 = if function == Compound::LogFactorialRest { x.floor() } else { x };
        let expected: f64 = function.apply(x.into());
        (lowered(x.into()) - expected).abs() / expected.abs().max(floor) / rounding(precision)
    };
    wide.chain(near_one).map(error).max_by(f64::total_cmp).expect("there are points")
}

#[test]
fn in_f32_each_is_within_a_few_roundings() {
    for (function, floor) in [
        (Compound::LogGamma, 1.0),
        (Compound::LogGammaRest, 1.0),
        (Compound::LogFactorialRest, 0.5),
        (Compound::DigammaRest, 0.0),
        (Compound::Softplus, 0.0),
        (Compound::Erfcx, 0.0),
    ] {
        let error: f64 = worst_error(function, Precision::F32, floor);
        println!("{function:?}: {error}");
        assert!(error < 4.0, "{function:?} is off by {error} roundings");
    }
    // Near 0, the derivative of the polynomial is steep, and magnifies the rounding of its argument.
    assert!(worst_error(Compound::ErfcxSlope, Precision::F32, 1e-30) < 12.0);
}

#[test]
fn in_f64_each_is_as_good_as_its_definition() {
    for function in [Compound::LogGamma, Compound::LogGammaRest, Compound::DigammaRest] {
        // The definitions subtract terms of up to 100, and take ln Γ from `statrs`, which is itself
        // off by 10 roundings at large arguments.
        let error: f64 = worst_error(function, Precision::F64, 100.0);
        println!("{function:?}: {error}");
        assert!(error < 16.0, "{function:?} is off by {error} roundings");
    }
}

#[test]
fn the_edges_are_those_of_the_definitions() {
    for precision in [Precision::F32, Precision::F64] {
        assert_eq!(lowered(Compound::LogGamma, precision)(0.0), f64::INFINITY);
        assert_eq!(lowered(Compound::LogGammaRest, precision)(0.0), f64::INFINITY);
        assert_eq!(lowered(Compound::LogFactorialRest, precision)(0.0), 0.0);
        use Compound::{DigammaRest, LogFactorialRest, LogGamma, LogGammaRest};
        for function in [LogGamma, LogGammaRest, LogFactorialRest, DigammaRest] {
            for x in [f64::NAN, f64::NEG_INFINITY, -20.5, -1.0, -0.5] {
                assert!(lowered(function, precision)(x).is_nan(), "{function:?} at {x}");
            }
        }
    }
}

#[test]
fn the_slope_of_erfcx_solves_its_differential_equation() {
    let erfcx = lowered(Compound::Erfcx, Precision::F64);
    let slope = lowered(Compound::ErfcxSlope, Precision::F64);
    // With this value at 0, the equation has no other solution.
    approx::assert_abs_diff_eq!(erfcx(0.0), 1.0, epsilon = 2e-14);
    for x in (0..2000).map(|step| f64::from(step) / 50.0) {
        let expected: f64 = 2.0 * x * erfcx(x) - std::f64::consts::FRAC_2_SQRT_PI;
        // The derivative of a fit loses up to the square of its degree.
        approx::assert_abs_diff_eq!(slope(x), expected, epsilon = 5e-12);
    }
}
