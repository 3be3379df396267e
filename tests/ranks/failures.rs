//! An error on one rank is the same on all, and none waits for ever.

use sumout::prelude::*;
use sumout::{Error, ErrorKind};

use crate::agreement::points;
use crate::common::gmm;
use crate::job::{Job, is_a_rank, joined, launch, mpirun};

/// Runs `scenario` on three ranks, which must all report the same.
fn on_three_ranks(scenario: impl Fn(&mut Job)) {
    if !is_a_rank(scenario) {
        let report = joined(&launch(tempfile::tempdir().unwrap().path(), &[1, 1, 1]));
        assert!(!report.is_empty());
        println!("{report:#?}");
    }
}

#[track_caller]
fn expect(job: &mut Job, name: &str, error: Error, kind: ErrorKind, words: &str) {
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{name}: {:?} {error}",
        error.kind()
    );
    job.text(name, error);
}

fn counts(m: &Trace) {
    let rows = m.plate("rows", ..);
    let rate = m.sample("rate", HalfNormal::new(m.input("prior", ())));
    rows.observe("y", Poisson::new(rate * m.input("exposure", rows)), m.input("y", rows));
}

#[test]
fn bad_data_on_one_rank() {
    use ErrorKind::*;
    on_three_ranks(|job| {
        let good =
            Data::new().with("y", [1.0, 2.0]).with("exposure", [1.0, 1.0]).with("prior", 5.0);
        let on_one = |job: &Job, bad: Data<'static>| {
            job.shard("rows", if job.rank() == 1 { bad } else { good.clone() })
        };
        let svi = Svi::new(counts, AutoNormal::new());
        let cases = [
            ("count", good.clone().with("y", [1.0, -2.0]), InvalidObservation, "rank 1"),
            ("lacking", Data::new().with("y", [1.0]).with("prior", 5.0), InvalidInput, "exposure"),
            ("lengths", good.clone().with("y", [1.0]), InvalidInput, "rank 1"),
            ("global", good.clone().with("prior", 6.0), InvalidInput, "prior"),
        ];
        let mut fit = svi.build(&job.shard("rows", good.clone())).unwrap();
        let expected = svi.build(&job.shard("rows", good.clone())).unwrap().run(5).unwrap();
        for (name, bad, kind, words) in cases {
            let data = on_one(job, bad);
            expect(job, name, svi.build(&data).unwrap_err(), kind, words);
            expect(job, &format!("{name}, fit"), svi.fit(&data).unwrap_err(), kind, words);
            expect(
                job,
                &format!("{name}, NUTS"),
                Nuts::new(counts).run(&data).unwrap_err(),
                kind,
                words,
            );
            job.text(&format!("{name}, new"), fit.set_data(&data).unwrap_err());
        }
        assert_eq!(fit.run(5).unwrap(), expected);

        let data = on_one(job, good.clone().with("exposure", [1.0, -1.0]));
        let error = svi.build(&data).and_then(|mut fit| fit.run(5)).unwrap_err();
        expect(job, "rate", error, InvalidParameter, "rank 1");
        let error = fit.save(job.folder.join("nowhere/fit.safetensors")).unwrap_err();
        expect(job, "save", error, File, "nowhere");
        job.global("loss", &[fit.run(5).unwrap()]);
    });
}

#[test]
fn ranks_that_do_different_things() {
    on_three_ranks(|job| {
        let data = points(job, 30);
        let svi = || Svi::new(gmm, AutoNormal::new());
        let error = svi()
            .seed(job.rank() as u64)
            .build(&data)
            .and_then(|mut fit| fit.run(300))
            .unwrap_err();
        job.text("seeds", error);
        let adam = Adam::new(0.01 + 0.01 * job.rank() as f64);
        let error =
            svi().optimizer(adam).build(&data).and_then(|mut fit| fit.run(300)).unwrap_err();
        job.text("rates", error);

        let changes: [fn(&mut Fit) -> sumout::Result<()>; 3] = [
            |fit| fit.set_learning_rate(0.5),
            |fit| fit.set_kl_weight(0.5),
            |fit| fit.set("locs.loc", 3.0),
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let mut fit = svi().build(&data).unwrap();
            fit.run(5).unwrap();
            if job.rank() == 0 {
                change(&mut fit).unwrap();
            }
            job.text(&format!("change {number}"), fit.run(1).unwrap_err());
            job.text(&format!("change {number}, again"), fit.run(1).unwrap_err());
        }

        let mut fit = svi().build(&data).unwrap();
        let outcome = match job.rank() {
            0 => fit.save(job.folder.join("fit.safetensors")),
            _ => fit.run(1).map(drop),
        };
        job.text("calls", outcome.unwrap_err());
        assert!(!job.folder.join("fit.safetensors").exists());
        job.global("loss", &[fit.run(5).unwrap()]);

        // A rank that asks to stop stops all.
        let is_mine = job.rank() == 2;
        let stop = |progress: &sumout::Progress| match is_mine && progress.step() >= 10 {
            true => std::ops::ControlFlow::Break(()),
            false => std::ops::ControlFlow::Continue(()),
        };
        fit.run_with(100, stop).unwrap();
        assert!(fit.steps() < 15);
        job.global("steps", &[fit.steps() as f64]);
    });
}

#[test]
fn a_rank_that_panics_ends_the_job() {
    let scenario = |job: &mut Job| {
        let mut fit = Svi::new(gmm, AutoNormal::new()).build(&points(job, 30)).unwrap();
        assert!(job.rank() != 1, "a user's own mistake");
        fit.run(5).unwrap();
    };
    if !is_a_rank(scenario) {
        let output = mpirun(tempfile::tempdir().unwrap().path(), &[1, 1]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && text.contains("leaving the job"), "{text}");
    }
}

#[test]
fn a_model_that_mixes_the_rows_is_refused_with_its_line() {
    type Mixing = fn(&Trace, Plate, Value) -> (Value, u32);
    let ways: [Mixing; 5] = [
        |_, rows, y| (y.mean(rows), line!()),
        |_, rows, y| (y.max(rows), line!()),
        |_, rows, y| (y.cumsum(rows), line!()),
        |_, rows, y| (y.softmax(rows), line!()),
        |_, rows, _| (1.0 * rows.dim().positions(), line!()),
    ];
    on_three_ranks(|job| {
        let data = job.shard("rows", Data::new().with("y", [1.0, 2.0]));
        for (number, way) in ways.iter().enumerate() {
            let line = std::cell::Cell::new(0);
            let model = |m: &Trace| {
                let rows = m.plate("rows", ..);
                let y = m.input("y", rows);
                let (centre, own_line) = way(m, rows, y);
                line.set(own_line);
                rows.observe(
                    "y",
                    Normal::new(centre + m.sample("shift", Flat::new(Constraint::Real)), 1.0),
                    y,
                );
            };
            let error = Svi::new(model, AutoNormal::new()).build(&data).unwrap_err();
            let place = format!("failures.rs:{}", line.get());
            expect(job, &number.to_string(), error, ErrorKind::DependenceLeavesPlate, &place);
        }
        let summed_over_all = |m: &Trace| {
            let rows = m.plate("rows", ..);
            let mean =
                m.sample("is_high", Bernoulli::new(0.5)).select(m.param("high", (), 1.0), 0.0);
            rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
        };
        let error = Svi::new(summed_over_all, AutoNormal::new()).build(&data).unwrap_err();
        expect(job, "summed", error, ErrorKind::DependenceLeavesPlate, "failures.rs");
    });
}
