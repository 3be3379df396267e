//! `training.json`: the optimiser's path, and whole fits of mixtures.

use serde_json::Value as Json;
use sumout::Optimizer;
use sumout::prelude::*;

use crate::{Findings, common, list, load, number, numbers, text};

fn optimizer(name: &str, settings: &Json) -> Optimizer {
    let rate = number(&settings["lr"]);
    let betas = numbers(&settings["betas"]);
    macro_rules! with_settings {
        ($kind:ident) => {
            $kind::new(rate)
                .betas(betas[0], betas[1])
                .epsilon(number(&settings["eps"]))
                .weight_decay(number(&settings["weight_decay"]))
        };
    }
    match name {
        "Adam" => with_settings!(Adam).into(),
        "AdamW" => with_settings!(AdamW).into(),
        "ClippedAdam" => with_settings!(ClippedAdam)
            .clip(number(&settings["clip_norm"]))
            .decay_to(rate * number(&settings["lrd"]), 1)
            .into(),
        other => panic!("unknown optimiser {other}"),
    }
}

fn quartic(m: &Trace) {
    let rows = m.dim("rows", ..);
    let columns = rows.alias("columns");
    let x = m.param("x", rows, m.input("initial", rows));
    let ax = m.input("a", (rows, columns)).dot(x.rename(rows, columns), columns);
    m.factor(
        "objective",
        -(x * (0.5 * ax - m.input("b", rows)) + m.input("c", rows) * x.powi(4) / 4.0).sum(rows),
    );
}

#[test]
fn optimisers() {
    let oracle = &load("training.json")["optimisers"];
    let mut findings = Findings::default();
    let mut data = Data::new();
    for name in ["a", "b", "c", "initial"] {
        data = data.with(name, numbers(&oracle[name]));
    }
    for (precision, tolerance) in [(Precision::F64, 1e-12), (Precision::F32, 1e-5)] {
        for run in list(&oracle["runs"]) {
            let mut fit = Svi::new(quartic, ())
                .optimizer(optimizer(text(&run["optimiser"]), &run["settings"]))
                .device(common::device_for(precision))
                .precision(precision)
                .build(&data)
                .unwrap();
            for expected in list(&run["path"]) {
                fit.step().unwrap();
                findings.compare(
                    &format!("{precision:?} {}", run["settings"]),
                    &fit.value("x").unwrap(),
                    &numbers(expected),
                    tolerance,
                );
            }
        }
    }
    findings.finish();
}

fn mixture(m: &Trace) {
    let components = m.plate("components", ..);
    let points = m.plate("points", ..);
    let weights = m.sample("weights", Dirichlet::new(0.5, components));
    let scale = m.sample("scale", LogNormal::new(0.0, 2.0));
    let locs = components.sample("locs", Normal::new(0.0, 10.0));
    let z = points.sample("z", Categorical::new(weights, components));
    points.observe("x", Normal::new(locs.at(z), scale), m.input("x", points));
}

#[test]
fn mixtures() {
    let oracle = load("training.json");
    let mut findings = Findings::default();
    for (precision, [early, late, last]) in
        [(Precision::F64, [1e-11, 1e-7, 1e-6]), (Precision::F32, [5e-5, 5e-3, 5e-2])]
    {
        for case in list(&oracle["mixtures"]) {
            let data = Data::new()
                .with("x", numbers(&case["data"]))
                .size("components", number(&case["components"]) as usize);
            let svi =
                Svi::new(mixture, AutoDelta::new()).optimizer(optimizer("Adam", &case["settings"]));
            let mut fit = svi
                .device(common::device_for(precision))
                .precision(precision)
                .build(&data)
                .unwrap();
            for (name, value) in case["initial"].as_object().unwrap() {
                fit.set(name, numbers(value)).unwrap();
            }
            for (step, expected) in numbers(&case["losses"]).into_iter().enumerate() {
                let what = format!("{precision:?} {} step {step}", case["name"]);
                findings.compare(
                    &what,
                    &[fit.step().unwrap()],
                    &[expected],
                    if step < 100 { early } else { late },
                );
            }
            for (name, expected) in case["final"].as_object().unwrap() {
                findings.compare(
                    &format!("{precision:?} {} {name}", case["name"]),
                    &fit.value(name).unwrap(),
                    &numbers(expected),
                    last,
                );
            }
        }
    }
    findings.finish();
}
