//! A bad file gives an error that names it, and the fit stays whole.

use std::fs;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{Error, ErrorKind, Parquet, Result};

use crate::writing::{batch, by_shop, floats, folder_of_sales, sales, write};

fn build(folder: &Path) -> Result<Fit> {
    let data = Parquet::open(folder)?.buffer_bytes(0).stream("rows", 100);
    Svi::new(by_shop, AutoNormal::new()).build(&data)
}

#[track_caller]
fn assert_names(error: Error, file: &str, cause: &str) {
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::File, "{text}");
    assert!(text.contains(file) && text.contains(cause), "{text}");
}

#[test]
fn a_cut_file_and_one_of_another_schema_are_refused_at_once() {
    let folder = folder_of_sales(2000);
    let path = folder.path().join("part-1.parquet");
    let bytes = fs::read(&path).unwrap();
    for len in [0, 3, bytes.len() / 2, bytes.len() - 1] {
        fs::write(&path, &bytes[..len]).unwrap();
        assert_names(build(folder.path()).unwrap_err(), "part-1", "cut short");
    }
    write(&path, &batch([("y", floats([1.0]))]), 9);
    assert_names(build(folder.path()).unwrap_err(), "part-1", "no column `shop`");
    write(&path, &batch([("y", floats([1.0])), ("shop", floats([1.0]))]), 9);
    assert_names(build(folder.path()).unwrap_err(), "part-1", "one schema");
    assert_names(build(&folder.path().join("nowhere")).unwrap_err(), "nowhere", "cannot be read");
    let empty = tempfile::tempdir().unwrap();
    assert_names(build(empty.path()).unwrap_err(), "", "no Parquet file");
}

#[test]
fn a_fit_goes_on_as_if_nothing_had_happened_once_its_file_is_mended() {
    let folder = folder_of_sales(2000);
    let path = folder.path().join("part-2.parquet");
    let bytes = fs::read(&path).unwrap();
    let expected = build(folder.path()).unwrap().run(100).unwrap();

    let mut zeroed = bytes.clone();
    zeroed[4..bytes.len() / 2].fill(0);
    let other = folder.path().join("other.tmp");
    write(&other, &sales(0..10, 10), 9);
    for damaged in [zeroed, bytes[..100].to_vec(), fs::read(&other).unwrap()] {
        let mut fit = build(folder.path()).unwrap();
        fit.run(3).unwrap();
        fs::write(&path, damaged).unwrap();
        assert_names(fit.run(97).unwrap_err(), "part-2", "");
        fs::write(&path, &bytes).unwrap();
        assert_eq!(fit.run(100 - fit.steps()).unwrap(), expected);
    }
}

#[test]
fn a_bad_observation_is_named_by_its_file_and_row() {
    let folder = tempfile::tempdir().unwrap();
    let counts = |bad: usize| {
        batch([("y", floats((0..300).map(|row| if row == bad { -1.0 } else { 2.0 })))])
    };
    write(&folder.path().join("a.parquet"), &counts(999), 64);
    write(&folder.path().join("b.parquet"), &counts(217), 64);
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Poisson::new(m.sample("rate", HalfNormal::new(5.0))), m.input("y", rows));
    };
    let data = Parquet::open(folder.path()).unwrap().stream("rows", 50);
    let error = Svi::new(model, AutoNormal::new())
        .build(&data)
        .and_then(|mut fit| fit.run(12))
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.row()),
        (ErrorKind::InvalidObservation, &[("rows".into(), 517)][..])
    );
    assert!(
        error.to_string().contains("row 217 of") && error.to_string().contains("b.parquet"),
        "{error}"
    );
}

#[test]
fn no_changed_byte_makes_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sales.parquet");
    write(&path, &sales(0..60, 60), 25);
    let bytes = fs::read(&path).unwrap();
    let mut rng = StdRng::seed_from_u64(0);
    let times: usize = std::env::var("SUMOUT_FUZZ").map_or(1, |times| times.parse().unwrap());
    let mut refused = 0;
    for _ in 0..400 * times {
        let mut changed = bytes.clone();
        changed[rng.random_range(0..bytes.len())] = rng.random();
        fs::write(&path, changed).unwrap();
        if let Err(error) = Parquet::open(&path).and_then(|table| table.read(["shop", "y"])) {
            assert_eq!(error.kind(), ErrorKind::File, "{error}");
            refused += 1;
        }
    }
    assert!(refused > 40, "{refused}");
}
