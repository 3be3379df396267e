//! `criticism.json`. The numbers enter as the positions of a model that passes them through.

use sumout::prelude::*;
use sumout::{Density, Draws};

use crate::{Findings, common, list, load, number, numbers, text};

/// Any observation has this log density.
struct Given(Value);

impl Distribution for Given {
    fn support(&self) -> Constraint {
        Constraint::Real
    }

    fn log_density(&self, _: Value) -> Value {
        self.0
    }
}

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    rows.observe("y", Given(rows.sample("x", Flat::new(Constraint::Real))), 0.0);
}

fn draws(chains: &[Vec<f64>], data: &Data, precision: Precision, device: Device) -> Draws {
    Density::new(model)
        .device(device)
        .precision(precision)
        .build(data)
        .unwrap()
        .draws(chains)
        .unwrap()
}

// The inputs are exact in f32 and the arithmetic is in f64, so both precisions meet this bound.
const TOLERANCE: f64 = 1e-8;

#[test]
fn waic_and_loo() {
    let document = load("criticism.json");
    let mut findings = Findings::default();
    for (case, precision) in list(&document["predictive"])
        .iter()
        .flat_map(|case| [Precision::F64, Precision::F32].map(move |precision| (case, precision)))
    {
        let data = Data::new().size("rows", list(&case["log_likelihood"][0]).len());
        let draws = draws(
            &[numbers(&case["log_likelihood"])],
            &data,
            precision,
            common::device_for(precision),
        );
        let mut posterior = draws.posterior(model, &data).unwrap();
        for (method, estimate) in
            [("waic", posterior.waic("y").unwrap()), ("loo", posterior.loo("y").unwrap())]
        {
            let what = format!("{} {method}", text(&case["name"]));
            let expected = &case[method];
            let totals = ["elpd", "se", &format!("p_{method}")].map(|key| number(&expected[key]));
            findings.compare(
                &what,
                &[estimate.elpd, estimate.standard_error, estimate.effective_parameters],
                &totals,
                TOLERANCE,
            );
            findings.compare(
                &what,
                &estimate.pointwise,
                &numbers(&expected["pointwise"]),
                TOLERANCE,
            );
            if method == "loo" {
                findings.compare(
                    &what,
                    &estimate.pareto_k.unwrap(),
                    &numbers(&expected["pareto_k"]),
                    TOLERANCE,
                );
            }
        }
    }
    findings.finish();
}

#[test]
fn chains() {
    let document = load("criticism.json");
    let mut findings = Findings::default();
    for (case, precision) in list(&document["chains"])
        .iter()
        .flat_map(|case| [Precision::F64, Precision::F32].map(move |precision| (case, precision)))
    {
        let draws = draws(
            &list(&case["draws"]).iter().map(numbers).collect::<Vec<_>>(),
            &Data::new().size("rows", 1),
            precision,
            Device::Cpu,
        );
        for hdi in list(&case["hdi"]) {
            let row = draws.summary_of(["x"], number(&hdi["prob"])).unwrap().rows.remove(0);
            let expected = ["rhat", "ess_bulk", "ess_tail", "ess_mean", "mcse_mean"]
                .map(|key| number(&case[key]));
            findings.compare(
                text(&case["name"]),
                &[row.r_hat, row.ess_bulk, row.ess_tail, (row.sd / row.mcse).powi(2), row.mcse],
                &expected,
                TOLERANCE,
            );
            findings.compare(text(&case["name"]), &row.hdi, &numbers(&hdi["interval"]), TOLERANCE);
        }
    }
    findings.finish();
}
