//! Labels, and data that follow the first.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Error, ErrorKind, Warning, WarningKind};

use crate::common::normals;

fn column(labels: &[&str]) -> Column<'static> {
    Column::of_labels(labels)
}

fn warned(warnings: &[Warning], kind: WarningKind) -> Vec<&str> {
    warnings.iter().filter(|warning| warning.kind() == kind).map(Warning::site).collect()
}

#[track_caller]
fn assert_says(error: &Error, parts: &[&str]) {
    for part in parts {
        assert!(error.to_string().contains(part), "{error}");
    }
}

/// A model whose rows each look up `effects` along `arms`.
fn trial(effects: impl Fn(&Trace, Dim) -> Value) -> impl Fn(&Trace) {
    move |m| {
        let arms = m.dim("arms", ..);
        let rows = m.plate("rows", ..);
        let mean = m.deterministic("mean", effects(m, arms).at(m.indices("arm", rows, arms)));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    }
}

/// (0, 5, 9), of which the last two are parameters.
fn against_placebo(m: &Trace, arms: Dim) -> Value {
    let placebo = m.dim("placebo", 1);
    let treated = m.dim("treated", 2);
    let effects = m.param("b", treated, m.constant(treated, [5.0, 9.0]));
    Value::concat(&[(Value::from(0.0).broadcast(placebo), placebo), (effects, treated)], arms)
}

fn arms(labels: &[&str]) -> Data<'static> {
    Data::new().with("arm", column(labels)).with("y", vec![0.0; labels.len()])
}

#[test]
fn l1_an_unknown_label_does_not_renumber_joined_effects() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit");
    let model = trial(against_placebo);
    let svi = Svi::new(&model, ());
    let mut fit = svi.build(&arms(&["placebo", "low", "high"])).unwrap();
    fit.save(&file).unwrap();
    let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();

    let misspelt = arms(&["high", "low", "Placebo"]);
    let stated = misspelt.clone().labels("arms", ["high", "low", "Placebo"]);
    for data in [misspelt, stated] {
        let errors = [
            fit.posterior_on(&data).unwrap_err(),
            draws.posterior(&model, &data).unwrap_err(),
            svi.resume(&file, &data).unwrap_err(),
            fit.set_data(&data).unwrap_err(),
        ];
        for error in errors {
            assert_says(&error, &["`Placebo`", "did you mean `placebo`", "Posterior::predict"]);
        }
    }
    fit.set_data(&arms(&["high", "low", "placebo"])).unwrap();
    assert_eq!(*fit.value("mean").unwrap(), [9.0, 5.0, 0.0]);
}

#[test]
fn l1_nor_does_it_renumber_any_other_positions_with_a_meaning() {
    let effects: [fn(&Trace, Dim) -> Value; 3] = [
        |m, arms| m.constant(arms, [0.0, 1.0, 2.0]),
        |_, arms| 1.0 * arms.positions() + 0.5,
        |_, arms| arms.positions().eq(arms.index(1)).select(1.0, 0.0),
    ];
    for effects in effects {
        let mut fit = Svi::new(trial(effects), ()).build(&arms(&["a", "b", "c"])).unwrap();
        assert_eq!(warned(fit.warnings(), WarningKind::AssumedOrder), ["arms"]);
        let before = fit.value("mean").unwrap();
        assert_says(&fit.set_data(&arms(&["b", "d", "a"])).unwrap_err(), &["`d`"]);
        let reordered = arms(&["a"]).labels("arms", ["c", "a", "b"]);
        assert_eq!(fit.set_data(&reordered).unwrap_err().site(), Some("arms"));
        assert_eq!(fit.value("mean").unwrap(), before);

        // Data that do not mention the labels do not make the fit forget them.
        fit.set_data(&Data::new().with("y", [1, 2, 3])).unwrap();
        fit.set_data(&arms(&["c", "a", "b"])).unwrap();
        assert_eq!(*fit.value("mean").unwrap(), [before[2], before[0], before[1]]);
    }
}

#[test]
fn l1_a_held_input_has_no_element_for_an_unknown_label() {
    let model = trial(|m, arms| m.input("dose", arms));
    let data = arms(&["placebo", "low"]).with("dose", [0, 5]).labels("arms", ["placebo", "low"]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let error = fit.set_data(&arms(&["low", "Placebo"])).unwrap_err();
    assert_says(&error, &["`dose`", "`Placebo`", "did you mean `placebo`"]);
}

#[test]
fn l1_groups_that_are_only_summed_over_may_be_new() {
    let model = |m: &Trace| {
        let items = m.plate("items", ..);
        let rows = m.plate("rows", ..);
        let is_high = items.sample("is_high", Bernoulli::new(0.5));
        let mean = 10.0 * is_high.at(m.indices("item", rows, items));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = |labels: &[&str]| Data::new().with("item", column(labels)).with("y", [0, 10]);
    let mut fit = Svi::new(model, ()).build(&data(&["oak", "ash"])).unwrap();
    assert_says(&fit.set_data(&data(&["ash", "Oak"])).unwrap_err(), &["did you mean `oak`"]);
    fit.set_data(&data(&["elm", "fir"])).unwrap();
    assert_eq!(fit.warnings(), []);
    fit.set_data(&data(&["fir", "yew"])).unwrap();
    assert_eq!(fit.labels("items").unwrap(), ["fir", "yew"]);
    assert_eq!(warned(fit.warnings(), WarningKind::AssumedOrder), ["items"]);
}

fn ratings(m: &Trace) {
    let grades = m.dim("grades", 4);
    let cuts = m.dim("cuts", 3);
    let rows = m.plate("rows", ..);
    let cutpoints = m.constant(cuts, [-1.0, 0.0, 1.0]);
    let predictor = m.param("slope", (), 1.0) * m.input("x", rows);
    let rating = OrderedLogistic::new(predictor, cutpoints, cuts, grades);
    rows.observe("grade", rating, m.indices("grade", rows, grades));
}

#[test]
fn l2_ordered_categories_take_their_numeric_order_or_a_given_one() {
    let data = |grades: Column<'static>| {
        Data::new().with("x", [1.0, -2.0, 3.0, -1.0, 0.5]).with("grade", grades)
    };
    let build = |data: &Data| Svi::new(ratings, ()).build(data);
    let right = build(&data([2, 0, 3, 1, 2].into())).unwrap().loss().unwrap();

    for numbers in [["3", "1", "4", "2", "3"], ["9", "-1", "10", "2.5", "9"]] {
        let mut fit = build(&data(column(&numbers))).unwrap();
        assert_eq!(fit.loss().unwrap(), right);
        assert_eq!(fit.warnings(), []);
    }
    let words = data(column(&["good", "bad", "best", "fair", "good"]));
    assert_says(&build(&words).unwrap_err(), &["`grades`", ".labels(\"grades\""]);
    let ordered = words.labels("grades", ["bad", "fair", "good", "best"]);
    assert_eq!(build(&ordered).unwrap().loss().unwrap(), right);
    let with_a_gap = data(column(&["4", "1", "4", "2", "1"]));
    assert_says(&build(&with_a_gap).unwrap_err(), &["4 ordered categories"]);
}

#[test]
fn l2_so_do_groups_whose_positions_are_numbers_or_steps() {
    let effects: [fn(&Trace, Dim) -> Value; 2] =
        [|_, arms| 2.0 * arms.positions() + 2.0, |m, arms| m.param("rise", arms, 2.0).cumsum(arms)];
    for effects in effects {
        let mut fit = Svi::new(trial(effects), ()).build(&arms(&["10", "2", "5"])).unwrap();
        assert_eq!(*fit.value("mean").unwrap(), [6.0, 2.0, 4.0]);
        assert_eq!(fit.warnings(), []);
    }
}

#[test]
fn l2_where_order_does_not_matter_groups_are_numbered_as_they_appear() {
    let effects: [fn(&Trace, Dim) -> Value; 4] = [
        |m, arms| m.sample("effect", Normal::new(0.0, 1.0).over(arms)),
        |m, arms| m.sample("share", Dirichlet::new(1.0, arms)),
        |m, arms| {
            let effect = m.param("effect", arms, 0.0);
            effect - effect.at(effect.argmax(arms))
        },
        |m, arms| {
            let others = arms.alias("others");
            let factor = arms.positions().eq(others.positions()).select(1.0, 0.0);
            m.sample("effect", MultivariateNormal::new(0.0, factor, arms, others))
        },
    ];
    for (at, effects) in effects.into_iter().enumerate() {
        let svi = Svi::new(trial(effects), AutoMultivariateNormal::new());
        let fit = svi.build(&arms(&["10", "2", "5"])).unwrap();
        assert_eq!(fit.labels("arms").unwrap(), ["10", "2", "5"], "model {at}");
        assert_eq!(fit.warnings(), [], "model {at}");
    }
}

#[test]
fn l3_an_input_along_labelled_groups_has_an_assumed_order() {
    let svi = Svi::new(trial(|m, arms| m.param("slope", (), 1.0) * m.input("dose", arms)), ());
    let data = arms(&["b", "a"]).with("dose", [1, 2]);
    let fit = svi.build(&data).unwrap();
    assert_eq!(warned(fit.warnings(), WarningKind::AssumedOrder), ["arms"]);
    assert!(fit.warnings()[0].to_string().contains("`dose`"), "{:?}", fit.warnings());

    let mut stated = svi.build(&data.clone().labels("arms", ["a", "b"])).unwrap();
    assert_eq!(*stated.value("mean").unwrap(), [2.0, 1.0]);
    assert_eq!(stated.warnings(), []);
    assert_eq!(stated.posterior_on(&data).unwrap().warnings().len(), 1);
}

#[test]
fn l3_so_have_labels_that_meet_plain_positions() {
    let games = |m: &Trace| {
        let teams = m.dim("teams", 2);
        let games = m.plate("games", ..);
        let skill = m.param("skill", teams, 0.0);
        let [home, away] = ["home", "away"].map(|side| skill.at(m.indices(side, games, teams)));
        games.observe("lead", Normal::new(home - away, 1.0), 1.0);
    };
    let svi = Svi::new(games, ());
    let mixed = Data::new().with("home", column(&["b", "a"])).with("away", [0, 1]);
    assert_eq!(warned(svi.build(&mixed).unwrap().warnings(), WarningKind::AssumedOrder), ["teams"]);

    let mut fit = svi.build(&mixed.clone().with("home", [1, 0])).unwrap();
    assert_eq!(fit.warnings(), []);
    fit.set_data(&mixed.with("away", column(&["a", "b"]))).unwrap();
    assert_eq!(warned(fit.warnings(), WarningKind::AssumedOrder), ["teams"]);
}

fn batched_mean(m: &Trace) {
    let rows = m.plate("rows", ..);
    let batch = rows.subsample("batch", ..);
    let y = m.input("y", rows).at(batch);
    batch.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), y);
}

#[test]
fn l4_stale_batch_rows_are_dropped() {
    let data = Data::new().with("y", [0, 0, 100, 100]).with("batch", [2, 3]);
    let mut fit = Svi::new(batched_mean, ()).optimizer(Sgd::new(0.25)).build(&data).unwrap();
    fit.set_data(&Data::new().with("y", [5, 6])).unwrap();
    fit.run(50).unwrap();
    assert_abs_diff_eq!(fit.value("mean").unwrap()[0], 5.5, epsilon = 1e-4);
}

#[test]
fn l4_so_are_stale_indices_that_only_a_query_reads() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let y = m.input("y", rows);
        m.deterministic("picked", y.at(m.indices("pick", (), rows)));
        rows.observe("y", Normal::new(m.param("mean", (), 0.0), 1.0), y);
    };
    let data = Data::new().with("y", [0, 0, 100, 100]).with("pick", 3);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    fit.set_data(&Data::new().with("y", [5, 6])).unwrap();
    assert_eq!(fit.value("picked").unwrap_err().site(), Some("pick"));
    fit.set_data(&Data::new().with("y", [5, 6, 7, 8])).unwrap();
    assert_eq!(fit.value("picked").unwrap_err().site(), Some("pick"));
}

#[test]
fn l5_held_inputs_follow_their_labels() {
    let model = trial(|m, arms| m.input("dose", arms));
    let data = arms(&["a", "b", "c"]).with("dose", [1, 2, 3]).labels("arms", ["a", "b", "c"]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    fit.set_data(&arms(&["a", "c"]).labels("arms", ["b", "c", "a"])).unwrap();
    assert_eq!(*fit.value("mean").unwrap(), [1.0, 3.0]);
    // The indices are held too now, and a label that no row has may go.
    fit.set_data(&Data::new().labels("arms", ["a", "c"])).unwrap();
    assert_eq!(*fit.value("mean").unwrap(), [1.0, 3.0]);
    assert_eq!(fit.warnings(), []);
}

#[test]
fn l5_a_held_table_follows_them_along_each_axis() {
    let model = |m: &Trace| {
        let towns = m.dim("towns", ..);
        let distances = m.input("distance", (towns, m.dim("modes", 2), towns.alias("others")));
        m.deterministic("distances", distances);
    };
    let data = Data::new().with("distance", [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]);
    let mut fit = Svi::new(model, ()).build(&data.labels("towns", ["x", "y"])).unwrap();
    fit.set_data(&Data::new().labels("towns", ["y", "x"])).unwrap();
    assert_eq!(*fit.value("distances").unwrap(), [6.0, 5.0, 8.0, 7.0, 2.0, 1.0, 4.0, 3.0]);
}

fn visits(m: &Trace) {
    let days = m.plate("days", ..);
    let rate = m.sample("rate", Gamma::new(2.0, 1.0)) * m.input("exposure", days);
    days.observe("visits", Poisson::new(rate), m.input("visits", days));
}

fn three_days() -> Data<'static> {
    Data::new().with("visits", [1, 2, 3]).with("exposure", [1.0; 3])
}

#[test]
fn l6_data_whose_only_input_is_misspelt_are_refused() {
    let mut fit = Svi::new(visits, AutoNormal::new()).build(&three_days()).unwrap();
    let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
    let misspelt = Data::new().with("vists", [4, 5, 6]);
    let errors = [
        fit.set_data(&misspelt).unwrap_err(),
        fit.run_on([misspelt.clone()]).unwrap_err(),
        fit.posterior_on(&misspelt).unwrap_err(),
        draws.posterior(visits, &misspelt).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::UnknownName);
        assert_says(&error, &["`vists`", "did you mean `visits`"]);
    }
    assert_eq!(fit.steps(), 0);
    assert_eq!(fit.warnings(), []);
}

#[test]
fn l6_other_near_names_are_pointed_out() {
    let svi = Svi::new(batched_mean, ());
    let data = Data::new().with("y", [1, 2]).size("batch", 1);
    let mut fit = svi.build(&data.clone().with("notes", 0)).unwrap();
    assert_eq!(fit.warnings(), []);
    fit.set_data(&data.clone().with("Batch", [1])).unwrap();
    assert_eq!(warned(fit.warnings(), WarningKind::Ignored), ["Batch"]);

    assert_says(&svi.build(&data.size("row", 2)).unwrap_err(), &["did you mean `rows`"]);
    let misspelt = Data::new().with("Y", [1, 2]).with("notes", 0).size("batch", 1);
    assert_says(&svi.build(&misspelt).unwrap_err(), &["if `Y` is meant for it"]);
}

/// `set_data` with `change` gives the error that `build` does, and leaves the fit as it was.
#[track_caller]
fn assert_refused_as_by_build(
    model: impl Fn(&Trace),
    good: &Data<'static>,
    change: impl Fn(Data<'static>) -> Data<'static>,
) {
    let svi = Svi::new(model, AutoNormal::new());
    let mut fit = svi.build(good).unwrap();
    let loss = fit.loss().unwrap();
    let expected = svi.build(&change(good.clone())).unwrap_err();
    assert_eq!(fit.set_data(&change(Data::new())).unwrap_err(), expected);
    assert_eq!(fit.set_data(&change(good.clone())).unwrap_err(), expected);
    assert_eq!(fit.loss().unwrap(), loss);
}

#[test]
fn l7_a_count_of_two_and_a_half_is_refused_and_the_old_data_stay() {
    assert_refused_as_by_build(visits, &three_days(), |data| data.with("visits", [1.0, 2.5, 3.0]));
    assert_refused_as_by_build(visits, &three_days(), |data| {
        let mut counts = vec![1.0; 3000];
        counts[2500] = f64::NAN;
        data.with("visits", counts).with("exposure", vec![1.0; 3000])
    });
}

#[test]
fn l7_new_data_get_every_check_of_the_first() {
    let model = |m: &Trace| {
        let groups = m.dim("groups", 2);
        let parts = m.dim("parts", 3);
        let rows = m.plate("rows", ..);
        let seen = rows.mask(m.flags("seen", rows)).scale(m.input("weight", rows));
        let trials = m.input("trials", groups).at(m.indices("group", rows, groups));
        let chance = m.sample("chance", Beta::new(1.0, 1.0));
        seen.observe("wins", Binomial::new(trials, chance), m.input("wins", rows));
        rows.observe("shares", Dirichlet::new(chance, parts), m.input("shares", (rows, parts)));
        let time = m.input("time", rows);
        let gaps = time - time.slice(rows, -1.0, rows);
        rows.observe("gaps", LogNormal::new(chance, 1.0), gaps);
    };
    let good = Data::new()
        .with("seen", [true, true, false])
        .with("weight", [1.0; 3])
        .with("trials", [3, 10])
        .with("group", [0, 1, 1])
        .with("wins", [2, 7, -1])
        .with("shares", [[0.2, 0.3, 0.5]; 3])
        .with("time", [1.0, 2.0, 3.0]);
    let changes: [fn(Data<'static>) -> Data<'static>; 8] = [
        |data| data.with("wins", [4, 7, 0]),
        |data| data.with("seen", [true; 3]),
        |data| data.with("group", [0, 0, 1]),
        |data| data.with("trials", [3.0, 10.5]),
        |data| data.with("weight", [1.0, -1.0, 1.0]),
        |data| data.with("shares", [[0.2, 0.3, 0.5], [0.2, 0.3, 0.6], [0.2, 0.3, 0.5]]),
        |data| data.with("time", [1.0, 3.0, 2.0]),
        // These differ, but not in f32.
        |data| data.with("time", [1.0, 2.0, 2.0 + 1e-9]),
    ];
    for change in changes {
        assert_refused_as_by_build(model, &good, change);
    }
}

#[test]
fn l7_a_drawn_minibatch_is_checked_in_all_rows_and_a_given_one_in_its_own() {
    let mut y = normals(2000, 0);
    let mut fit =
        Svi::new(batched_mean, ()).build(&Data::new().with("y", &y).size("batch", 2)).unwrap();
    y[1500] = f64::NAN;
    let data = Data::new().with("y", &y);
    assert_eq!(fit.set_data(&data).unwrap_err().row(), [("rows".into(), 1500)]);
    fit.set_data(&data.with("batch", [3, 4])).unwrap();
    let error = fit.set_data(&Data::new().with("batch", [3, 1500])).unwrap_err();
    assert_eq!(error.row(), [("rows".into(), 1500)]);
    assert!(fit.step().unwrap().is_finite());
}

#[cfg(feature = "nuts")]
mod starts {
    use super::*;

    /// The means of `site` over a few draws with no tuning.
    fn first_draws(nuts: Nuts<impl Fn(&Trace)>, data: &Data, site: &str) -> Vec<f64> {
        let draws = nuts.chains(1).tune(5).draws(4).max_depth(1).run(data).unwrap();
        draws.mean(site).unwrap().into_vec()
    }

    #[test]
    fn l9_a_run_starts_from_the_draws_of_each_label() {
        // Each level has a narrow mode at every multiple of 2π, and stays in the one it starts in.
        let model = trial(|m, arms| {
            let level = m.sample("level", Normal::new(0.0, 100.0).over(arms));
            m.factor("modes", (100.0 * level.cos()).sum(arms));
            0.0 * level
        });
        let modes = [0.0, 2.0, -3.0].map(|turns| turns * std::f64::consts::TAU);
        let guide = AutoDelta::new().start_at("level", modes);
        let mut fit = Svi::new(&model, guide).build(&arms(&["a", "b", "c"])).unwrap();
        let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
        let nuts = || Nuts::new(&model).start_from(&draws);
        let found = first_draws(nuts(), &arms(&["c", "a", "b"]), "level");
        assert_abs_diff_eq!(found[..], [modes[2], modes[0], modes[1]][..], epsilon = 1.0);
        assert_says(&nuts().run(&arms(&["a", "B", "c"])).unwrap_err(), &["did you mean `b`"]);
    }

    #[test]
    fn l9_and_holds_the_parameters_of_each_label() {
        let with_a_latent = |effects: fn(&Trace, Dim) -> Value| {
            trial(move |m, arms| {
                m.sample("other", Normal::new(0.0, 1.0));
                effects(m, arms)
            })
        };
        let first = arms(&["a", "b", "c"]);
        let later = arms(&["c", "a", "b"]);
        let model = with_a_latent(|m, arms| m.param("effect", arms, 0.0));
        let mut fit = Svi::new(&model, AutoDelta::new()).build(&first).unwrap();
        fit.set("effect", [1, 2, 3]).unwrap();
        let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
        let nuts = || Nuts::new(&model).start_from(&draws);
        assert_eq!(first_draws(nuts(), &later, "mean"), [3.0, 1.0, 2.0]);
        assert_eq!(first_draws(nuts(), &arms(&["c", "b"]), "mean"), [3.0, 2.0]);

        // These parameters have no labels of their own, and cannot be moved.
        let model = with_a_latent(against_placebo);
        let mut fit = Svi::new(&model, AutoDelta::new()).build(&first).unwrap();
        let draws = fit.posterior().keep(&Keep::in_memory()).unwrap();
        let error = Nuts::new(&model).start_from(&draws).run(&later).unwrap_err();
        assert_eq!(error.site(), Some("arms"));
    }
}

#[test]
fn l7_large_sums_and_lookups_of_new_data_are_checked_too() {
    const ROWS: usize = 20_000;
    let by_sum = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let parts = m.dim("parts", 3);
        rows.observe("y", Poisson::new(1.0), m.input("x", (rows, parts)).sum(parts));
    };
    let by_lag = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let parts = m.dim("parts", 3);
        let total = m.input("x", (rows, parts)).sum(parts);
        rows.observe("y", Poisson::new(1.0), total.slice(rows, -1.0, rows));
    };
    for (model, row) in [(&by_sum as &dyn Fn(&Trace), 17_001), (&by_lag, 17_002)] {
        let mut x = [0.5, 0.25, 0.25].repeat(ROWS);
        let mut fit = Svi::new(model, ()).build(&Data::new().with("x", &x)).unwrap();
        fit.set_data(&Data::new().with("x", &x)).unwrap();
        x[3 * 17_001 + 2] = 0.75;
        let error = fit.set_data(&Data::new().with("x", &x)).unwrap_err();
        assert_eq!(error.row(), [("rows".to_owned(), row)], "{error}");
    }
}
