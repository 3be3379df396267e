//! `enumeration.json`: losses, gradients, marginals, MAP assignments and refusals.

use std::collections::HashMap;

use serde_json::Value as Json;
use sumout::ErrorKind;
use sumout::prelude::*;

use crate::{Findings, common, list, load, number, numbers, text};

/// An argument of a distribution.
struct Argument {
    value: Value,
    event: Option<Dim>,
}

/// Declares the sites of one side of a case.
struct Builder<'a> {
    m: &'a Trace,
    case: &'a Json,
    /// The discrete sites so far.
    values: HashMap<&'a str, Value>,
}

impl<'a> Builder<'a> {
    fn plate(&self, name: &str) -> Plate {
        let spec = &self.case["plates"][name];
        let whole = self.m.plate(name, number(&spec["size"]) as usize);
        if spec["subsample"].is_null() {
            whole
        } else {
            whole.subsample(&format!("{name} batch"), ..)
        }
    }

    /// `table` over `dims`, looked up along the axes that are sites or plates.
    fn look_up(&self, mut table: Value, dims: &[Dim], axes: &Json) -> Argument {
        let mut event = None;
        for (&dim, axis) in dims.iter().zip(list(axes).iter().map(text)) {
            match self.values.get(axis) {
                Some(&parent) => table = table.at_dim(dim, parent),
                None if axis == "event" => event = Some(dim),
                None => table = table.at_dim(dim, self.plate(axis)),
            }
        }
        Argument { value: table, event }
    }

    fn argument(&self, argument: &Json) -> Argument {
        let name = text(&argument["param"]);
        let shape = numbers(&self.case["params"][name]["shape"]);
        let dims: Vec<Dim> = shape
            .iter()
            .enumerate()
            .map(|(axis, &size)| self.m.dim(&format!("{name} {axis}"), size as usize))
            .collect();
        let parameter = self.m.param(
            name,
            &dims[..],
            self.m.constant(&dims[..], numbers(&self.case["params"][name]["values"])),
        );
        self.look_up(parameter, &dims, &argument["axes"])
    }

    fn table(&self, table: &Json) -> Value {
        let dims: Vec<Dim> = list(&table["axes"])
            .iter()
            .map(|axis| {
                self.m.dim(text(axis), number(&self.case["plates"][text(axis)]["size"]) as usize)
            })
            .collect();
        let values = self.m.constant(&dims[..], numbers(&table["values"]));
        self.look_up(values, &dims, &table["axes"]).value
    }

    fn declare(&mut self, site: &'a Json, scope: Scope, distribution: impl Distribution) {
        let name = text(&site["name"]);
        let value = if site["obs"].is_null() {
            scope.sample(name, distribution)
        } else {
            scope.observe(name, distribution, self.table(&site["obs"]))
        };
        self.values.insert(name, value);
    }

    fn trace(m: &'a Trace, case: &'a Json, side: &str) {
        let mut builder = Self { m, case, values: HashMap::new() };
        for site in list(&case[side]) {
            let mut scope = m.scale(number(&site["scale"]));
            for plate in list(&site["plates"]) {
                scope = scope.cross(builder.plate(text(plate)));
            }
            if !site["mask"].is_null() {
                scope = scope.mask(builder.table(&site["mask"]).eq(1.0));
            }
            let args: Vec<_> =
                list(&site["args"]).iter().map(|argument| builder.argument(argument)).collect();
            let first = args[0].value;
            match text(&site["dist"]) {
                "categorical" => {
                    builder.declare(site, scope, Categorical::logits(first, args[0].event.unwrap()))
                }
                "bernoulli" => builder.declare(site, scope, Bernoulli::logits(first)),
                "normal" => builder.declare(site, scope, Normal::new(first, args[1].value.exp())),
                "poisson" => builder.declare(site, scope, Poisson::new(first.exp())),
                other => panic!("unknown distribution {other}"),
            }
        }
    }
}

fn refusal(name: &str) -> ErrorKind {
    match name {
        "intractable_plates" => ErrorKind::IntractablePlates,
        "enumerated_outside_subsample" => ErrorKind::EnumeratedOutsideSubsample,
        "scale_mismatch" => ErrorKind::ScaleMismatch,
        "enumerated_outside_guide_plate" => ErrorKind::EnumeratedOutsideGuidePlate,
        "dependence_leaves_plate" => ErrorKind::DependenceLeavesPlate,
        "guide_site_not_in_model" => ErrorKind::GuideSiteNotInModel,
        other => panic!("unknown refusal {other}"),
    }
}

fn check(
    case: &Json,
    device: Device,
    precision: Precision,
    findings: &mut Findings,
) -> sumout::Result<()> {
    let name = text(&case["name"]);
    let expect = &case["expect"];
    let subsampled =
        case["plates"].as_object().unwrap().iter().filter(|(_, spec)| !spec["subsample"].is_null());
    let mut data = Data::new();
    for (plate, spec) in subsampled.filter(|(plate, _)| {
        format!("{}{}", case["model"], case["guide"]).contains(&format!("{plate:?}"))
    }) {
        data = data.with(&format!("{plate} batch"), numbers(&spec["subsample"]));
    }
    let svi = Svi::new(
        |m| Builder::trace(m, case, "model"),
        |g: &Trace| Builder::trace(g, case, "guide"),
    );
    let built = svi.device(device).precision(precision).build(&data);
    if let Some(expected) = expect.get("error") {
        let refused = built.as_ref().is_err_and(|error| {
            error.kind() == refusal(text(expected))
                && error.site().is_some()
                && error.location().is_some()
        });
        findings.expect(refused, || format!("{name}: {built:?}, not {expected}"));
        return Ok(());
    }

    let tolerance = match (precision, text(&case["family"])) {
        (Precision::F64, _) => 1e-9,
        (_, "far") => 5e-3,
        _ => 1e-4,
    };
    let mut fit = built?;
    let evaluation = fit.loss_and_gradients()?;
    findings.compare(
        &format!("{name} loss"),
        evaluation.value(),
        &numbers(&expect["loss"]),
        tolerance,
    );
    let entries = |key: &str| expect[key].as_object().into_iter().flatten();
    for (parameter, expected) in entries("grads") {
        findings.compare(
            &format!("{name} gradient {parameter}"),
            evaluation.gradient(parameter)?,
            &numbers(expected),
            tolerance,
        );
    }
    for (site, expected) in entries("marginals") {
        let marginals = fit.posterior().marginals(site)?;
        let rows: Vec<&[f64]> = marginals.chunks(marginals.dims().last().unwrap().1).collect();
        assert_eq!(rows.len(), list(expected).len());
        for (actual, expected) in
            rows.into_iter().zip(list(expected)).filter(|(_, expected)| !expected.is_null())
        {
            findings.compare(
                &format!("{name} marginal {site}"),
                actual,
                &numbers(expected),
                tolerance,
            );
        }
    }
    for (site, expected) in entries("map") {
        let actual: Vec<f64> =
            fit.posterior().most_likely(site)?.iter().map(|&value| value as f64).collect();
        let expected: Vec<f64> = numbers(expected)
            .into_iter()
            .map(|value| if value.is_nan() { 0.0 } else { value })
            .collect();
        findings.compare(&format!("{name} MAP {site}"), &actual, &expected, 0.0);
    }
    Ok(())
}

fn check_all(device: Device, precision: Precision) {
    let mut findings = Findings::default();
    // A software GPU takes seconds to compile each case, so CI gives it a sample.
    let stride = std::env::var("SUMOUT_TEST_EVERY").map_or(1, |every| every.parse().unwrap());
    for case in list(&load("enumeration.json")["cases"]).iter().step_by(stride) {
        let outcome = check(case, device, precision, &mut findings);
        findings.expect(outcome.is_ok(), || format!("{}: {outcome:?}", case["name"]));
    }
    findings.finish();
}

#[test]
fn in_f64() {
    check_all(common::device_for(Precision::F64), Precision::F64);
}

#[test]
fn in_f32() {
    check_all(common::device(), Precision::F32);
}

#[test]
fn on_the_reference_evaluator() {
    check_all(Device::Reference, Precision::F64);
}
