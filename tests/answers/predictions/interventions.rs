//! Fixing a site or an input.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{ErrorKind, WarningKind};

use super::*;

/// The dose acts on `y` directly, through a latent, and through an observed count.
fn paths(m: &Trace) {
    let rows = m.plate("rows", ..);
    let dose = m.input("dose", rows);
    let effect = m.sample("effect", Normal::new(0.0, 1.0));
    let level = rows.sample("level", Normal::new(2.0 * dose, 1.0));
    let visits = rows.observe("visits", Poisson::new(1.0 + dose), m.input("visits", rows));
    let expected = effect * dose + 10.0 * level + 100.0 * visits;
    rows.observe("y", Normal::new(expected, 1.0), m.input("y", rows));
}

fn fitted() -> Fit {
    let data = Data::new().with("dose", [0, 1]).with("visits", [7, 0]).with("y", [700, 30]);
    fit(paths, AutoNormal::new().start_at("level", [0, 3]), &data.labels("rows", ["a", "b"]))
}

/// The change in `name` at each draw.
fn changes(fit: &mut Fit, values: &Data, name: &str) -> Vec<Vec<f64>> {
    let before = columns(&ask(fit).predictive(name).unwrap());
    let after = columns(&ask(fit).intervene(values).unwrap().predictive(name).unwrap());
    let difference = |(after, before): (&Vec<f64>, &Vec<f64>)| {
        after.iter().zip(before).map(|(a, b)| a - b).collect()
    };
    after.iter().zip(&before).map(difference).collect()
}

#[test]
fn differences_are_paired_and_a_fixed_site_is_cut_from_its_parents() {
    let mut fit = fitted();
    let values = Data::new().with("dose", 1).with("visits", [7, 0]);
    let changes = changes(&mut fit, &values, "y");
    let effects = ask(&mut fit).draws("effect").unwrap();
    let expected: Vec<f64> = effects.iter().map(|effect| effect + 20.0).collect();
    assert_abs_diff_eq!(changes[0][..], expected[..], epsilon = 1e-3);
    assert!(changes[1].iter().all(|&change| change == 0.0));
}

#[test]
fn an_observed_mediator_responds_only_where_its_parents_change() {
    let mut fit = fitted();
    let mut world =
        ask(&mut fit).intervene(&Data::new().with("dose", [3]).labels("rows", ["a"])).unwrap();
    assert_moments(&world.imputed("visits").unwrap(), &[(4.0, 2.0), (0.0, 0.0)]);
    assert_moments(&world.draws("level").unwrap(), &[(6.0, 0.1), (3.0, 0.1)]);
    assert_eq!(world.waic("y").unwrap_err().kind(), ErrorKind::InvalidValue);
}

#[test]
fn fixing_a_latent_teaches_its_parents_nothing() {
    let model = |m: &Trace| {
        let rains = m.sample("rains", Bernoulli::new(0.2));
        let sprinkler = m.sample("sprinkler", Bernoulli::new(rains.select(0.01, 0.6)));
        m.sample("wet", Bernoulli::new((rains | sprinkler).select(0.9, 0.1)));
    };
    let mut fit = fit(model, (), &Data::new());
    let mut world = ask(&mut fit).intervene(&Data::new().with("sprinkler", false)).unwrap();
    assert_abs_diff_eq!(world.marginals("rains").unwrap()[1], 0.2, epsilon = 1e-6);
    assert_eq!(*world.marginals("sprinkler").unwrap(), [1.0, 0.0]);
    assert_shares(&world.draws("wet").unwrap(), &[0.26]);
    assert_shares(&world.prior_predictive("wet").unwrap(), &[0.26]);
}

#[test]
fn a_shock_to_a_forecast_is_passed_on() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(Value::from(0.0), |last| time.observe("y", Normal::new(0.5 * last, 1.0), y));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [1, 8]));
    let forecast = ask(&mut fit).forecast("time", 3, &Data::new()).unwrap();
    let y = forecast.intervene(&Data::new().with("y", [NAN, 20.0, NAN])).unwrap().predictive("y");
    assert_moments(&y.unwrap(), &[(4.0, 1.0), (20.0, 0.0), (10.0, 1.0)]);
}

#[test]
fn a_centred_input_keeps_its_mean_and_a_group_is_set_by_label() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let arms = m.dim("arms", 2);
        let x = m.input("x", rows);
        let mean = x - x.mean(rows) + m.constant(arms, [0, 100]).at(m.indices("arm", rows, arms));
        rows.observe("y", Normal::new(m.deterministic("mean", mean), 1.0), 0.0);
    };
    let data = Data::new().with("x", [0, 2]).with("arm", Column::of_labels(["old", "new"]));
    let data = data.labels("arms", ["old", "new"]);
    let mut fit = fit(model, (), &data);
    let values = Data::new().with("x", 5).with("arm", Column::of_labels(["new"]));
    let mut world = fit.posterior().intervene(&values).unwrap();
    assert_eq!(*world.mean("mean").unwrap(), [104.0, 104.0]);
    assert_eq!(warnings(&world), [(WarningKind::Ambiguous, "x")]);

    for (values, expected) in [
        (Data::new().with("arms", 1), "did you mean `arm`"),
        (Data::new().with("arm", 2), "a whole number below 2"),
        (Data::new().with("arm", Column::of_labels(["New"])), "did you mean `new`"),
        (Data::new().with("x", [1, 2, 3]), "it has 2 elements"),
    ] {
        let error = fit.posterior().intervene(&values).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_deterministic_value_is_not_fixed() {
    let model = |m: &Trace| {
        let rate = m.deterministic("rate", m.sample("b", Normal::new(0.0, 1.0)).exp());
        m.observe("y", Poisson::new(rate), 1.0);
    };
    let mut fit = fit(model, AutoDelta::new(), &Data::new());
    let error = fit.posterior().intervene(&Data::new().with("rate", 0.1)).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidValue, Some("rate")));
}

#[test]
fn a_site_that_is_not_centred_is_fixed_in_part_and_cut_from_its_parents() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let population = Normal::new(m.sample("mean", Normal::new(0.0, 1.0)), 2.0);
        let effect = groups.sample_non_centered("effect", population);
        groups.observe("y", Normal::new(effect, 0.01), 0.0);
    };
    let guide = AutoDelta::new().start_at("mean", 1.0).start_at("effect.standard", [1, 2]);
    let mut fit = fit(model, guide, &Data::new().labels("groups", ["a", "b"]));
    let values = Data::new().with("effect", [7]).with("mean", 10).labels("groups", ["a"]);
    assert_means(ask(&mut fit).intervene(&values).unwrap().predictive("y"), &[7.0, 14.0], 0.01);

    let misspelt = Data::new().with("effect", [7]).labels("group", ["a"]);
    let error = fit.posterior().intervene(&misspelt).unwrap_err();
    assert!(error.to_string().contains("did you mean `groups`"), "{error}");
}

#[test]
fn doubtful_interventions_earn_a_warning() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let drift = m.sample("drift", HalfNormal::new(1.0));
        let y = m.input("y", time);
        time.scan(Value::from(0.0), |last| time.observe("y", Normal::new(last + drift, 0.1), y));
    };
    let mut walk = fit(model, AutoDelta::new(), &Data::new().with("y", [1, 2]));
    let drift = |value: f64| Data::new().with("drift", value);
    assert_eq!(warnings(&walk.posterior().intervene(&drift(0.5)).unwrap()), []);
    let impossible = walk.posterior().intervene(&drift(-1.0)).unwrap();
    assert!(impossible.warnings()[0].to_string().contains("could not take"));
    let forecast = walk.posterior().forecast("time", 3, &Data::new()).unwrap();
    let all_along = forecast.intervene(&drift(0.5)).unwrap();
    assert!(all_along.warnings()[0].to_string().contains("fitted steps too"));

    let model = |m: &Trace| {
        let effect = m.sample("slope", Normal::new(0.0, 1.0)) * m.input("dose", ());
        m.observe("residual", Normal::new(0.0, 0.1), m.input("y", ()) - effect);
    };
    let mut residual = fit(model, AutoDelta::new(), &Data::new().with("dose", 0).with("y", 1));
    let dosed = residual.posterior().intervene(&Data::new().with("dose", 1)).unwrap();
    assert_eq!(warnings(&dosed), [(WarningKind::Ignored, "residual")]);
}

#[test]
fn intervention_that_moves_the_bounds_draws_again() {
    let model = |m: &Trace| {
        let x = m.input("x", ());
        m.observe("y", Uniform::new(x, x + 2.0), m.input("y", ()));
    };
    let mut fit = fit(model, (), &Data::new().with("x", 0).with("y", 1));
    let mut moved = ask(&mut fit).intervene(&Data::new().with("x", 20)).unwrap();
    assert_means(moved.imputed("y"), &[21.0], 0.1);
}

#[test]
fn intervention_that_moves_a_truncation_draws_again() {
    let model = |m: &Trace| {
        let u = m.sample("u", TruncatedNormal::new(0.0, 1.0, m.input("x", ()), f64::INFINITY));
        m.observe("y", Normal::new(u, 1.0), 0.0);
    };
    let mut fit = fit(model, AutoDelta::new().start_at("u", 0.5), &Data::new().with("x", 0));
    let mut moved = ask(&mut fit).intervene(&Data::new().with("x", 5)).unwrap();
    assert_means(moved.draws("u"), &[5.1865], 0.03);
}

#[test]
fn intervention_on_a_predictor_reaches_rows_that_lacked_it() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let known = m.present("x", rows);
        let guess = rows.mask(!known).sample("guess", Normal::new(5.0, 1.0));
        let x = known.select(m.input("x", rows), guess);
        rows.observe("y", Normal::new(2.0 * x, 0.01), m.input("y", rows));
    };
    let data = Data::new().with("x", [1.0, NAN]).with("y", [2, 6]);
    let mut fit = fit(model, AutoDelta::new().start_at("guess", [0, 3]), &data);
    let mut fixed = ask(&mut fit).intervene(&Data::new().with("x", 0)).unwrap();
    assert_means(fixed.predictive("y"), &[0.0, 0.0], 0.01);
}
