//! New rows of known and unseen groups.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind};

use super::*;

fn farms(m: &Trace) {
    let farms = m.plate("farms", ..);
    let rows = m.plate("rows", ..);
    let level = farms.sample("level", Normal::new(m.input("soil", farms), 3.0));
    let x = m.input("x", rows);
    let expected =
        level.at(m.indices("farm", rows, farms)) + m.param("slope", (), 2.0) * (x - x.mean(rows));
    m.deterministic("average", expected.mean(rows));
    rows.observe("y", Normal::new(expected, 4.0), m.input("y", rows));
}

fn rows(farms: &[&str], x: &[f64]) -> Data<'static> {
    Data::new().with("farm", Column::of_labels(farms)).with("x", x.to_vec())
}

fn training() -> Data<'static> {
    rows(&["north", "south"], &[0.0, 2.0])
        .with("y", [1, 2])
        .labels("farms", ["north", "south"])
        .with("soil", [0, 0])
}

fn fitted() -> Fit {
    fit(farms, AutoDelta::new().start_at("level", [10, 20]), &training())
}

#[test]
fn known_groups_keep_their_draws_and_each_unseen_one_gets_its_own() {
    let new = rows(&["west", "south", "east", "west"], &[1.0, 3.0, 1.0, 1.0]);
    let new = new.labels("farms", ["east", "south", "west"]).with("soil", [100, 0, 50]);
    let mut fit = fitted();
    let kept = ask(&mut fit).keep(&Keep::in_memory()).unwrap();
    for posterior in [ask(&mut fit), kept.posterior(farms, &training()).unwrap()] {
        let mut prediction = posterior.predict("rows", &new).unwrap();
        let y = prediction.predictive("y").unwrap();
        assert_moments(&y, &[(50.0, 5.0), (24.0, 4.0), (100.0, 5.0), (50.0, 5.0)]);
        let levels = prediction.draws("level").unwrap();
        assert_eq!(levels.labels("farms").unwrap(), ["north", "south", "east", "west"]);
        assert_moments(&levels, &[(10.0, 0.0), (20.0, 0.0), (100.0, 3.0), (50.0, 3.0)]);
        // The two rows of one unseen farm share its level, and the two farms do not.
        assert_moments(&prediction.draws("average").unwrap(), &[(56.0, 0.75 * 5f64.sqrt())]);
        assert_eq!(warnings(&prediction), []);
    }
}

#[test]
fn other_data_are_centred_as_the_fitted_ones_were() {
    let new = rows(&["south"], &[3.0]);
    let mean = fitted().posterior_on(&new).unwrap().mean("average").unwrap();
    assert_eq!(*mean, [24.0]);
}

#[test]
fn held_out_rows_are_scored_with_unseen_groups_integrated_out() {
    let new = rows(&["south", "west"], &[1.0, 1.0]).with("y", [21, 3]);
    let new = new.labels("farms", ["south", "west"]).with("soil", [0, 0]);
    let mut fit = fitted();
    let mut prediction = ask(&mut fit).predict("rows", &new).unwrap();
    let scores = prediction.log_predictive_density("y").unwrap();
    assert_abs_diff_eq!(scores[0], ln_normal(21.0, 20.0, 4.0), epsilon = 1e-5);
    assert_abs_diff_eq!(scores[1], ln_normal(3.0, 0.0, 5.0), epsilon = 0.03);
    assert_eq!(warnings(&prediction), [(WarningKind::Ignored, "level")]);
}

#[test]
fn new_data_are_checked_and_a_refusal_leaves_the_fit_as_it_was() {
    let mut fit = fitted();
    let loss = fit.loss().unwrap();
    let mut refusal = |plate: &str, data: Data| {
        let outcome = fit.posterior().predict(plate, &data).and_then(|mut own| own.predictive("y"));
        outcome.unwrap_err().to_string()
    };
    let north = || rows(&["north"], &[1.0]);
    for (message, expected) in [
        (refusal("row", north()), "did you mean `rows`"),
        (refusal("rows", north().with("soils", [1, 2])), "did you mean `soil`"),
        (refusal("rows", north().with("x", [1, 2])), "elements, but needs"),
        (refusal("rows", north().with("y", [NAN])), "the observation is NaN"),
        (refusal("rows", north().with("farm", [2])), "an index must be one of the 2"),
        (refusal("rows", Data::new().with("x", [1.0])), "`farm`: this needs the input"),
        (
            refusal("rows", rows(&["west"], &[1.0])),
            "it needs `soil` at elements that were not fitted",
        ),
        (refusal("rows", Data::new()), "give one, or its size"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(fit.loss().unwrap(), loss);
}

#[test]
fn only_a_plate_has_unseen_labels() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let arms = m.dim("arms", ..);
        let effect = m.sample("effect", Normal::new(0.0, 1.0).over(arms));
        rows.observe("y", Normal::new(effect.at(m.indices("arm", rows, arms)), 1.0), 0.0);
    };
    let arms = |labels: &[&str]| Data::new().with("arm", Column::of_labels(labels));
    let mut fit = fit(model, AutoDelta::new(), &arms(&["placebo", "high"]));
    let error = fit.posterior().predict("rows", &arms(&["Placebo"])).unwrap_err();
    assert!(error.to_string().contains("did you mean `placebo`"), "{error}");

    let mut fit = fitted();
    let prediction = fit.posterior().predict("rows", &rows(&["North"], &[1.0])).unwrap();
    assert_eq!(warnings(&prediction), [(WarningKind::Ambiguous, "farms")]);
}

fn schools(m: &Trace) {
    let schools = m.plate("schools", ..);
    let theta = schools
        .sample_non_centered("theta", Normal::new(m.sample("mu", Normal::new(0.0, 5.0)), 2.0));
    schools.observe("y", Normal::new(theta, m.input("sigma", schools)), m.input("y", schools));
}

#[test]
fn rows_with_latents_of_their_own_are_new_unless_their_labels_match() {
    let data = Data::new().with("y", [1, 2]).with("sigma", [1, 1]).labels("schools", ["a", "b"]);
    let guide = AutoDelta::new().start_at("mu", 4.0).start_at("theta.standard", [1, -1]);
    let mut fit = fit(schools, guide, &data);
    let new = Data::new().with("sigma", [3, 3]);
    let mut theta =
        |new: &Data| ask(&mut fit).predict("schools", new).unwrap().draws("theta").unwrap();
    assert_moments(&theta(&new), &[(4.0, 2.0); 2]);
    let mixed = theta(&new.labels("schools", ["z", "b"]));
    assert_moments(&mixed, &[(4.0, 2.0), (2.0, 0.0)]);
    assert_eq!(mixed.labels("schools").unwrap(), ["z", "b"]);
    assert_eq!(mixed.select("schools", "c").unwrap_err().kind(), ErrorKind::UnknownName);
}

#[test]
fn an_unseen_group_leaves_effects_that_sum_to_zero_alone() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let raw = groups.sample("raw", Normal::new(0.0, 3.0));
        let effect = raw - raw.mean(groups);
        rows.observe("y", Normal::new(effect.at(m.indices("group", rows, groups)), 4.0), 0.0);
    };
    let data = Data::new().with("group", [0, 1]).size("groups", 2);
    let mut fit = fit(model, AutoDelta::new().start_at("raw", [1, 5]), &data);
    let new = Data::new().with("group", [1, 2]).size("groups", 3);
    let y = ask(&mut fit).predict("rows", &new).unwrap().predictive("y").unwrap();
    assert_moments(&y, &[(2.0, 4.0), (-3.0, 5.0)]);
}

#[test]
fn new_points_of_a_gaussian_process_follow_the_fitted_ones() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let others = rows.alias("others");
        let x = m.input("x", rows);
        let kernel = (-(x - x.rename(rows, others)).abs()).exp();
        let noise = rows.sample("noise", Normal::new(0.0, 1.0));
        let f = kernel.cholesky(rows, others).dot(noise.rename(rows, others), others);
        rows.observe("y", Normal::new(m.deterministic("f", f), 1.0), m.input("y", rows));
    };
    let data = Data::new().with("x", [0.0]).with("y", [2.0]);
    let mut fit = fit(model, AutoDelta::new().start_at("noise", 2.0), &data);
    let f = ask(&mut fit)
        .predict("rows", &Data::new().with("x", [0.1, -1.0]))
        .unwrap()
        .draws("f")
        .unwrap();
    let given = |distance: f64| (2.0 * (-distance).exp(), (1.0 - (-2.0 * distance).exp()).sqrt());
    assert_moments(&f, &[given(0.1), given(1.0)]);
}

#[test]
fn a_prediction_shares_the_budget_with_its_fit() {
    let svi = Svi::new(farms, AutoDelta::new()).memory_budget(1_000_000);
    let mut fit = svi.build(&training()).unwrap();
    let many = |count: usize| rows(&vec!["north"; count], &vec![1.0; count]);
    assert!(fit.posterior().predict("rows", &many(1000)).unwrap().mean("average").is_ok());
    let error = fit.posterior().predict("rows", &many(100_000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(fit.step().is_ok());
}
