//! Fuzzing. A damaged file gives an error or, where the format cannot tell, other contents. It
//! never gives a panic.

use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{Draws, ErrorKind};

use crate::common::{gmm, two_clusters};

const TOKENS: [&[u8]; 16] = [
    b",",
    b";",
    b"\t",
    b"\"",
    b"\n",
    b"\r",
    b".",
    b"-",
    b"0",
    b"NA",
    b"1e999",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"99999999999999999999",
    b"4294967296",
    b"[]",
];

fn rounds(usual: u64) -> u64 {
    usual * std::env::var("SUMOUT_FUZZ").map_or(1, |times| times.parse().unwrap())
}

fn mutated(original: &[u8], seed: u64) -> Vec<u8> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut bytes = original.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..6));
        let (replaced, new) = match rng.random_range(0..6) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, (start..end).map(|_| rng.random()).collect()),
            2 => (start..end, (start..end).map(|_| rng.random_range(b'0'..=b'9')).collect()),
            3 => (start..start, bytes[rng.random_range(0..=start)..end].to_vec()),
            _ => (start..end, TOKENS.choose(&mut rng).unwrap().to_vec()),
        };
        bytes.splice(replaced, new);
    }
    bytes
}

#[test]
fn csv() {
    let samples = [
        "id,x,group\n1,1.5,a\n2,\"1,200.25\",b\n3,NA,\n",
        "Title\r\n\r\nX;Group\r\n1,5;é\r\n−2;b\r\n",
    ];
    let csv = Csv::new().numbers(["x"]).labels(["group"]);
    let mut read = 0;
    for seed in 0..rounds(2000) {
        match csv.read_from(&mutated(samples[seed as usize % 2].as_bytes(), seed)[..]) {
            Err(error) => assert_eq!(error.kind(), ErrorKind::File),
            Ok(table) => {
                let codes = table.column("group").unwrap();
                let labels = table.labels("group").unwrap().len() as f64;
                assert!(codes.len() == table.rows());
                assert!(codes.iter().all(|&code| code.is_nan() || code < labels));
                read += 1;
            }
        }
    }
    assert!((rounds(200)..rounds(1800)).contains(&read), "{read}");
}

fn with_each_mutation(file: &Path, rounds: u64, mut check: impl FnMut(u64)) {
    let original = std::fs::read(file).unwrap();
    for seed in 0..rounds {
        std::fs::write(file, mutated(&original, seed)).unwrap();
        check(seed);
    }
}

#[test]
fn checkpoints() {
    let folder = tempfile::tempdir().unwrap();
    let data = Data::new().with("x", two_clusters(10));
    let file = folder.path().join("fit");
    let svi = Svi::new(gmm, AutoDelta::new());
    let mut fit = svi.build(&data).unwrap();
    fit.run(3).unwrap();
    fit.save(&file).unwrap();
    let next = fit.run(2).unwrap();
    with_each_mutation(&file, rounds(2000), |seed| match svi.resume(&file, &data) {
        Ok(mut resumed) => assert_eq!(resumed.run(2), Ok(next), "seed {seed}"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::File, "seed {seed}: {error}"),
    });
}

#[test]
fn stored_draws() {
    let folder = tempfile::tempdir().unwrap();
    let data = Data::new().with("x", two_clusters(10)).labels("components", ["a", "b"]);
    let mut fit = Svi::new(gmm, AutoNormal::new()).build(&data).unwrap();
    fit.posterior().with_draws(10).keep(&Keep::on_disk(folder.path())).unwrap();
    with_each_mutation(&folder.path().join(".zmetadata"), rounds(1000), |seed| {
        match Draws::open(folder.path()) {
            Ok(draws) => {
                // Either may be refused, but neither may panic.
                _ = draws.summary().map(|summary| summary.to_string());
                _ = draws.get("locs");
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::File, "seed {seed}: {error}"),
        }
    });
}
