//! Runs one test again under `mpirun`, and collects what its ranks report.

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use sumout::Cluster;
use sumout::prelude::*;

const FOLDER: &str = "SUMOUT_JOB_FOLDER";
const WEIGHTS: &str = "SUMOUT_JOB_WEIGHTS";

/// One rank's view of a job, or that of a process that has all the rows.
pub struct Job {
    pub cluster: Option<Cluster>,
    pub folder: PathBuf,
    /// How the rows are divided among the ranks.
    weights: Vec<usize>,
    report: Report,
}

/// Numbers or text by name.
pub type Report = BTreeMap<String, serde_json::Value>;

impl Job {
    pub fn rank(&self) -> usize {
        self.cluster.as_ref().map_or(0, Cluster::rank)
    }

    pub fn share(&self, rows: usize) -> Range<usize> {
        let before = |rank: usize| self.weights[..rank].iter().sum::<usize>() * rows;
        let all: usize = self.weights.iter().sum();
        before(self.rank()) / all..before(self.rank() + 1) / all
    }

    pub fn shard<'a>(&self, plate: &str, data: Data<'a>) -> Data<'a> {
        match &self.cluster {
            Some(cluster) => cluster.shard(plate, data),
            None => data,
        }
    }

    /// Reports numbers that every rank must have.
    pub fn global(&mut self, name: &str, numbers: &[f64]) {
        self.report.insert(name.into(), numbers.into());
    }

    /// Reports those of this rank's rows.
    pub fn local(&mut self, name: &str, numbers: &[f64]) {
        self.global(&format!("own {name}"), numbers);
    }

    pub fn text(&mut self, name: &str, text: impl ToString) {
        self.report.insert(name.into(), text.to_string().into());
    }
}

/// In a process that `launch` has started, runs `scenario` as its rank, and returns true.
pub fn is_a_rank(scenario: impl Fn(&mut Job)) -> bool {
    let Some(folder) = env::var_os(FOLDER) else { return false };
    let mut job = Job {
        cluster: Some(Cluster::join().unwrap()),
        folder: folder.into(),
        weights: serde_json::from_str(&env::var(WEIGHTS).unwrap()).unwrap(),
        report: Report::new(),
    };
    scenario(&mut job);
    let path = job.folder.join(format!("rank-{}.json", job.rank()));
    std::fs::write(path, serde_json::to_string(&job.report).unwrap()).unwrap();
    true
}

/// The report of a process without MPI.
pub fn alone(folder: &Path, scenario: impl Fn(&mut Job)) -> Report {
    let mut job =
        Job { cluster: None, folder: folder.into(), weights: vec![1], report: Report::new() };
    scenario(&mut job);
    job.report
}

/// The command that runs the calling test with a rank for each of `weights`. A job that hangs is killed.
pub fn mpirun(folder: &Path, weights: &[usize]) -> Command {
    let mut command = Command::new("mpirun");
    command.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--timeout",
        "300",
    ]);
    command.args(["--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"]);
    command.args(["-n", &weights.len().to_string()]).arg(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env(FOLDER, folder).env("RUST_BACKTRACE", "0").env(WEIGHTS, format!("{weights:?}"));
    command
}

/// Each rank's report.
pub fn launch(folder: &Path, weights: &[usize]) -> Vec<Report> {
    let output = mpirun(folder, weights).output().unwrap();
    assert!(output.status.success(), "{weights:?}: {}", String::from_utf8_lossy(&output.stderr));
    let report = |rank: usize| {
        let text = std::fs::read(folder.join(format!("rank-{rank}.json"))).unwrap();
        serde_json::from_slice(&text).unwrap()
    };
    (0..weights.len()).map(report).collect()
}

/// The ranks' reports as one. What is global must have the same bits on all.
pub fn joined(reports: &[Report]) -> Report {
    let mut whole = reports[0].clone();
    for (name, value) in &mut whole {
        for own in reports[1..].iter().map(|report| &report[name]) {
            match name.starts_with("own ") {
                true => value.as_array_mut().unwrap().extend_from_slice(own.as_array().unwrap()),
                false => assert_eq!(own, value, "{name}"),
            }
        }
    }
    whole
}

#[track_caller]
pub fn assert_alike(actual: &Report, expected: &Report, tolerance: f64) {
    assert!(!expected.is_empty() && actual.keys().eq(expected.keys()));
    for (name, expected) in expected {
        if expected.is_string() {
            assert_eq!(&actual[name], expected);
            continue;
        }
        let [actual, expected] = [&actual[name], expected].map(crate::common::numbers);
        assert_eq!(actual.len(), expected.len(), "{name}");
        for (a, b) in actual.iter().zip(expected) {
            assert!((a - b).abs() <= tolerance * b.abs().max(1.0), "{name}: {a} is not {b}");
        }
    }
}

/// One rank, two, three of unequal sizes, and three of which the first or another has no rows.
pub const LAYOUTS: [&[usize]; 5] = [&[1], &[1, 1], &[3, 1, 7], &[0, 1, 2], &[1, 0, 1]];

/// Checks that `scenario` reports the same in each of some `layouts` as it does alone.
pub fn agrees(layouts: &[&[usize]], tolerance: f64, scenario: impl Fn(&mut Job)) {
    if is_a_rank(&scenario) {
        return;
    }
    let expected = alone(tempfile::tempdir().unwrap().path(), &scenario);
    for weights in layouts {
        println!("{weights:?}");
        let folder = tempfile::tempdir().unwrap();
        assert_alike(&joined(&launch(folder.path(), weights)), &expected, tolerance);
    }
}
