//! `distributions.json`: log densities and their gradients.

use serde_json::Value as Json;
use sumout::Expression;
use sumout::prelude::*;

use crate::{Findings, common, list, load, numbers, text};

const FAMILIES: [&str; 13] = [
    "Normal",
    "LogNormal",
    "HalfNormal",
    "HalfCauchy",
    "Uniform",
    "Gamma",
    "Beta",
    "Dirichlet",
    "Bernoulli.probs",
    "Bernoulli.logits",
    "Categorical.probs",
    "Categorical.logits",
    "Poisson",
];

fn log_prob(m: &Trace, family: &str) -> Value {
    let scalar = |name: &str| m.input(name, ());
    let event = || m.dim("event", ..);
    let vector = |name: &str| m.input(name, event());
    let x = || scalar("value");
    match family {
        "Normal" => Normal::new(scalar("loc"), scalar("scale")).log_prob(x()),
        "LogNormal" => LogNormal::new(scalar("loc"), scalar("scale")).log_prob(x()),
        "HalfNormal" => HalfNormal::new(scalar("scale")).log_prob(x()),
        "HalfCauchy" => HalfCauchy::new(scalar("scale")).log_prob(x()),
        "Uniform" => Uniform::new(scalar("low"), scalar("high")).log_prob(x()),
        "Gamma" => Gamma::new(scalar("concentration"), scalar("rate")).log_prob(x()),
        "Beta" => Beta::new(scalar("concentration1"), scalar("concentration0")).log_prob(x()),
        "Dirichlet" => Dirichlet::new(vector("concentration"), event()).log_prob(vector("value")),
        "Bernoulli.probs" => Bernoulli::new(scalar("probs")).log_prob(x()),
        "Bernoulli.logits" => Bernoulli::logits(scalar("logits")).log_prob(x()),
        "Categorical.probs" => Categorical::new(vector("probs"), event()).log_prob(x()),
        "Categorical.logits" => Categorical::logits(vector("logits"), event()).log_prob(x()),
        "Poisson" => Poisson::new(scalar("rate")).log_prob(x()),
        other => panic!("unknown distribution {other}"),
    }
}

fn check(family: &str, point: &Json, precision: Precision, findings: &mut Findings) {
    let parameters = point["params"].as_object().unwrap();
    let data = parameters
        .iter()
        .fold(Data::new().with("value", numbers(&point["value"])), |data, (name, value)| {
            data.with(name, numbers(value))
        });
    let evaluation = Expression::new(|m| log_prob(m, family))
        .device(common::device())
        .precision(precision)
        .evaluate(&data)
        .unwrap();
    let (for_density, for_gradient) = match (text(&point["tag"]), precision) {
        ("ordinary", Precision::F64) => (1e-11, 1e-9),
        ("ordinary", _) => (2e-5, 1e-4),
        (_, Precision::F64) => (1e-8, 1e-6),
        _ => (1e-3, 1e-3),
    };
    let what = format!("{family} {} at {} ({})", point["params"], point["value"], point["note"]);
    findings.compare(&what, evaluation.value(), &numbers(&point["log_prob"]), for_density);
    for (name, expected) in point["grad"].as_object().into_iter().flatten() {
        findings.compare(
            &format!("{what}, gradient in {name}"),
            evaluation.gradient(name).unwrap(),
            &numbers(expected),
            for_gradient,
        );
    }
}

fn check_all(precision: Precision) {
    let (oracle, mut findings) = (load("distributions.json"), Findings::default());
    for family in FAMILIES {
        list(&oracle["distributions"][family])
            .iter()
            .for_each(|point| check(family, point, precision, &mut findings));
    }
    findings.finish();
}

#[test]
fn in_f64() {
    check_all(Precision::F64);
}

#[test]
fn in_f32() {
    check_all(Precision::F32);
}
