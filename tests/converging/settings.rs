//! `fit` keeps what the user has set, and gives a fit like any other.

use std::ops::ControlFlow;

use sumout::prelude::*;
use sumout::{Guide, WarningKind};

use crate::regression::Line;

#[test]
fn a_chosen_optimiser_takes_the_steps_and_is_not_believed_if_it_cannot_arrive() {
    let line = Line::new(50, 0.0, 1.0);
    let with = |adam| Svi::new(line.model(), AutoNormal::new()).optimizer(adam).fit(&line.data());
    let mut fit = with(Adam::new(0.1)).unwrap();
    assert_eq!(fit.warnings(), []);
    assert!(fit.steps() > 0 && line.exact().error_of(&mut fit) < 0.3);

    let fit = with(Adam::new(0.1).decay_to(1e-4, 100)).unwrap();
    assert_eq!(fit.warnings()[0].kind(), WarningKind::Convergence);
}

#[test]
fn frozen_parameters_stay() {
    let line = Line::new(50, 3.0, 1.0);
    let guide = AutoNormal::new().start_at("a", 49.0).start_scale(0.25);
    let mut fit = Svi::new(line.model(), guide).freeze("a").fit(&line.data()).unwrap();
    assert_eq!(fit.value("a").unwrap()[0], 49.0);
    assert!((fit.value("a.scale").unwrap()[0] - 0.25).abs() < 1e-12);
    let pairs = || line.x.iter().zip(&line.y);
    let slope = pairs().map(|(x, y)| x * (y - 49.0)).sum::<f64>()
        / pairs().map(|(x, _)| x * x).sum::<f64>();
    let error = (fit.value("b").unwrap()[0] - slope) / line.exact().conditional_sds[1];
    assert!(error.abs() < 0.05, "{error}");
}

#[test]
fn a_chosen_precision_stays_and_is_doubted_if_it_is_too_coarse() {
    let model = |m: &Trace| _ = m.sample("x", Normal::new(3e6, 0.1));
    let svi = Svi::new(model, AutoNormal::new());
    assert_eq!(svi.fit(&Data::new()).unwrap().warnings(), []);
    let mut coarse = svi.precision(Precision::F32).fit(&Data::new()).unwrap();
    assert!(!coarse.check().unwrap().is_reliable());

    let line = Line::new(50, 3.0, 1e3);
    let svi = Svi::new(line.model(), AutoMultivariateNormal::new()).precision(Precision::F32);
    let mut fit = svi.fit(&line.data()).unwrap();
    assert!(line.exact().error_of(&mut fit) < 0.02);
    assert!(fit.check().unwrap().is_reliable());
}

fn resumes_bit_for_bit(guide: impl Guide) {
    let line = Line::new(50, 3.0, 1e6);
    let svi = Svi::new(line.model(), guide).seed(3);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.safetensors");
    let mut fit = svi.fit(&line.data()).unwrap();
    fit.run(7).unwrap();
    fit.save(&path).unwrap();
    let mut resumed = svi.resume(&path, &line.data()).unwrap();
    assert_eq!(fit.run(2000).unwrap(), resumed.run(2000).unwrap());
    // More steps do not spoil it.
    assert!(line.exact().error_of(&mut resumed) < 0.1);
}

#[test]
fn it_can_be_stepped_saved_and_resumed() {
    resumes_bit_for_bit(AutoDelta::new());
    resumes_bit_for_bit(AutoMultivariateNormal::new());
    resumes_bit_for_bit(AutoFlow::new());
    resumes_bit_for_bit(AutoLaplace::new());
}

#[test]
fn it_can_be_stopped_at_any_moment() {
    let line = Line::new(50, 3.0, 1.0);
    let mut stages = Vec::new();
    let mut stop = |guide: &dyn Fn(&Trace)| {
        let svi = Svi::new(line.model(), guide);
        let mut total = 0;
        let count = |progress: &sumout::FitProgress| {
            total = progress.gradients;
            ControlFlow::Continue(())
        };
        svi.fit_with(&line.data(), count).unwrap();
        for last in [1, 2, 10, total / 8, total / 2, total - 1] {
            let mut has_stopped = false;
            let stopped = svi.fit_with(&line.data(), |progress| {
                assert!(!has_stopped);
                has_stopped = progress.gradients >= last;
                stages.extend((!stages.contains(&progress.stage)).then_some(progress.stage));
                if has_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            let mut fit = stopped.unwrap();
            assert!(fit.warnings()[0].to_string().contains("stopped"));
            assert!(fit.step().unwrap().is_finite());
        }
    };
    stop(&|g| AutoMultivariateNormal::new().trace(g));
    stop(&|g| AutoLowRank::new(1).trace(g));
    stop(&|g| AutoFlow::new().trace(g));
    assert_eq!(stages, ["searching", "refining", "solving", "stepping"]);
}

#[test]
fn threads_change_no_bit() {
    let line = Line::new(20_000, 3.0, 1.0);
    let svi = Svi::new(line.model(), AutoMultivariateNormal::new());
    let slope = |threads| svi.clone().threads(threads).fit(&line.data())?.value("b");
    assert_eq!(slope(1).unwrap()[0], slope(2).unwrap()[0]);
}

#[test]
fn it_runs_on_another_device() {
    let name = std::env::var("SUMOUT_TEST_DEVICE").unwrap_or("reference".into());
    let line = Line::new(50, 3.0, 1e3);
    let svi = Svi::new(line.model(), AutoMultivariateNormal::new()).device(name.parse().unwrap());
    let mut fit = svi.fit(&line.data()).unwrap();
    assert!(line.exact().error_of(&mut fit) < 0.02);
    let check = fit.check().unwrap();
    assert!(check.is_reliable(), "{check}");
}

#[test]
fn data_that_no_parameters_can_explain_give_the_error_of_a_step() {
    let model = |m: &Trace| {
        let x = m.sample("x", Normal::new(0.0, 1.0));
        m.observe("y", Uniform::new(x.sigmoid(), 1.0), 2.0);
    };
    let error = Svi::new(model, AutoNormal::new()).fit(&Data::new()).unwrap_err();
    assert_eq!(error.site(), Some("y"), "{error}");
}

#[test]
fn a_hand_written_guide_with_a_hopeless_start_is_told_so() {
    let model = |m: &Trace| {
        let rate = m.sample("rate", LogNormal::new(-7.0, 1.0));
        m.observe("y", Poisson::new((-1e3 * rate).exp() - (-2e3 * rate).exp()), 1.0);
    };
    let guide = |g: &Trace| _ = g.sample("rate", LogNormal::new(g.param("centre", (), 5.0), 0.1));
    let error = Svi::new(model, guide).fit(&Data::new()).unwrap_err();
    assert!(error.to_string().contains("starts where its parameters do"), "{error}");
}
