//! Latent counts with a constant total.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::prelude::*;
use sumout::{Density, ErrorKind};

use super::{fit, ln_normal};

fn three_tosses(m: &Trace) {
    let k = m.sample("k", Binomial::new(3.0, 0.5));
    m.observe("y", Normal::new(k, 1.0), 1.0);
}

#[test]
fn m7_a_binomial_is_summed_out() {
    let mut fit = fit(three_tosses, (), &Data::new()).unwrap();
    assert_abs_diff_eq!(fit.loss().unwrap(), 1.2825198, epsilon = 1e-7);
    let priors = [0.125, 0.375, 0.375, 0.125];
    let posterior = |k: usize| priors[k] * (ln_normal(1.0, k as f64, 1.0) + 1.2825198).exp();
    let expected: Vec<f64> = (0..4).map(posterior).collect();
    assert_abs_diff_eq!(fit.posterior().marginals("k").unwrap()[..], expected[..], epsilon = 1e-6);
    assert_eq!(fit.posterior().most_likely("k").unwrap()[0], 1);

    // The standard errors are below 0.02.
    let mean = expected[1] + 2.0 * expected[2] + 3.0 * expected[3];
    let mut posterior = fit.posterior().with_draws(2000);
    assert_abs_diff_eq!(posterior.draws("k").unwrap().mean()[0], mean, epsilon = 0.08);
    assert_abs_diff_eq!(posterior.prior_predictive("k").unwrap().mean()[0], 1.5, epsilon = 0.08);
}

#[test]
fn m7_so_is_a_beta_binomial_in_a_plate_under_a_sampler() {
    let model = |m: &Trace| {
        let seen = m.sample("chance", Uniform::new(0.0, 1.0));
        let ponds = m.plate("ponds", ..);
        let frogs = ponds.sample("frogs", BetaBinomial::new(2.0, 1.0, 1.0));
        ponds.observe("seen", Binomial::new(frogs, seen), m.input("seen", ponds));
    };
    let mut density = Density::new(model).build(&Data::new().with("seen", [0, 2])).unwrap();
    // 0, 1 and 2 frogs are equally likely, and each is seen with chance ½, where the Jacobian is ¼.
    let expected = f64::ln(0.25 * (1.75 / 3.0) * (0.25 / 3.0));
    assert_relative_eq!(
        density.evaluate(&[0.0], &mut [0.0]).unwrap(),
        expected,
        max_relative = 1e-9
    );
}

#[test]
fn m7_a_guide_may_still_draw_counts_that_no_sum_could_take() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let k = rows.sample("k", Binomial::new(3.0, 0.5));
        m.observe("total", Normal::new(k.sum(rows), 0.5), 5.0);
    };
    let guide = |g: &Trace| {
        g.plate("rows", 2).sample("k", Binomial::logits(3.0, g.param("logit", (), 0.0)));
    };
    let svi = Svi::new(model, guide).particles(16).optimizer(Adam::new(0.05));
    let mut fit = svi.build(&Data::new()).unwrap();
    fit.run(200).unwrap();
    let mut posterior = fit.posterior().with_draws(1000);
    assert!((2.3..2.8).contains(&posterior.mean("k").unwrap()[0]));
    assert_abs_diff_eq!(posterior.prior_predictive("k").unwrap().mean()[0], 1.5, epsilon = 0.12);

    let too_wide = |g: &Trace| _ = g.sample("k", Poisson::new(50.0));
    let error = super::fit(three_tosses, too_wide, &Data::new()).unwrap().step().unwrap_err();
    assert!(error.to_string().contains("from 0 to its total"), "{error}");
}

#[test]
fn m7_a_total_from_the_data_needs_a_categorical() {
    let data = Data::new().with("total", 3);
    let direct = |m: &Trace| _ = m.sample("k", Binomial::new(m.input("total", ()), 0.5));
    assert_eq!(fit(direct, (), &data).unwrap_err().kind(), ErrorKind::UnguidedLatent);
    let listed = |m: &Trace| {
        let counts = m.dim("counts", 10);
        let logits = Binomial::new(m.input("total", ()), 0.5).log_prob(counts.positions());
        let k = m.sample("k", Categorical::logits(logits, counts));
        m.observe("y", Normal::new(k, 1.0), 1.0);
    };
    assert_abs_diff_eq!(fit(listed, (), &data).unwrap().loss().unwrap(), 1.2825198, epsilon = 1e-7);
}
