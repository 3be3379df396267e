//! The reference posteriors of posteriordb, which lie outside the repository.

use approx::assert_abs_diff_eq;
use serde_json::Value as Json;
use sumout::prelude::*;

use crate::common::numbers;

/// `rename` gives our name for each of the reference's, once its indices count from 0.
fn check(file: &str, model: impl Fn(&Trace), rename: impl Fn(&str) -> String) {
    let _turn = sumout_testing::allocator::exclusive();
    let path = format!("{}/../shared/posteriordb/{file}.json", env!("CARGO_MANIFEST_DIR"));
    let document: Json = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let mut data = Data::new();
    for (name, json) in document["data"].as_object().unwrap() {
        data = data.with(name, numbers(json));
    }
    for precision in [Precision::F64, Precision::F32] {
        let summary = Nuts::new(&model)
            .draws(2500)
            .target_accept(0.9)
            .precision(precision)
            .run(&data)
            .unwrap()
            .summary()
            .unwrap();
        let mut worst_mean = 0.0f64;
        let mut worst_sd = 0.0f64;
        for (name, reference) in document["reference"].as_object().unwrap() {
            let mut ours = name.clone();
            for at in 1..=9 {
                ours = ours.replace(&format!("[{at}]"), &format!("[{}]", at - 1));
            }
            let row = summary
                .rows
                .iter()
                .find(|row| row.name == rename(&ours))
                .unwrap_or_else(|| panic!("{ours}\n{summary}"));
            let mean = numbers(&reference["mean"])[0];
            let sd = numbers(&reference["sd"])[0];
            assert_abs_diff_eq!(row.mean, mean, epsilon = 0.1 * sd);
            assert_abs_diff_eq!(row.sd, sd, epsilon = 0.1 * sd);
            worst_mean = worst_mean.max((row.mean - mean).abs() / sd);
            worst_sd = worst_sd.max((row.sd / sd - 1.0).abs());
        }
        println!(
            "{file} in {precision:?}: means within {worst_mean:.3} sd, sds within {worst_sd:.3}; \
             {} divergences",
            summary.divergences
        );
        assert!(summary.rows.iter().all(|row| row.r_hat < 1.01), "{summary}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn low_dim_gauss_mix() {
    let model = |m: &Trace| {
        let components = m.plate("components", 2);
        let rows = m.plate("rows", ..);
        let mu = m.sample("mu", Flat::new(Constraint::Ordered(components.dim())));
        components.factor("mu prior", Normal::new(0.0, 2.0).log_prob(mu));
        let sigma = components.sample("sigma", HalfNormal::new(2.0));
        let theta = m.sample("theta", Beta::new(5.0, 5.0));
        let z = rows.sample("z", Bernoulli::new(1.0 - theta));
        rows.observe(
            "y",
            Normal::new(mu.at_dim(components, z), sigma.at_dim(components, z)),
            m.input("y", rows),
        );
    };
    check("low_dim_gauss_mix", model, str::to_owned);
}

#[test]
#[ignore = "needs ../shared"]
fn hmm_example() {
    let model = |m: &Trace| {
        let states = m.dim("states", 2);
        let time = m.plate("time", ..);
        let next = states.alias("next");
        let theta = m.sample("theta", Dirichlet::new(1.0, next).over(states));
        let mu = m.sample("mu", Flat::new(Constraint::PositiveOrdered(states)));
        m.factor(
            "mu prior",
            Normal::new(m.constant(states, [3, 10]), 1.0).log_prob(mu).sum(states),
        );
        let z = time.scan(states.index(0), |z| {
            time.sample("z", Categorical::new(time.is_first().select(0.5, theta.at(z)), next))
        });
        time.observe("y", Normal::new(mu.at(z), 1.0), m.input("y", time));
    };
    check("hmm_example", model, |name| {
        name.replace("theta1[", "theta[0, ").replace("theta2[", "theta[1, ")
    });
}

#[test]
#[ignore = "needs ../shared"]
fn eight_schools_noncentered() {
    let model = |m: &Trace| {
        let schools = m.plate("schools", 8);
        let mu = m.sample("mu", Normal::new(0.0, 5.0));
        let tau = m.sample("tau", HalfCauchy::new(5.0));
        let theta = schools.sample_non_centered("theta", Normal::new(mu, tau));
        schools.observe("y", Normal::new(theta, m.input("sigma", schools)), m.input("y", schools));
    };
    check("eight_schools_noncentered", model, str::to_owned);
}

#[test]
#[ignore = "needs ../shared"]
fn kidscore_momiq() {
    let model = |m: &Trace| {
        let terms = m.plate("terms", 2);
        let rows = m.plate("rows", ..);
        let beta = terms.sample("beta", Flat::new(Constraint::Real));
        let mean = beta.at_dim(terms, 0.0) + beta.at_dim(terms, 1.0) * m.input("mom_iq", rows);
        let sigma = m.sample("sigma", HalfCauchy::new(2.5));
        rows.observe("kid_score", Normal::new(mean, sigma), m.input("kid_score", rows));
    };
    check("kidscore_momiq", model, str::to_owned);
}

#[test]
#[ignore = "needs ../shared"]
fn garch11() {
    let model = |m: &Trace| {
        let mu = m.sample("mu", Flat::new(Constraint::Real));
        let alpha0 = m.sample("alpha0", Flat::new(Constraint::Positive));
        let alpha1 = m.sample("alpha1", Flat::new(Constraint::interval(0.0, 1.0)));
        let beta1 = m.sample("beta1", Flat::new(Constraint::interval(0.0, 1.0 - alpha1)));
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan(m.input("sigma1", ()).square(), |variance| {
            time.observe("y", Normal::new(mu, variance.sqrt()), y);
            alpha0 + alpha1 * (y - mu).square() + beta1 * variance
        });
    };
    check("garch11", model, str::to_owned);
}
