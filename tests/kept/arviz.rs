//! The groups that ArviZ asks for hold what the queries give. `.ci/arviz_check.py` has ArviZ read them.

use std::path::Path;

use serde_json::Value as Json;
use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind};

use crate::common::normals;

const ROWS: usize = 60;

/// An input has the name of its plate, and no site is in alphabetical order.
fn sales(m: &Trace, spread: f64) {
    let shops = m.plate("shops", ..);
    let time = m.plate("time", ..);
    let slope = m.sample("slope", Normal::new(0.0, spread));
    let level = shops.sample("level", Normal::new(0.0, 2.0));
    let mean = level.at(m.indices("shop", time, shops)) + slope * m.input("time", time);
    let noise = m.sample("noise", HalfNormal::new(1.0));
    time.mask(m.present("y", time)).observe("y", Normal::new(mean, noise), m.input("y", time));
    time.observe(
        "calls",
        Poisson::new(m.sample("busy", Gamma::new(2.0, 0.5))),
        m.input("calls", time),
    );
}

fn data() -> Data<'static> {
    let noise = normals(ROWS, 3);
    let time = |row: usize| row as f64 / 30.0 - 1.0;
    let y =
        |row: usize| (row % 10 != 3).then(|| (row % 3) as f64 + 2.0 * time(row) + 0.5 * noise[row]);
    Data::new()
        .with("shop", Column::of_labels((0..ROWS).map(|row| ["west", "Köln", "east"][row % 3])))
        .with("time", Vec::from_iter((0..ROWS).map(time)))
        .with("y", Vec::from_iter((0..ROWS).map(y)))
        .with("calls", Vec::from_iter((0..ROWS).map(|row| row * row % 7)))
}

fn metadata(store: &Path, file: &str) -> Json {
    let index: Json =
        serde_json::from_slice(&std::fs::read(store.join(".zmetadata")).unwrap()).unwrap();
    index["metadata"][file].clone()
}

/// The numbers of an array whose draws of one chain are in one file.
fn numbers(store: &Path, array: &str, file: &str) -> Vec<f64> {
    let bytes = std::fs::read(store.join(array).join(file)).unwrap();
    let [words, longs] = [4, 8].map(|width| bytes.chunks(width));
    match metadata(store, &format!("{array}/.zarray"))["dtype"].as_str().unwrap() {
        "<f4" => words.map(|own| f32::from_le_bytes(own.try_into().unwrap()).into()).collect(),
        "<i4" => words.map(|own| i32::from_le_bytes(own.try_into().unwrap()).into()).collect(),
        "<i8" => longs.map(|own| i64::from_le_bytes(own.try_into().unwrap()) as f64).collect(),
        _ => longs.map(|own| f64::from_le_bytes(own.try_into().unwrap())).collect(),
    }
}

#[test]
fn each_group_of_a_guide_is_its_query() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path();
    let mut fit = Svi::new(|m: &Trace| sales(m, 5.0), AutoNormal::new()).build(&data()).unwrap();
    let mut posterior = fit.posterior().with_draws(7);
    posterior.write_arviz(store).unwrap();
    assert!(posterior.warnings().is_empty(), "{:?}", posterior.warnings());

    assert_eq!(
        *Draws::open(store).unwrap().get("level").unwrap(),
        *posterior.draws("level").unwrap()
    );
    assert_eq!(
        numbers(store, "posterior_predictive/calls", "0.0.0"),
        *posterior.predictive("calls").unwrap()
    );
    assert_eq!(
        numbers(store, "prior/level", "0.0.0"),
        *posterior.prior_predictive("level").unwrap()
    );
    assert_eq!(
        numbers(store, "prior_predictive/y", "0.0.0"),
        *posterior.prior_predictive("y").unwrap()
    );
    let all = posterior.log_likelihood("y").unwrap();
    let counted = all.iter().enumerate().filter(|(at, _)| at % 10 != 3).map(|(_, &own)| own);
    assert_eq!(numbers(store, "log_likelihood/y", "0.0.0"), Vec::from_iter(counted));

    assert!(numbers(store, "observed_data/y", "0")[3].is_nan());
    assert_eq!(numbers(store, "observed_data/calls", "0")[..4], [0.0, 1.0, 4.0, 2.0]);
    assert_eq!(numbers(store, "constant_data/shop", "0")[..4], [0.0, 1.0, 2.0, 0.0]);
    assert_eq!(numbers(store, "constant_data/time_data", "0")[0], -1.0);
    assert!(metadata(store, "constant_data/y/.zarray").is_null());
    assert_eq!(metadata(store, "prior/shops/.zarray")["dtype"], "<U4");
}

#[test]
fn kept_draws_keep_their_chains_when_they_are_thinned() {
    let model = |m: &Trace| {
        _ = m.observe("y", Normal::new(m.sample("mean", Flat::new(Constraint::Real)), 1.0), 0.0)
    };
    let chains = [[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]];
    let draws = sumout::Density::new(model).build(&Data::new()).unwrap().draws(&chains).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut posterior = draws.posterior(model, &Data::new()).unwrap().with_draws(4);
    posterior.write_arviz(folder.path()).unwrap();
    let opened = Draws::open(folder.path()).unwrap();
    assert_eq!((opened.chains(), &opened.get("mean").unwrap()[..]), (2, &[1.0, 3.0, 5.0, 7.0][..]));
    let scores = numbers(folder.path(), "log_likelihood/y", "1.0");
    assert!((scores[0] - scores[1] - (49.0 - 25.0) / 2.0).abs() < 1e-9);

    // A flat prior has no draws.
    assert!(metadata(folder.path(), "prior/.zgroup").is_null());
    assert!(
        posterior
            .warnings()
            .iter()
            .any(|own| (own.kind(), own.site()) == (WarningKind::Ignored, "mean"))
    );
}

#[test]
fn normal_sites_that_are_summed_out_are_in_the_store() {
    let model = |m: &Trace| {
        let mean = m.sample("mean", Normal::new(0.0, 1.0).summed_out());
        m.observe("y", Normal::new(mean, 1.0), 3.0);
    };
    let folder = tempfile::tempdir().unwrap();
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    fit.posterior().with_draws(2000).write_arviz(folder.path()).unwrap();
    assert!((Draws::open(folder.path()).unwrap().mean("mean").unwrap()[0] - 1.5).abs() < 0.05);
    assert!(!metadata(folder.path(), "prior/mean/.zarray").is_null());
}

#[cfg(feature = "nuts")]
#[test]
fn a_posterior_keeps_the_doubts_and_the_chains_of_its_run() {
    let model = |m: &Trace| {
        let x = m.sample("x", Normal::new(0.0, 2.0));
        m.observe("square", Normal::new(x.square(), 0.1), 4.0);
    };
    let draws = Nuts::new(model).tune(200).draws(200).run(&Data::new()).unwrap();
    let mut posterior = draws.posterior(model, &Data::new()).unwrap();
    assert_eq!(posterior.warnings()[0].kind(), WarningKind::Modes);
    assert_eq!(posterior.summary().unwrap().to_string(), draws.summary().unwrap().to_string());
}

#[test]
fn a_failure_leaves_the_folder_empty() {
    let model = |m: &Trace| {
        _ = m.observe("a/b", Normal::new(m.sample("mean", Normal::new(0.0, 1.0)), 1.0), 0.0)
    };
    let folder = tempfile::tempdir().unwrap();
    let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new()).unwrap();
    assert_eq!(fit.posterior().write_arviz(folder.path()).unwrap_err().kind(), ErrorKind::File);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[cfg(feature = "nuts")]
#[test]
#[ignore = "it writes the stores that .ci/arviz_check.py reads"]
fn stores_for_python() {
    let folder = std::path::PathBuf::from(std::env::var_os("SUMOUT_STORES").unwrap());
    let mut scores = serde_json::Map::new();
    let mut write = |name: &str, mut posterior: sumout::Posterior| {
        posterior.write_arviz(folder.join(format!("{name}.zarr"))).unwrap();
        let loo = posterior.loo("y").unwrap();
        scores.insert(name.into(), [loo.elpd, loo.standard_error, loo.effective_parameters].into());
    };
    for (name, spread) in [("run", 5.0), ("tight", 0.05)] {
        let model = |m: &Trace| sales(m, spread);
        let draws = Nuts::new(model).chains(2).tune(300).draws(500).run(&data()).unwrap();
        write(name, draws.posterior(model, &data()).unwrap());
    }
    let mut fit = Svi::new(|m: &Trace| sales(m, 5.0), AutoNormal::new()).fit(&data()).unwrap();
    write("guide", fit.posterior().with_draws(1000));
    std::fs::write(folder.join("loo.json"), Json::from(scores).to_string()).unwrap();
}
