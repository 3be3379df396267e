//! Saving and resuming. `version-1.safetensors` must open in every later release: never replace it.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/dmm/model.rs"]
mod dmm;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use approx::assert_relative_eq;
use common::{gmm, ragged};
use sumout::prelude::*;
use sumout::{ErrorKind, Guide};

const FILE: &str = "SUMOUT_TEST_CHECKPOINT";

/// This test binary again, running `test` alone on `file`.
fn child(test: &str, file: &Path) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args([test, "--nocapture"])
        .env(FILE, file)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn deep_markov() -> Svi<impl Fn(&Trace), impl Guide> {
    let widths = dmm::Widths { latent: 8, state: 40, transition: 16, emitter: 16, outputs: 13 };
    Svi::new(move |m| widths.model(m), move |g: &Trace| widths.guide(g))
        .optimizer(ClippedAdam::new(0.01).decay_to(0.001, 20))
}

fn losses(fit: &mut Fit, steps: usize) -> String {
    format!("{:?}", (0..steps).map(|_| fit.step().unwrap().to_bits()).collect::<Vec<_>>())
}

#[test]
fn t9_a_fit_resumed_in_a_new_process_has_the_same_bits() {
    let last_batch = ragged(5, 12, 0.0);
    if let Some(file) = std::env::var_os(FILE) {
        // Another seed and no budget: the file must supply what shaped the plan.
        let mut fit = deep_markov().seed(1).threads(1).resume(file, &last_batch).unwrap();
        println!("{}", losses(&mut fit, 6));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit.safetensors");
    let mut fit = deep_markov().seed(9).memory_budget(4_000_000).build(&ragged(2, 3, 0.0)).unwrap();
    for (batch, rate) in [(&ragged(30, 100, 0.0), 0.02), (&last_batch, 0.005)] {
        fit.set_data(batch).unwrap();
        fit.set_learning_rate(rate).unwrap();
        fit.set_kl_weight(0.3).unwrap();
        fit.run(2).unwrap();
    }
    assert!(!fit.memory().pieces.is_empty());
    fit.save(&file).unwrap();
    let resumed = child("t9", &file).wait_with_output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&resumed).contains(&losses(&mut fit, 6)));
}

#[test]
fn a_kill_while_saving_leaves_a_whole_file() {
    let svi = Svi::new(
        |m| m.plate("rows", 100_000).factor("f", -m.param("x", m.dim("rows", ..), 1.0).square()),
        (),
    );
    if let Some(file) = std::env::var_os(FILE) {
        let mut fit = svi.build(&Data::new()).unwrap();
        for _ in 0..10_000 {
            fit.step().unwrap();
            fit.save(&file).unwrap();
        }
        return;
    }
    for _ in 0..4 {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("fit");
        let mut saver = child("a_kill_while_saving", &file);
        // The second file exists only while a save is under way.
        while !(file.exists() && std::fs::read_dir(&folder).unwrap().count() > 1) {
            assert!(saver.try_wait().unwrap().is_none(), "no save was seen under way");
            std::thread::yield_now();
        }
        saver.kill().unwrap();
        saver.wait().unwrap();
        assert!(svi.resume(&file, &Data::new()).unwrap().steps() > 0);
    }
}

fn version_1() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/version-1.safetensors")
}

fn mixture() -> (Svi<impl Fn(&Trace), AutoDelta>, Data<'static>) {
    (
        Svi::new(gmm, AutoDelta::new()).optimizer(Adam::new(0.1)),
        Data::new().with("x", [0, 1, 10, 11, 12]),
    )
}

/// The fit that `version-1.safetensors` holds.
fn after_ten_steps() -> Fit {
    let mut fit = mixture().0.build(&mixture().1).unwrap();
    fit.set("weights", 0.5).unwrap();
    fit.set("locs", [1.0, 8.0]).unwrap();
    fit.set("scale", 2.0).unwrap();
    fit.run(10).unwrap();
    fit
}

#[test]
fn version_1_resumes_and_gives_its_parameters() {
    let (svi, data) = mixture();
    let mut expected = after_ten_steps();
    let mut resumed = svi.resume(version_1(), &data).unwrap();
    let mut warm = svi.optimizer(Sgd::new(0.1)).precision(Precision::F64).build(&data).unwrap();
    warm.load_parameters(version_1()).unwrap();
    assert_eq!(resumed.steps(), 10);
    assert_eq!(warm.steps(), 0);
    assert_relative_eq!(
        warm.value("locs").unwrap()[..],
        expected.value("locs").unwrap()[..],
        epsilon = 1e-5,
        max_relative = 9e-6
    );
    assert_relative_eq!(
        resumed.run(10).unwrap(),
        expected.run(10).unwrap(),
        epsilon = 1e-5,
        max_relative = 9e-6
    );
}

#[test]
fn a_bad_file_says_what_is_wrong_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let good = std::fs::read(version_1()).unwrap();
    let (svi, data) = mixture();
    let file = folder.path().join("bad");
    let mut fit = svi.build(&data).unwrap();
    let loss = fit.loss().unwrap();
    let mut refusal = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        let error = fit.load_parameters(&file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File);
        assert_eq!(fit.loss().unwrap(), loss);
        error.to_string()
    };
    for at in 0..good.len() {
        assert!(refusal(&good[..at]).contains("it is truncated"), "cut at {at}");
        refusal(&[&good[..at], &[good[at] ^ 4], &good[at + 1..]].concat());
    }
    assert!(refusal(&[&good[..good.len() - 1], &[7]].concat()).contains("it is corrupted"));
    let version = good.windows(18).position(|text| text == br#"sumout_version":"1"#).unwrap() + 17;
    assert!(
        refusal(&[&good[..version], b"2", &good[version + 1..]].concat())
            .contains("format version 2")
    );
    assert!(
        refusal(include_bytes!("../networks/mlp.safetensors")).contains("not a sumout checkpoint")
    );

    let other_guide = Svi::new(gmm, AutoNormal::new()).resume(version_1(), &data).unwrap_err();
    assert!(
        other_guide
            .to_string()
            .contains("it lacks `parameter/weights.loc`, so it belongs to another model or guide"),
        "{other_guide}"
    );
    let other_optimizer = svi.optimizer(Sgd::new(0.1)).resume(version_1(), &data).unwrap_err();
    assert!(other_optimizer.to_string().contains("another optimiser"), "{other_optimizer}");
}
