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
