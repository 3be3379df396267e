//! A mask changes no prior, and hides no number that is there.

use approx::assert_abs_diff_eq;

use super::*;

fn masked_markov_chain(m: &Trace, stay: Value) {
    let time = m.plate("time", ..);
    let seen = time.mask(m.present("y", time));
    let z = time
        .scan(true.into(), |z: Value| seen.sample("z", Bernoulli::new(z.select(stay, 1.0 - stay))));
    seen.observe("y", Bernoulli::new(z.select(1.0, 0.0)), m.input("y", time));
}

#[test]
fn masked_state_in_an_inner_gap_keeps_its_prior_in_the_loss() {
    let model = |m: &Trace| masked_markov_chain(m, Value::from(0.9));
    let mut fit = fit(model, (), &Data::new().with("y", [1.0, NAN, 1.0]));
    assert_abs_diff_eq!(fit.loss().unwrap(), -(0.9f64 * 0.82).ln(), epsilon = 1e-5);
}

#[cfg(feature = "nuts")]
#[test]
fn masked_state_in_an_inner_gap_keeps_its_prior_under_nuts() {
    let model = |m: &Trace| masked_markov_chain(m, m.sample("stay", Uniform::new(0.0, 1.0)));
    let y: Vec<f64> = (0..41).map(|step| if step % 2 == 0 { 1.0 } else { NAN }).collect();
    let draws = Nuts::new(model).chains(1).start_at("stay", 0.8).run(&Data::new().with("y", y));
    // The density is s (s² + (1 - s)²)²⁰, whose mean is 0.95, or 0.975 in its upper mode alone.
    assert_abs_diff_eq!(draws.unwrap().mean("stay").unwrap()[0], 0.96, epsilon = 0.04);
}

#[test]
fn masked_level_in_an_inner_gap_keeps_its_prior_under_svi() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let seen = time.mask(m.present("y", time));
        let level =
            time.scan(Value::from(0.0), |last| seen.sample("level", Normal::new(last, 1.0)));
        seen.observe("y", Normal::new(level, 0.1), m.input("y", time));
    };
    let mut fit = fit(model, AutoNormal::new(), &Data::new().with("y", [0.0, NAN, 4.0]));
    fit.run(4000).unwrap();
    assert_means(ask(&mut fit).imputed("level"), &[0.0, 2.0, 4.0], 0.2);
}

#[test]
fn masked_effect_that_a_row_reads_keeps_its_prior_under_svi() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let effect = groups.mask(m.flags("on", groups)).sample("effect", Normal::new(0.0, 1.0));
        let expected = effect.at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(expected, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("on", [1, 0]).with("group", [0, 1]).with("y", [4, 4]);
    let mut fit = fit(model, AutoNormal::new(), &data);
    fit.run(4000).unwrap();
    assert_means(ask(&mut fit).imputed("effect"), &[2.0, 2.0], 0.2);
}

#[test]
fn a_mask_of_the_guide_alone_has_no_effect() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        rows.observe("y", Normal::new(rows.sample("z", Normal::new(0.0, 1.0)), 1.0), 2.0);
    };
    let guide = |g: &Trace| {
        let rows = g.plate("rows", 2);
        let scale = g.param_in("scale", rows, 1.0, Constraint::Positive);
        rows.mask(g.flags("on", rows)).sample("z", Normal::new(g.param("loc", rows, 0.0), scale));
    };
    let mut fit = fit(model, guide, &Data::new().with("on", [1, 0]));
    fit.run(4000).unwrap();
    assert_abs_diff_eq!(fit.value("scale").unwrap()[1], 0.707, epsilon = 0.1);
}

#[test]
fn a_masked_effect_that_the_data_multiply_by_zero_stays_out_of_the_loss() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let dose = m.input("dose", rows);
        let effect = rows.mask(dose.gt(0.0)).sample("effect", Normal::new(0.0, 1.0));
        rows.observe("y", Normal::new(dose * effect, 1.0), 0.0);
    };
    let guide = AutoDelta::new().start_at("effect", [0, 5]);
    let mut fit = fit(model, guide, &Data::new().with("dose", [1, 0]));
    assert_abs_diff_eq!(fit.loss().unwrap(), -3.0 * ln_normal(0.0, 0.0, 1.0), epsilon = 1e-5);
}

fn complete_cases(m: &Trace) {
    let rows = m.plate("rows", ..);
    let x = m.input("x", rows);
    let complete = rows.mask(m.present("x", rows) & m.present("y", rows));
    complete.observe("x", Normal::new(0.0, 1.0), x);
    complete.observe("y", Normal::new(2.0 * x, 0.1), m.input("y", rows));
}

#[test]
fn given_predictor_of_a_new_row_is_used_under_a_joint_mask() {
    let mut fit = fit(complete_cases, (), &Data::new().with("x", [1]).with("y", [2]));
    let mut new = ask(&mut fit).predict("rows", &Data::new().with("x", [7])).unwrap();
    assert_means(new.predictive("y"), &[14.0], 0.05);
}

#[test]
fn given_last_value_after_a_gap_starts_the_forecast() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        let last = y.slice(time, -1.0, time);
        time.mask(!y.is_nan() & !last.is_nan()).observe("y", Normal::new(0.5 * last, 1.0), y);
    };
    let mut fit = fit(model, (), &Data::new().with("y", [8.0, NAN, 100.0]));
    let mut forecast = ask(&mut fit).forecast("time", 2, &Data::new()).unwrap();
    assert_means(forecast.predictive("y"), &[50.0, 25.0], 0.15);
}

#[test]
fn drawn_gap_reaches_a_site_whose_location_is_the_bare_input() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let x =
            rows.mask(m.present("x", rows)).observe("x", Normal::new(3.0, 0.1), m.input("x", rows));
        rows.mask(m.present("y", rows)).observe("y", Normal::new(x, 0.1), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("x", [1.0, NAN]).with("y", [1.0, NAN]));
    assert_means(ask(&mut fit).imputed("y"), &[1.0, 3.0], 0.05);
}

#[test]
fn missing_group_of_a_new_row_is_not_the_first() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 2);
        let rows = m.plate("rows", ..);
        let effect = groups.sample("effect", Normal::new(0.0, 10.0));
        let expected = effect.at(m.indices("group", rows, groups));
        let complete = rows.mask(m.present("y", rows) & m.present("group", rows));
        complete.observe("y", Normal::new(expected, 0.01), m.input("y", rows));
    };
    let data = Data::new().with("group", [0, 1]).with("y", [5, 7]);
    let mut fit = fit(model, AutoDelta::new().start_at("effect", [5, 7]), &data);
    let new = Data::new().with("group", [Some(1), None]);
    let y = fit.posterior().predict("rows", &new).unwrap().predictive("y").unwrap();
    assert!(y[1].is_nan(), "{}, not NaN", y[1]);
}

#[test]
fn a_missing_flag_that_an_observation_reads_earns_a_warning() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let treated = m.flags("treated", rows);
        rows.mask(m.present("treated", rows)).observe("treated", Bernoulli::new(0.9), treated);
        rows.observe("y", Normal::new(treated.select(10.0, 0.0), 1.0), m.input("y", rows));
    };
    let data = Data::new().with("treated", [Some(true), None]).with("y", [10, 10]);
    let fit = fit(model, (), &data);
    assert!(fit.warnings()[0].to_string().starts_with("`y`: where it is not masked"));
}

fn observed_cycle(m: &Trace) {
    let time = m.plate("time", ..);
    let states = m.dim("states", 3);
    let next = states.alias("next");
    let moves = m.constant((states, next), [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]);
    let y = m.indices("y", time, next);
    let seen = time.mask(m.present("y", time));
    time.scan(next.index(0), |last| {
        seen.observe("y", Categorical::new(moves.at_dim(states, last), next), y)
    });
}

#[test]
fn observed_categories_in_a_scan_are_imputed() {
    let mut fit = fit(observed_cycle, (), &Data::new().with("y", [Some(1), None, None]));
    assert_means(ask(&mut fit).imputed("y"), &[1.0, 2.0, 0.0], 0.0);
}

#[test]
fn observed_categories_in_a_scan_are_forecast() {
    let mut fit = fit(observed_cycle, (), &Data::new().with("y", [1, 2]));
    let mut forecast = ask(&mut fit).forecast("time", 2, &Data::new()).unwrap();
    assert_means(forecast.predictive("y"), &[0.0, 1.0], 0.0);
}
