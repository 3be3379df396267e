//! Censored, truncated and inflated sites, under each kind of query.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::distributions::Exp;
use sumout::prelude::*;
use sumout::{ErrorKind, Expression};

use super::{fit, ln_normal};

const INF: f64 = f64::INFINITY;

/// ln P(X > x) for Gamma(2, 1).
fn ln_survival(x: f64) -> f64 {
    x.ln_1p() - x
}

fn lifetimes(m: &Trace) {
    let rows = m.plate("rows", ..);
    let life = Gamma::new(2.0, m.input("rate", rows)).right_censored(m.flags("alive", rows));
    rows.mask(m.present("t", rows)).observe("t", life, m.input("t", rows));
}

#[test]
fn a_censored_site_scores_its_bounds_and_predicts_true_values() {
    let data = Data::new().with("t", [1.5, 3.0, f64::NAN]).with("alive", [false, true, true]);
    let mut fit = fit(lifetimes, (), &data.clone().with("rate", [1, 1, 4])).unwrap();
    let expected = [1.5f64.ln() - 1.5, ln_survival(3.0)];
    assert_relative_eq!(fit.loss().unwrap(), -expected[0] - expected[1], epsilon = 1e-12);

    // The standard errors are 0.022 at most.
    let mut posterior = fit.posterior().with_draws(4000);
    assert_abs_diff_eq!(
        posterior.predictive("t").unwrap().mean()[..],
        [2.0, 2.0, 0.5][..],
        epsilon = 0.09
    );
    assert_abs_diff_eq!(
        posterior.imputed("t").unwrap().mean()[..],
        [1.5, 3.0, 0.5][..],
        epsilon = 0.03
    );
    assert_relative_eq!(posterior.waic("t").unwrap().pointwise[..2], expected[..], epsilon = 1e-9);
    assert_relative_eq!(posterior.loo("t").unwrap().pointwise[..2], expected[..], epsilon = 1e-9);

    // New rows need no flags, unless they are scored.
    let new = Data::new().with("rate", [2.0]);
    let mean = posterior.predict("rows", &new).unwrap().predictive("t").unwrap().mean()[0];
    assert_abs_diff_eq!(mean, 1.0, epsilon = 0.045);
    let held_out = new.with("t", [4.0]).with("alive", [true]);
    let scores =
        fit.posterior().predict("rows", &held_out).unwrap().log_predictive_density("t").unwrap();
    assert_relative_eq!(scores[0], ln_survival(8.0), epsilon = 1e-9);
}

#[test]
fn intervals_give_each_row_its_own_kind_of_censoring() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let rate = m.param("rate", (), 1.0) * m.input("x", rows);
        let life = Gamma::new(2.0, rate).interval_censored(m.input("upper", rows));
        rows.mask(m.present("t", rows)).observe("t", life, m.input("t", rows));
    };
    let data = Data::new().with("x", [1; 6]).with("t", [2.0, 3.0, -INF, 1.0, 0.0, f64::NAN]);
    let upper = [2.0, INF, 0.5, 4.0, INF, f64::NAN];
    let log_likelihood = |rate: f64| {
        let beyond = |t: f64| ln_survival(rate * t).exp();
        let exact = 2.0 * rate * rate * (-2.0 * rate).exp();
        (exact * beyond(3.0) * (1.0 - beyond(0.5)) * (beyond(1.0) - beyond(4.0))).ln()
    };
    let mut fitted = fit(model, (), &data.clone().with("upper", upper)).unwrap();
    let evaluation = fitted.loss_and_gradients().unwrap();
    assert_relative_eq!(evaluation.value()[0], -log_likelihood(1.0), epsilon = 1e-12);
    let slope = (log_likelihood(1.0 - 1e-6) - log_likelihood(1.0 + 1e-6)) / 2e-6;
    assert_relative_eq!(evaluation.gradient("rate").unwrap()[0], slope, epsilon = 1e-7);
    assert!(fitted.posterior().imputed("t").unwrap().mean()[5] > 1.0);
    let mut prediction = fitted.posterior().predict("rows", &Data::new().with("x", [1])).unwrap();
    assert!(prediction.predictive("t").unwrap().mean()[0] > 1.0);

    let error = fit(model, (), &data.with("upper", [1.0; 6])).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidObservation, Some("t")));
}

#[test]
fn a_clamped_site_predicts_its_limits() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let reading = Logistic::new(0.0, 1.0).clamped(0.1, m.input("top", rows));
        rows.observe("y", reading, m.input("y", rows));
    };
    let data = Data::new().with("y", [0.1, 0.5, 0.7]).with("top", [2.0, 2.0, 0.7]);
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let expected = sigmoid(0.1) * sigmoid(0.5) * sigmoid(-0.5) * sigmoid(-0.7);
    // In f32, a limit and the data must round alike.
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    assert_relative_eq!(fit.loss().unwrap(), -expected.ln(), max_relative = 1e-6);
    let draws = fit.posterior().with_draws(4000).predictive("y").unwrap();
    let at_top = draws.iter().skip(2).step_by(3).filter(|&&y| y == f64::from(0.7f32)).count();
    assert_abs_diff_eq!(at_top as f64 / 4000.0, sigmoid(-0.7), epsilon = 0.03);
}

#[test]
fn a_truncated_site_predicts_within_the_bounds_of_each_row() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let rate = m.sample("rate", LogNormal::new(0.0, 1e-3));
        let life = Gamma::new(2.0, rate).truncated(m.input("entry", rows), INF);
        rows.mask(m.present("t", rows)).observe("t", life, m.input("t", rows));
    };
    let data = Data::new().with("t", [2.0, f64::NAN]).with("entry", [1, 30]);
    let mut fit = fit(model, AutoDelta::new().start_at("rate", 1.0), &data).unwrap();
    let mean_beyond = |entry: f64| entry + 1.0 + 1.0 / (1.0 + entry);
    // The standard errors are below 0.045.
    let mut posterior = fit.posterior().with_draws(1000);
    let means = posterior.predictive("t").unwrap().mean();
    assert_abs_diff_eq!(means[..], [1.0, 30.0].map(mean_beyond)[..], epsilon = 0.18);
    assert_abs_diff_eq!(
        posterior.imputed("t").unwrap().mean()[1],
        mean_beyond(30.0),
        epsilon = 0.18
    );
    let expected = 2f64.ln() - 2.0 - ln_survival(1.0);
    assert_relative_eq!(posterior.waic("t").unwrap().pointwise[0], expected, epsilon = 1e-9);
    let mut prediction = posterior.predict("rows", &Data::new().with("entry", [9])).unwrap();
    let mean = prediction.predictive("t").unwrap().mean()[0];
    assert_abs_diff_eq!(mean, mean_beyond(9.0), epsilon = 0.18);
}

#[test]
fn a_truncated_count_is_summed_out_and_a_class_may_choose_a_truncation() {
    let model = |m: &Trace| {
        let k = m.sample("k", Poisson::new(2.0).truncated(1.0, 3.0));
        m.observe("y", Gamma::new(2.0, 1.0).truncated(k, INF), 5.0);
    };
    let priors = [3.0 / 8.0, 3.0 / 8.0, 2.0 / 8.0];
    let joint = |k: usize| priors[k - 1] * 5.0 * (-5.0 - ln_survival(k as f64)).exp();
    let evidence = joint(1) + joint(2) + joint(3);
    let mut fit = fit(model, (), &Data::new()).unwrap();
    assert_relative_eq!(fit.loss().unwrap(), -evidence.ln(), epsilon = 1e-12);
    let mut posterior = fit.posterior().with_draws(1000);
    assert_eq!(posterior.most_likely("k").unwrap()[0], 3);
    let ks = posterior.draws("k").unwrap();
    let ys = posterior.predictive("y").unwrap();
    assert!(ks.iter().zip(ys.iter()).all(|(k, y)| y > k));
}

#[test]
fn counts_below_the_least_make_nothing_invalid() {
    let model = |m: &Trace| {
        let k = m.sample("k", DiscreteUniform::new(1.0, 2.0));
        m.observe("y", Normal::new(1.0 / k, k), 2.0);
    };
    let evidence = 0.5 * (ln_normal(2.0, 1.0, 1.0).exp() + ln_normal(2.0, 0.5, 2.0).exp());
    let mut fit = fit(model, (), &Data::new()).unwrap();
    assert_relative_eq!(fit.step().unwrap(), -evidence.ln(), epsilon = 1e-12);
    let fixed = fit.posterior().intervene(&Data::new().with("k", 0)).unwrap();
    assert!(fixed.warnings()[0].to_string().contains("from 1 to 2"));
}

#[test]
fn a_truncated_distribution_serves_in_a_guide() {
    let model = |m: &Trace| {
        let rate = m.sample("rate", Gamma::new(2.0, 1.0).truncated(1.0, 3.0));
        m.observe("y", Poisson::new(rate), 4.0);
    };
    let guide = |g: &Trace| {
        let shape = g.param_in("shape", (), 3.0, Constraint::Positive);
        g.sample("rate", Gamma::new(shape, 2.0).truncated(1.0, 3.0));
    };
    let adam = Adam::new(0.05).decay_to(0.001, 500);
    let mut fit = Svi::new(model, guide).optimizer(adam).particles(32).build(&Data::new()).unwrap();
    fit.run(500).unwrap();
    assert_relative_eq!(fit.value("shape").unwrap()[0], 6.0, max_relative = 0.05);
}

#[cfg(feature = "nuts")]
#[test]
fn nuts_samples_a_truncated_latent_under_censored_data() {
    let model = |m: &Trace| {
        let rate = m.sample("rate", Gamma::new(2.0, 1.0).truncated(1.0, INF));
        m.observe("t", Exponential::new(rate).right_censored(true.into()), 1.0);
    };
    // The posterior is Gamma(2, 2) above 1, whose mean is 5 / 3.
    let summary = Nuts::new(model).run(&Data::new()).unwrap().summary().unwrap();
    assert_abs_diff_eq!(summary.rows[0].mean, 5.0 / 3.0, epsilon = 4.0 * summary.rows[0].mcse);
}

#[test]
fn a_count_that_reads_its_own_past_is_forecast() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(Value::from(1.0), |last| {
            time.observe("y", Poisson::new(1.0 + 0.5 * last).hurdle(0.25), y)
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [1, 0, 2])).unwrap();
    let posterior = fit.posterior().with_draws(1000);
    let ahead = posterior.forecast("time", 2, &Data::new()).unwrap().predictive("y").unwrap();
    assert_abs_diff_eq!(ahead.mean()[0], 0.75 * 2.0 / (1.0 - f64::exp(-2.0)), epsilon = 0.2);
}

#[test]
fn a_continuous_value_may_have_zeros() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let gate = m.input("logit", rows).sigmoid();
        rows.observe("y", LogNormal::new(0.0, 1.0).hurdle(gate), m.input("y", rows));
    };
    // In f32, these gates round to 0 and 1.
    let data = Data::new().with("y", [0.0, 1.0]).with("logit", [-200.0, 200.0]);
    let loss = Svi::new(model, ()).build(&data).unwrap().loss().unwrap();
    assert_relative_eq!(loss, 400.0 - ln_normal(0.0, 0.0, 1.0), max_relative = 1e-6);
}

#[test]
fn wrapped_distributions_have_cdfs_and_quantiles() {
    type Family = fn(&Trace) -> Box<dyn Distribution>;
    let counts: [Family; 5] = [
        |_| Box::new(NegativeBinomial::new(3.0, 2.0).hurdle(0.3)),
        |_| Box::new(DiscreteUniform::new(-3.0, 4.0).zero_inflated(0.3)),
        |_| Box::new(Poisson::new(3.0).clamped(1.0, 5.0).truncated(2.0, 9.0)),
        |m| {
            Box::new(
                Categorical::new(1.0 + m.dim("k", 6).positions(), m.dim("k", 6)).clamped(1.0, 4.0),
            )
        },
        |m| {
            let choice = Categorical::new(1.0, m.dim("kinds", 2));
            Box::new(Mixture::of(choice, (Geometric::new(0.4), DiscreteUniform::new(-2.0, 2.0))))
        },
    ];
    for (case, family) in counts.into_iter().enumerate() {
        let at_each = |function: fn(&dyn Distribution, Value) -> Value| {
            let expression =
                Expression::new(|m| function(&*family(m), m.dim("x", 14).positions() - 4.0));
            expression.precision(Precision::F64).evaluate(&Data::new()).unwrap().value().to_vec()
        };
        let probabilities = at_each(|own, x| own.log_prob(x).exp());
        let cdf = at_each(|own, x| own.log_cdf(x + 0.5).exp());
        let quantiles = at_each(|own, x| own.inverse_log_cdf(own.log_cdf(x) - 1e-6));
        let mut total = 0.0;
        for (at, probability) in probabilities.into_iter().enumerate() {
            total += probability;
            assert_abs_diff_eq!(cdf[at], total, epsilon = 1e-12);
            assert!(
                probability == 0.0 || quantiles[at] == at as f64 - 4.0,
                "{case}: {quantiles:?}"
            );
        }
    }
}

#[test]
fn what_cannot_be_done_names_the_site_and_the_fix() {
    let normal = || Normal::new(0.0, 1.0);
    let pair = |m: &Trace| Categorical::new(1.0, m.dim("kinds", 2));
    type Model<'a> = &'a dyn Fn(&Trace) -> Value;
    let cases: [(Model, &str); 13] = [
        (&|m| m.observe("y", normal().clamped(0.0, 1.0), 2.0), "as that limit"),
        (&|m| m.sample("y", Poisson::new(2.0)), "`truncated`"),
        (
            &|m| {
                m.observe("y", normal().left_censored(true.into()).right_censored(true.into()), 1.0)
            },
            "`interval_censored`",
        ),
        (&|m| m.observe("y", VonMises::new(0.0, 1.0).truncated(0.0, 1.0), 0.5), "has no CDF"),
        (&|m| m.sample("y", normal().right_censored(true.into())), "can only be observed"),
        (&|m| m.sample("y", DiscreteUniform::new(0.0, m.param("most", (), 3.0))), "not constant"),
        (&|m| m.sample("y", normal().clamped(0.0, 1.0)), "can only be observed"),
        (&|m| m.sample("y", normal().summed_out().truncated(0.0, 1.0)), "remove `summed_out`"),
        (
            &|m| m.observe("y", normal().clamped(0.0, 1.0).transformed(Exp), 1.0),
            "clamp or inflate it once",
        ),
        (
            &|m| m.observe("y", normal().over(m.dim("n", 2)).truncated(0.0, 1.0), 0.5),
            "before `over`",
        ),
        (&|m| m.observe("y", Exponential::new(1.0).truncated(-2.0, -1.0), 0.5), "from 0 to -1"),
        (
            &|m| m.observe("y", Mixture::of(pair(m), (normal(), Poisson::new(1.0))), 1.0),
            "all discrete",
        ),
        (
            &|m| m.observe("y", Mixture::of(pair(m), (normal(), Delta::new(0.0))), 1.0),
            "`zero_inflated`",
        ),
    ];
    for (model, words) in cases {
        let error = fit(|m| _ = model(m), AutoNormal::new(), &Data::new()).unwrap_err();
        assert!(error.site() == Some("y") && error.to_string().contains(words), "{error}");
    }
}
