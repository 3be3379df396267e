//! Dimensions that have some more or fewer positions than another.

use sumout::Result;
use sumout::prelude::*;

use super::{assert_refused, assert_same, build};

fn grades(m: &Trace) {
    let rows = m.plate("rows", ..);
    let grades = m.dim("grades", ..);
    let cuts = m.dim("cuts", grades - 1);
    let cutpoints = m.sample("cutpoints", Flat::new(Constraint::Ordered(cuts)));
    let grade = OrderedLogistic::new(m.input("x", rows), cutpoints, cuts, grades);
    rows.observe("grade", grade, m.indices("grade", rows, grades));
}

fn graded() -> Data<'static> {
    Data::new().with("x", [0; 4]).with("grade", Column::of_labels(["1", "2", "3", "3"]))
}

#[test]
fn a_size_follows_labels_through_new_data_predictions_and_checkpoints() -> Result<()> {
    let svi = Svi::new(grades, AutoDelta::new());
    let mut fit = svi.fit(&graded())?;
    approx::assert_abs_diff_eq!(fit.value("cutpoints")?[..], [-3f64.ln(), 0.0], epsilon = 1e-3);
    let loss = fit.loss()?;

    let new = Data::new().with("x", [0]).with("grade", Column::of_labels(["3"]));
    let scores = fit.posterior().predict("rows", &new)?.log_predictive_density("grade")?;
    approx::assert_abs_diff_eq!(scores[0], 0.5f64.ln(), epsilon = 1e-3);
    let folder = tempfile::tempdir().unwrap();
    fit.save(folder.path().join("fit"))?;
    assert_eq!(svi.resume(folder.path().join("fit"), &graded())?.loss()?, loss);
    fit.set_data(&new)?;
    approx::assert_abs_diff_eq!(fit.loss()?, 2f64.ln(), epsilon = 1e-3);
    Ok(())
}

/// Its differences are standard normal.
fn walk(m: &Trace) {
    let time = m.dim("time", ..);
    let steps = m.plate("steps", time - 1);
    let y = m.input("y", time);
    let rise = y.slice(time, 1.0, steps) - y.slice(time, 0.0, steps);
    steps.factor("rise", -0.5 * rise.square());
}

#[test]
fn a_size_follows_data_that_grow_and_shrink() -> Result<()> {
    let mut fit = build(walk, &Data::new().with("y", [0, 1, 3]))?;
    assert_same(&[fit.loss()?], &[2.5]);
    fit.set_data(&Data::new().with("y", (0..101).collect::<Vec<i32>>()))?;
    assert_same(&[fit.loss()?], &[50.0]);
    fit.set_data(&Data::new().with("y", [4]))?;
    assert_same(&[fit.loss()?], &[0.0]);
    assert!(fit.set_data(&Data::new().with("y", [0.0; 0])).is_err());
    Ok(())
}

#[test]
fn a_forecast_never_leaves_such_a_size_behind() -> Result<()> {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let steps = m.plate("steps", time - 1);
        let rise = steps.sample("rise", Normal::new(1.0, 1.0));
        let level = rise.slice(steps, -1.0, time).cumsum(time);
        time.observe("y", Normal::new(level, 0.1), m.input("y", time));
    };
    let mut fit = build(model, &Data::new().with("y", [0, 1, 2]))?;
    for steps in 1..=4 {
        let ahead = fit.posterior().forecast("time", steps, &Data::new());
        let error = ahead.and_then(|mut ahead| ahead.predictive("y")).unwrap_err();
        assert_eq!(error.site(), Some("steps"), "{error}");
        assert!(error.to_string().contains("follows that of `time`"), "{error}");
    }
    Ok(())
}

#[test]
fn new_sequences_of_another_length_bring_their_own_steps() -> Result<()> {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..);
        let steps = rows.plate("steps", time - 1);
        let rise = steps.sample("rise", Normal::new(1.0, 1e-3));
        let level = rise.slice(steps, -1.0, time).cumsum(time);
        time.observe("y", Normal::new(level, 1e-3), m.input("y", (rows, time)));
    };
    let mut fit = build(model, &Data::new().with("y", [[0, 1, 2]]))?;
    for length in [2, 3, 5] {
        let new = Data::new().size("rows", 1).size("time", length);
        let mean = fit.posterior().predict("rows", &new)?.predictive("y")?.mean();
        let expected: Vec<f64> = (0..length).map(|time| time as f64).collect();
        approx::assert_abs_diff_eq!(mean[..], expected[..], epsilon = 1e-3);
    }
    Ok(())
}

#[test]
fn a_size_that_cannot_follow_is_refused() {
    assert_refused(grades, &graded().size("cuts", 3), "must be that of `grades` less 1");
    assert_refused(|m| _ = m.dim("b", m.dim("a", 2) - 3), &Data::new(), "none has 3 fewer");
    assert_refused(|m| _ = m.dim("b", m.dim("a", 2) + usize::MAX), &Data::new(), "at most");
    let of_batch = |m: &Trace| _ = m.dim("b", m.plate("a", 9).subsample("batch", 3) - 1);
    assert_refused(of_batch, &Data::new(), "the minibatch `batch`");
}
