//! Masks and missing observations.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Density, WarningKind};

use super::*;

fn where_present(m: &Trace, plate: Plate) -> Scope {
    plate.mask(m.present("y", plate))
}

#[test]
fn p1_a_masked_discrete_site_keeps_its_prior() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let z = where_present(m, rows).sample("z", Bernoulli::new(0.01));
        where_present(m, rows).observe("y", Normal::new(100.0 * z, 1.0), m.input("y", rows));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0.0, NAN]));
    // The standard error is 0.16.
    assert_abs_diff_eq!(ask(&mut fit).imputed("y").unwrap().mean()[1], 1.0, epsilon = 0.7);
    assert_shares(&ask(&mut fit).draws("z").unwrap(), &[0.0, 0.01]);
}

#[test]
fn p1_a_masked_step_of_a_markov_chain_follows_the_one_before() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let seen = where_present(m, time);
        let z =
            time.scan(true.into(), |z: Value| seen.sample("z", Bernoulli::new(z.select(0.9, 0.2))));
        seen.observe("y", Normal::new(z, 0.01), m.input("y", time));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0.0, NAN, NAN]));
    assert_shares(&ask(&mut fit).draws("z").unwrap(), &[0.0, 0.2, 0.2 * 0.9 + 0.8 * 0.2]);
}

fn local_levels(m: &Trace) {
    let rows = m.plate("rows", ..);
    let z = where_present(m, rows).sample("z", Normal::new(10.0, 1.0));
    where_present(m, rows).observe("y", Normal::new(z, 1.0), m.input("y", rows));
    m.deterministic("total", z.sum(rows));
}

#[test]
fn p2_a_masked_latent_is_drawn_from_the_model() {
    let data = Data::new().with("y", [10.0, NAN]);
    let mut fit = fit(local_levels, AutoDelta::new().start_at("z", [10, -50]), &data);
    assert_moments(&ask(&mut fit).imputed("y").unwrap(), &[(10.0, 0.0), (10.0, 2f64.sqrt())]);
    assert_moments(&ask(&mut fit).imputed("z").unwrap(), &[(10.0, 0.0), (10.0, 1.0)]);
    assert_moments(&ask(&mut fit).draws("total").unwrap(), &[(20.0, 1.0)]);
    assert_eq!(fit.value("total").unwrap()[0], 20.0);

    let kept = ask(&mut fit).keep(&Keep::in_memory()).unwrap();
    let mut replayed = kept.posterior(local_levels, &data).unwrap();
    assert_moments(&replayed.draws("total").unwrap(), &[(20.0, 1.0)]);
}

#[cfg(feature = "nuts")]
#[test]
fn p2_a_sampler_draws_a_masked_latent_from_the_model_too() {
    let nuts = Nuts::new(local_levels).chains(1).tune(200).draws(1000);
    let draws = nuts.run(&Data::new().with("y", [10.0, NAN])).unwrap();
    assert_abs_diff_eq!(draws.mean("total").unwrap()[0], 20.0, epsilon = 0.2);
}

fn groups(m: &Trace) {
    let groups = m.plate("groups", ..);
    let rows = m.plate("rows", ..);
    let effect = groups.sample("effect", Normal::new(m.sample("mean", Normal::new(0.0, 9.0)), 2.0));
    let expected = effect.at(m.indices("group", rows, groups));
    rows.mask(m.present("y", rows) & m.present("group", rows)).observe(
        "y",
        Normal::new(expected, 1.0),
        m.input("y", rows),
    );
    m.deterministic("expected", expected);
}

#[test]
fn p2_a_group_that_no_observation_reaches_is_drawn_from_the_population() {
    let guide = AutoDelta::new().start_at("mean", 3.0).start_at("effect", [1, 50, 60]);
    let data = Data::new().with("group", [0, 1]).with("y", [1.0, NAN]).size("groups", 3);
    let mut fit = fit(groups, guide, &data);
    let expected = [(1.0, 0.0), (3.0, 2.0), (3.0, 2.0)];
    assert_moments(&ask(&mut fit).draws("effect").unwrap(), &expected);
    let mut elsewhere =
        fit.posterior_on(&Data::new().with("group", [2, 0])).unwrap().with_draws(DRAWS);
    assert_moments(&elsewhere.draws("effect").unwrap(), &expected);
}

#[test]
fn a_fit_remembers_a_group_that_only_earlier_data_had() {
    let svi =
        Svi::new(groups, AutoDelta::new().start_at("effect", [1, 50])).optimizer(Sgd::new(0.0));
    let first = Data::new().with("group", [1]).with("y", [50.0]).size("groups", 2);
    let second = Data::new().with("group", [0]).with("y", [1.0]).size("groups", 2);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit");
    let is_known = |fit: &mut Fit| fit.posterior().draws("effect").unwrap()[..2] == [1.0, 50.0];

    let mut fit = svi.build(&first).unwrap();
    fit.step().unwrap();
    fit.save(&path).unwrap();
    assert!(!is_known(&mut fit));
    assert!(!is_known(&mut svi.resume(&path, &first).unwrap()));
    assert!(is_known(&mut svi.resume(&path, &second).unwrap()));
    fit.run_on([second.clone()]).unwrap();
    assert!(is_known(&mut fit));
    fit.save(&path).unwrap();
    assert!(is_known(&mut svi.resume(&path, &second).unwrap()));
}

fn autoregression(m: &Trace) {
    let time = m.plate("time", ..);
    let y = m.input("y", time);
    time.scan(Value::from(0.0), |last| {
        where_present(m, time).observe("y", Normal::new(0.9 * last, 1.0), y)
    });
}

#[test]
fn p3_a_missing_observation_is_passed_on() {
    let mut fit = fit(autoregression, (), &Data::new().with("y", [10.0, NAN, NAN, NAN]));
    let sds = [1.0, 1.81, 1.81 + 0.6561].map(f64::sqrt);
    let expected = [(10.0, 0.0), (9.0, sds[0]), (8.1, sds[1]), (7.29, sds[2])];
    assert_moments(&ask(&mut fit).imputed("y").unwrap(), &expected);
}

#[test]
fn p3_it_is_passed_through_lags_of_its_input_and_over_junk() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        let lag = |steps: f64| y.slice(time, -steps, time).ln();
        let fitted = time.mask(m.flags("seen", time) & time.positions().ge(2.0));
        fitted.observe("y", Normal::new(lag(1.0) + lag(2.0), 1e-4), y.ln());
    };
    let data = Data::new().with("y", [2, 3, 6, 777, 777]).with("seen", [1, 1, 1, 0, 0]);
    let imputed = fit(model, (), &data).posterior().imputed("y").unwrap().mean();
    assert_abs_diff_eq!(imputed[2..], [6.0, 18.0, 108.0].map(f64::ln)[..], epsilon = 1e-3);
}

#[test]
fn p4_the_prior_does_not_read_the_data() {
    let mut fit = fit(autoregression, (), &Data::new().with("y", [1000, 0, 0]));
    let mut posterior = ask(&mut fit);
    let expected = [1.0, 1.81, 1.81 + 0.6561].map(|variance: f64| (0.0, variance.sqrt()));
    assert_moments(&posterior.prior_predictive("y").unwrap(), &expected);
    assert_eq!(warnings(&posterior), []);
    assert_moments(&posterior.predictive("y").unwrap(), &[(0.0, 1.0), (900.0, 1.0), (0.0, 1.0)]);
}

#[test]
fn p4_nor_an_observed_constant() {
    let model = |m: &Trace| {
        let first = m.observe("first", Normal::new(0.0, 3.0), 1000.0);
        m.observe("second", Normal::new(first, 4.0), 0.0);
    };
    let mut fit = fit(model, (), &Data::new());
    assert_moments(&ask(&mut fit).prior_predictive("second").unwrap(), &[(0.0, 5.0)]);
    assert_moments(&ask(&mut fit).predictive("second").unwrap(), &[(1000.0, 4.0)]);
}

#[test]
fn p4_a_prior_that_is_scaled_by_the_data_says_so() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let y = m.input("y", rows);
        rows.observe("y", Normal::new(m.sample("mean", Normal::new(y.mean(rows), 3.0)), 4.0), y);
    };
    let mut fit = fit(model, AutoDelta::new(), &Data::new().with("y", [6, 8]));
    let mut posterior = ask(&mut fit);
    assert_moments(&posterior.prior_predictive("y").unwrap(), &[(7.0, 5.0); 2]);
    assert_eq!(warnings(&posterior), [(WarningKind::Ambiguous, "y")]);
}

/// The last level of a walk with steps of 0.5, after 3,000 default steps on `data`.
fn last_level(observe: impl Fn(&Trace, Plate, Value), data: &Data) -> Array {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let level =
            time.scan(Value::from(0.0), |level| time.sample("level", Normal::new(level, 0.5)));
        observe(m, time, level);
        m.deterministic("last", time.last(level));
    };
    let mut fit = fit(model, AutoNormal::new(), data);
    fit.run(3000).unwrap();
    ask(&mut fit).draws("last").unwrap()
}

#[test]
fn p5_unobserved_steps_belong_to_the_model() {
    let y: Vec<f64> = (1..=10).map(|step| -0.5 * f64::from(step)).collect();
    let padded = |m: &Trace, time: Plate, level: Value| {
        where_present(m, time).observe("y", Normal::new(level, 0.1), m.input("y", time));
    };
    let long = |m: &Trace, time: Plate, level: Value| {
        let rows = m.plate("rows", ..);
        rows.observe(
            "y",
            Normal::new(level.at(m.indices("when", rows, time)), 0.1),
            m.input("y", rows),
        );
    };
    let in_rows = Data::new().with("y", &y).with("when", Vec::from_iter(0..10)).size("time", 60);
    let expected = [(-4.98, (50.0f64 * 0.25 + 0.01).sqrt())];
    assert_moments(
        &last_level(padded, &Data::new().with("y", [&y[..], &[NAN; 50]].concat())),
        &expected,
    );
    assert_moments(&last_level(long, &in_rows), &expected);
}

#[test]
fn p5_unobserved_steps_leave_the_gradient_of_the_rest_alone() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let scale = m.sample("scale", HalfNormal::new(1.0));
        let level =
            time.scan(Value::from(0.0), |level| time.sample("level", Normal::new(level, scale)));
        where_present(m, time).observe("y", Normal::new(level, 1.0), m.input("y", time));
    };
    let evaluate = |y: &[f64]| {
        let guide = AutoDelta::new()
            .start_at("scale", 0.7)
            .start_at("level", &[1, 2, 4, 50, -9][..y.len()]);
        let found = fit(model, guide, &Data::new().with("y", y)).loss_and_gradients().unwrap();
        [found.value()[0], found.gradient("scale").unwrap()[0], found.gradient("level").unwrap()[2]]
    };
    assert_abs_diff_eq!(
        evaluate(&[1.0, NAN, 3.0, NAN, NAN])[..],
        evaluate(&[1.0, NAN, 3.0])[..],
        epsilon = 1e-5
    );
}

#[test]
fn p6_the_prior_warns_of_a_factor_and_of_a_soft_constraint() {
    let tilted = |m: &Trace| m.factor("tilt", 3.0 * m.sample("x", Normal::new(0.0, 1.0)));
    let constrained = |m: &Trace| {
        let parts = m.plate("parts", 3);
        let x = parts.sample("x", Normal::new(0.0, 1.0));
        m.observe("tilt", Normal::new(0.0, 0.01), x.sum(parts));
    };
    for model in [&tilted as &dyn Fn(&Trace), &constrained] {
        let mut fit = fit(model, AutoNormal::new(), &Data::new());
        let mut posterior = fit.posterior();
        posterior.prior_predictive("x").unwrap();
        assert_eq!(warnings(&posterior), [(WarningKind::Ignored, "tilt")]);
        assert!(posterior.summary().unwrap().to_string().contains("warning: `tilt`"));
    }
}

fn missing_predictor(m: &Trace) {
    let rows = m.plate("rows", ..);
    let known = m.present("x", rows);
    let x =
        known.select(m.input("x", rows), rows.mask(!known).sample("guess", Normal::new(0.0, 1.0)));
    rows.observe("y", Normal::new(m.sample("slope", Normal::new(0.0, 1.0)) * x, 1.0), 1.0);
}

#[test]
fn p13_only_missing_predictors_are_dimensions_and_rows() {
    let x: Vec<f64> = (0..919).map(|row| if row % 25 == 0 { NAN } else { 1.0 }).collect();
    let data = Data::new().with("x", x);
    assert_eq!(Density::new(missing_predictor).build(&data).unwrap().dimension(), 37 + 1);
    let summary = fit(missing_predictor, AutoNormal::new(), &data).posterior().summary().unwrap();
    assert_eq!(summary.rows.len(), 37 + 1);
}

#[test]
fn p13_nor_is_the_padding_of_a_latent_series() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", 5).lengths(m.input("lengths", rows));
        let level =
            time.scan(Value::from(0.0), |level| time.sample("level", Normal::new(level, 1.0)));
        time.observe("y", Normal::new(level, 1.0), 0.0);
    };
    let mut density = Density::new(model).build(&Data::new().with("lengths", [1, 2])).unwrap();
    let at_zero = density.evaluate(&[0.0; 3], &mut [0.0; 3]).unwrap();
    assert_abs_diff_eq!(at_zero, 6.0 * ln_normal(0.0, 0.0, 1.0), epsilon = 1e-12);
}

#[test]
fn l8_a_missing_group_is_not_the_first() {
    let data = Data::new().with("group", [Some(0), None]).with("y", [1.0, NAN]).size("groups", 1);
    let mut fit = fit(groups, AutoDelta::new(), &data);
    for found in [fit.posterior().imputed("y").unwrap(), fit.posterior().draws("expected").unwrap()]
    {
        assert!(found[0].is_finite() && found[1].is_nan(), "{:?}", &found[..2]);
    }
}

#[test]
fn l8_nor_is_a_missing_flag_false_or_a_missing_chance_zero() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let has_flag = m.present("treated", rows);
        let seen = rows.mask(m.present("y", rows));
        let z = seen.sample("z", Bernoulli::new(m.input("chance", rows)));
        let treated = m.flags("treated", rows);
        seen.observe("y", Normal::new(treated.select(5.0, 0.0) + z, 1.0), m.input("y", rows));
        m.deterministic("guarded", has_flag.select(treated, 2.0));
    };
    let data =
        Data::new().with("treated", [Some(true), None, Some(true)]).with("chance", [0.5, 0.5, NAN]);
    let mut fit = fit(model, (), &data.with("y", [5.0, NAN, NAN]));
    let imputed = fit.posterior().imputed("y").unwrap();
    assert!(imputed[0] == 5.0 && imputed[1].is_nan() && imputed[2].is_nan(), "{:?}", &imputed[..3]);
    assert_eq!(*fit.posterior().mean("guarded").unwrap(), [1.0, 2.0, 1.0]);
}

#[test]
fn m3_the_mask_of_the_model_applies_to_its_guide() {
    let by_lengths = |m: &Trace| *m.plate("time", 4).lengths(m.input("length", ()));
    let by_flags =
        |m: &Trace| m.plate("time", 4).mask(m.dim("time", 4).positions().lt(m.input("length", ())));
    for scope in [&by_lengths as &dyn Fn(&Trace) -> Scope, &by_flags] {
        let model = |m: &Trace| {
            _ = scope(m).observe(
                "y",
                Normal::new(scope(m).sample("z", Normal::new(0.0, 1.0)), 1.0),
                0.0,
            )
        };
        let guide = |g: &Trace| {
            let scale = g.param_in("scale", (), 1.0, Constraint::Positive);
            g.plate("time", 4).sample("z", Normal::new(0.0, scale));
        };
        let svi =
            Svi::new(model, guide).particles(64).optimizer(Adam::new(0.05).decay_to(0.001, 400));
        let mut fit = svi.build(&Data::new().with("length", 2)).unwrap();
        fit.run(400).unwrap();
        assert_abs_diff_eq!(fit.value("scale").unwrap()[0], 0.5f64.sqrt(), epsilon = 0.02);
    }
}
