//! One file serves any number of ranks, and is whole or absent.

use std::process::Command;

use sumout::prelude::*;

use crate::agreement::{regression, rows};
use crate::job::{Job, alone, assert_alike, is_a_rank, joined, launch, mpirun};

fn svi() -> Svi<fn(&Trace), AutoNormal> {
    Svi::new(regression as fn(&Trace), AutoNormal::new()).optimizer(Adam::new(0.02))
}

fn resumed(job: &Job, data: &Data) -> Fit {
    let file = job.folder.join("fit.safetensors");
    if file.exists() { svi().resume(file, data) } else { svi().build(data) }.unwrap()
}

fn report(job: &mut Job, fit: &mut Fit) {
    job.global("steps", &[fit.steps() as f64, fit.loss().unwrap()]);
    job.global("effect", &fit.value("effect.loc").unwrap());
    job.local("level", &fit.value("level.loc").unwrap());
}

#[test]
fn a_fit_resumes_on_another_number_of_ranks() {
    let leg = |job: &mut Job| {
        let mut fit = resumed(job, &rows(job, 150));
        fit.run(30).unwrap();
        fit.save(job.folder.join("fit.safetensors")).unwrap();
        report(job, &mut fit);
    };
    if is_a_rank(leg) {
        return;
    }
    let [own, shared] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for weights in [&[1, 2][..], &[], &[0, 5, 1], &[1], &[]] {
        let actual = match weights {
            [] => alone(shared.path(), leg),
            _ => joined(&launch(shared.path(), weights)),
        };
        assert_alike(&actual, &alone(own.path(), leg), 1e-4);
    }
}

fn has_partial_file(job: &Job) -> bool {
    let mut entries = std::fs::read_dir(&job.folder).unwrap().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().ends_with(".partial"))
}

#[test]
fn a_job_that_is_killed_in_a_checkpoint_resumes_to_the_same_answer() {
    const VICTIM: &str = "SUMOUT_JOB_VICTIM";
    let work = |job: &mut Job| {
        let mut fit = resumed(job, &rows(job, 200_000));
        let is_victim = std::env::var(VICTIM) == Ok(job.rank().to_string());
        let first = fit.steps();
        while fit.steps() < 20 {
            fit.run(5).unwrap();
            let is_due = is_victim && fit.steps() == first + 10;
            std::thread::scope(|scope| {
                if is_due {
                    // The shell is waiting already, so that the kill comes while the file is written.
                    let script = format!("read _; kill -KILL {}", std::process::id());
                    let mut shell = Command::new("sh");
                    let mut shell = shell
                        .args(["-c", &script])
                        .stdin(std::process::Stdio::piped())
                        .spawn()
                        .unwrap();
                    let job = &*job;
                    scope.spawn(move || {
                        while !has_partial_file(job) {}
                        shell.wait().unwrap();
                    });
                }
                fit.save(job.folder.join("fit.safetensors")).unwrap();
            });
        }
        report(job, &mut fit);
    };
    if is_a_rank(work) {
        return;
    }
    let [own, shared] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for victim in [1, 0] {
        let killed =
            mpirun(shared.path(), &[1, 1]).env(VICTIM, victim.to_string()).output().unwrap();
        assert!(!killed.status.success());
        alone(shared.path(), |job| {
            assert!(has_partial_file(job), "rank {victim} was not killed within a save");
            assert_eq!(resumed(job, &rows(job, 200_000)).steps(), 10 - 5 * victim);
        });
    }
    assert_alike(&joined(&launch(shared.path(), &[2, 1, 1])), &alone(own.path(), work), 1e-4);
    alone(shared.path(), |job| assert!(!has_partial_file(job)));
}
