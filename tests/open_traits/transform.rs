//! A transform of a user's, which falls where the usual ones rise.

use approx::assert_relative_eq;
use sumout::Expression;
use sumout::distributions::Transform;
use sumout::prelude::*;

struct Reciprocal;

impl Transform for Reciprocal {
    fn forward(&self, x: Value) -> Value {
        1.0 / x
    }

    fn inverse(&self, y: Value) -> Value {
        1.0 / y
    }

    fn log_slope(&self, x: Value) -> Value {
        -2.0 * x.ln()
    }
}

#[test]
fn it_has_the_density_the_cdf_and_the_quantiles_of_its_closed_form() {
    // The reciprocal of an exponential has P(Y ≤ y) = exp(-rate / y).
    let value = |function: fn(&dyn Distribution, Value) -> Value, at: f64| {
        let expression = Expression::new(|m| {
            function(&Exponential::new(3.0).transformed(Reciprocal), m.input("at", ()))
        });
        let data = Data::new().with("at", at);
        expression.precision(Precision::F64).evaluate(&data).unwrap().value()[0]
    };
    assert_relative_eq!(value(|d, y| d.log_prob(y), 2.0), f64::ln(0.75) - 1.5, epsilon = 1e-14);
    assert_relative_eq!(value(|d, y| d.log_cdf(y), 2.0), -1.5, epsilon = 1e-14);
    assert_relative_eq!(value(|d, p| d.inverse_log_cdf(p), -1.5), 2.0, epsilon = 1e-14);
    assert_eq!(value(|d, y| d.log_cdf(y), -2.0), f64::NEG_INFINITY);
}

#[test]
fn it_serves_in_a_guide() {
    let model = |m: &Trace| {
        let variance = m.sample("variance", InverseGamma::new(3.0, 2.0));
        m.observe("y", Normal::new(0.0, variance.sqrt()), 2.0);
    };
    let guide = |g: &Trace| {
        let rate = g.param_in("rate", (), 1.0, Constraint::Positive);
        g.sample("variance", Gamma::new(3.5, rate).transformed(Reciprocal));
    };
    let adam = Adam::new(0.05).decay_to(0.001, 1000);
    let mut fit = Svi::new(model, guide).optimizer(adam).particles(32).build(&Data::new()).unwrap();
    fit.run(1000).unwrap();
    // The posterior is conjugate, with the rate 2 + y² / 2.
    assert_relative_eq!(fit.value("rate").unwrap()[0], 4.0, max_relative = 0.03);
}
