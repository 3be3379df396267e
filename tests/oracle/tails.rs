//! `tails.json`: distribution functions and their inverses, with their gradients.

use serde_json::Value as Json;
use sumout::prelude::*;
use sumout::{Evaluation, Expression};

use crate::distributions::family;
use crate::{Findings, common, list, load, number, text};

/// All the points of one family, which are evaluated at once.
struct Table<'a> {
    name: &'a str,
    points: &'a [Json],
    precision: Precision,
}

impl Table<'_> {
    /// `function` of the family, of whether the smaller tail is the lower, and of `argument`.
    fn evaluate(
        &self,
        argument: &str,
        function: impl Fn(&dyn Distribution, Value, Value) -> Value,
    ) -> Evaluation {
        let column = |pick: &dyn Fn(&Json) -> f64| self.points.iter().map(pick).collect::<Vec<_>>();
        let mut data = Data::new()
            .with("argument", column(&|point| number(&point[argument])))
            .with("is lower", column(&|point| f64::from(point["side"] == "below")));
        for name in self.points[0]["params"].as_object().unwrap().keys() {
            data = data.with(name, column(&|point| number(&point["params"][name])));
        }
        let expression = Expression::new(|m| {
            let points = m.dim("points", ..);
            let distribution = family(m, self.name, &[points]);
            function(&*distribution, m.flags("is lower", points), m.input("argument", points))
        });
        let device = common::device_for(self.precision);
        expression.device(device).precision(self.precision).evaluate(&data).unwrap()
    }

    /// For a log tail, and for a gradient.
    fn tolerances(&self, point: &Json) -> (f64, f64) {
        match (text(&point["tag"]), self.precision) {
            ("ordinary", Precision::F64) => (1e-11, 1e-9),
            ("ordinary", _) => (2e-5, 1e-4),
            (_, Precision::F64) => (1e-9, 1e-7),
            _ => (2e-4, 1e-3),
        }
    }

    fn check_tails(&self, findings: &mut Findings) {
        let tail = |distribution: &dyn Distribution, is_lower: Value, x: Value| {
            is_lower.select(distribution.log_cdf(x), distribution.log_survival(x))
        };
        let smaller = self.evaluate("value", tail);
        let larger = self.evaluate("value", |own, is_lower, x| tail(own, !is_lower, x).detach());
        for (at, point) in self.points.iter().enumerate() {
            let what = format!("{} {point}", self.name);
            let (for_tail, for_gradient) = self.tolerances(point);
            let expected = number(&point["log_tail"]);
            findings.compare(&what, &[smaller.value()[at]], &[expected], for_tail);
            // The larger tail is near 0, and must still tell how large the smaller is.
            if expected > -80.0 {
                let implied = (-larger.value()[at].exp_m1()).ln();
                findings.compare(&format!("{what}, complement"), &[implied], &[expected], for_tail);
            }
            for (name, slope) in point["grad"].as_object().unwrap() {
                let (input, size) = match name.as_str() {
                    "value" => ("argument", number(&point["value"])),
                    name => (name, number(&point["params"][name])),
                };
                // In these units, the slope in a parameter of a million is not too small to test.
                let unit = size.abs().max(1.0).sqrt();
                let found = smaller.gradient(input).unwrap()[at] * unit;
                let what = format!("{what}, gradient in {name}");
                findings.compare(&what, &[found], &[number(slope) * unit], for_gradient);
            }
        }
    }

    fn check_inverses(&self, findings: &mut Findings) {
        let found = self.evaluate("log_tail", |distribution, is_lower, log_p| {
            let lower = distribution.inverse_log_cdf(log_p);
            is_lower.select(lower, distribution.inverse_log_survival(log_p))
        });
        let rounding = if self.precision == Precision::F64 { 2e-16 } else { 1.2e-7 };
        for (at, point) in self.points.iter().enumerate() {
            let what = format!("{} {point}, inverse", self.name);
            let (for_tail, for_gradient) = self.tolerances(point);
            let value = number(&point["value"]);
            let miss = found.value()[at] - value;
            if point["grad"]["value"].is_null() {
                // The count's own tail is on the edge between it and the next.
                findings.expect(miss == 0.0 || miss == 1.0, || format!("{what}: off by {miss}"));
                continue;
            }
            let slope = number(&point["grad"]["value"]);
            let size = number(&point["log_tail"]).abs().max(1.0);
            let bound = (for_tail * size / slope).abs() + 4.0 * rounding * value.abs();
            findings.expect(miss.abs() <= bound, || format!("{what}: off by {miss}"));
            for name in point["params"].as_object().unwrap().keys() {
                if point["tag"] == "ordinary" {
                    let implicit = -number(&point["grad"][name]) / slope;
                    let gradient = found.gradient(name).unwrap()[at];
                    let what = format!("{what}, gradient in {name}");
                    findings.compare(&what, &[gradient], &[implicit], for_gradient);
                }
            }
        }
    }
}

fn check(precision: Precision) {
    let oracle = load("tails.json");
    let mut findings = Findings::default();
    // A software GPU takes seconds to compile each family, so CI gives it a sample.
    let stride = std::env::var("SUMOUT_TEST_EVERY").map_or(1, |every| every.parse().unwrap());
    for (name, points) in oracle.as_object().unwrap().iter().step_by(stride) {
        let table = Table { name, points: list(points), precision };
        table.check_tails(&mut findings);
        table.check_inverses(&mut findings);
    }
    findings.finish();
}

#[test]
fn in_f64() {
    check(Precision::F64);
}

#[test]
fn in_f32() {
    check(Precision::F32);
}
