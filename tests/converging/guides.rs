//! `fit` with each kind of guide, against exact answers.

use sumout::Guide;
use sumout::prelude::*;

use crate::common::normals;
use crate::regression::{Line, assert_spreads};

const UNITS: [f64; 3] = [1e-6, 1.0, 1e6];

#[track_caller]
fn fitted(line: &Line, guide: impl Guide, most_error: f64) -> Fit {
    let mut fit = Svi::new(line.model(), guide).fit(&line.data()).unwrap();
    assert_eq!(fit.warnings(), [], "in units of {}", line.unit);
    let error = line.exact().error_of(&mut fit);
    assert!(error < most_error, "{error} in units of {}", line.unit);
    fit
}

#[test]
fn guides_with_a_covariance_are_exact_in_any_units() {
    for line in UNITS.map(|unit| Line::new(50, 20.0, unit)) {
        let sds = line.exact().sds;
        assert_spreads(&mut fitted(&line, AutoMultivariateNormal::new(), 1e-3), &sds, 0.04);
        assert_spreads(&mut fitted(&line, AutoLaplace::new(), 1e-3), &sds, 0.04);
        assert_spreads(&mut fitted(&line, AutoLowRank::new(1), 0.05), &sds, 0.1);
        assert_spreads(&mut fitted(&line, AutoFlow::new(), 0.1), &sds, 0.1);
    }
}

#[test]
fn points_and_independent_normals_find_the_means_in_any_units() {
    for line in UNITS.map(|unit| Line::new(50, 20.0, unit)) {
        fitted(&line, AutoDelta::new(), 1e-3);
        let sds = line.exact().conditional_sds;
        assert_spreads(&mut fitted(&line, AutoNormal::new(), 0.01), &sds, 0.04);
        fitted(&line, (AutoDelta::new().only(["a"]), AutoNormal::new()), 0.05);
    }
}

fn by_hand(g: &Trace) {
    for name in ["a", "b"] {
        let scale = g.param_in(&format!("{name} sd"), (), 1.0, Constraint::Positive);
        g.sample(name, Normal::new(g.param(&format!("{name} mean"), (), 0.0), scale));
    }
}

#[test]
fn a_hand_written_guide_needs_no_start_either() {
    for line in UNITS.map(|unit| Line::new(50, 20.0, unit)) {
        let sds = line.exact().conditional_sds;
        assert_spreads(&mut fitted(&line, by_hand, 0.05), &sds, 0.1);
    }
}

#[test]
fn a_beta_guide_finds_the_conjugate_posterior() {
    let model = |m: &Trace| {
        let bias = m.sample("bias", Beta::new(2.0, 2.0));
        m.observe("heads", Binomial::new(1000.0, bias), 300.0);
    };
    let guide = |g: &Trace| {
        let count = |name| g.param_in(name, (), 1.0, Constraint::Positive);
        g.sample("bias", Beta::new(count("heads"), count("tails")));
    };
    let mut fit = Svi::new(model, guide).fit(&Data::new()).unwrap();
    let mean = 302.0 / 1004.0;
    let sd = f64::sqrt(mean * (1.0 - mean) / 1005.0);
    assert!((fit.posterior().with_draws(4000).mean("bias").unwrap()[0] - mean).abs() < 0.15 * sd);
    assert_spreads(&mut fit, &[sd], 0.1);
    assert!(fit.check().unwrap().is_reliable());
}

#[test]
fn minibatches_leave_no_noise_in_the_answer() {
    let line = Line::new(2000, 5.0, 1e3);
    let svi = Svi::new(line.model_in_batches(Some(50)), AutoMultivariateNormal::new());
    let mut fit = svi.fit(&line.data()).unwrap();
    assert!(line.exact().error_of(&mut fit) < 0.01);
    assert_spreads(&mut fit, &line.exact().sds, 0.04);
    assert!(fit.check().unwrap().is_reliable());
}

#[test]
fn a_guide_that_draws_a_discrete_site_converges_by_steps() {
    let model = |m: &Trace| {
        let is_ill = m.sample("is_ill", Bernoulli::new(0.1));
        m.observe("is_positive", Bernoulli::new(0.1 + 0.8 * is_ill), 1.0);
    };
    let guide = |g: &Trace| {
        let share = g.param_in("share", (), 0.1, Constraint::interval(0.0, 1.0));
        g.sample("is_ill", Bernoulli::new(share).sampled());
    };
    let mut fit = Svi::new(model, guide).fit(&Data::new()).unwrap();
    assert!((fit.value("share").unwrap()[0] - 0.5).abs() < 0.03);
    let check = fit.check().unwrap();
    assert!(check.is_reliable(), "{check}");
}

#[test]
fn an_importance_weighted_bound_converges_too() {
    let line = Line::new(50, 2.0, 1e6);
    let svi = Svi::new(line.model(), AutoMultivariateNormal::new()).importance_weighted(4);
    let mut fit = svi.fit(&line.data()).unwrap();
    assert!(line.exact().error_of(&mut fit) < 0.2);
    assert_spreads(&mut fit, &line.exact().sds, 0.2);
}

#[test]
fn simplexes_masks_and_correlation_factors_have_only_their_free_numbers_fitted() {
    let model = |m: &Trace| {
        let (classes, rows) = (m.dim("classes", 3), m.plate("rows", 3));
        m.sample("shares", Dirichlet::new(m.constant(classes, [20.0, 30.0, 50.0]), classes));
        m.sample("factor", LkjCholesky::new(20.0, classes, m.dim("columns", 3)));
        let is_used = m.constant(rows, [1.0, 0.0, 1.0]).gt(0.5);
        rows.mask(is_used).sample("x", Normal::new(7.0, 2.0));
    };
    let mut fit = Svi::new(model, AutoMultivariateNormal::new()).fit(&Data::new()).unwrap();
    assert_eq!((fit.warnings(), fit.steps()), (&[][..], 0));
    assert_spreads(&mut fit, &[0.16, 0.21, 0.25].map(|own: f64| (own / 101.0).sqrt()), 0.05);
    let scales = fit.value("x.scale").unwrap();
    assert!((scales[0] - 2.0).abs() < 0.05 && (scales[2] - 2.0).abs() < 0.05, "{scales:?}");
    let check = fit.check().unwrap();
    assert!(check.is_reliable(), "{check}");
}

#[test]
fn the_flow_gets_the_funnel_right() {
    let mut fit = Svi::new(crate::checks::funnel, AutoFlow::new()).fit(&Data::new()).unwrap();
    let v = &fit.posterior().with_draws(4000).summary().unwrap().rows[0];
    assert!(v.mean.abs() < 0.25 * 3.0 && (v.sd / 3.0 - 1.0).abs() < 0.25, "{v:?}");
    // Given v, each x is normal with the standard deviation exp(v / 2).
    let mut posterior = fit.posterior().with_draws(4000);
    let (v, x) = (posterior.draws("v").unwrap(), posterior.draws("x").unwrap());
    let squares = x.iter().enumerate().map(|(at, x)| x * x / v[at / 9].exp());
    let sd = (squares.sum::<f64>() / x.len() as f64).sqrt();
    assert!((sd - 1.0).abs() < 0.1, "{sd}");
}

#[test]
fn a_mixture_with_an_unbounded_density_gets_its_proper_mode() {
    let model = |m: &Trace| {
        let (components, points) = (m.plate("components", 2), m.plate("points", ..));
        let weights = m.sample("weights", Dirichlet::new(0.5, components));
        let locs = components.sample("locs", Normal::new(0.0, 10.0));
        let z = points.sample("z", Categorical::new(weights, components));
        points.observe("x", Normal::new(locs.at(z), 1.0), m.input("x", points));
    };
    let x = normals(500, 0).into_iter().zip(0..).map(|(e, at)| e + 12.0 * f64::from(at % 5 < 2));
    let data = Data::new().with("x", x.collect::<Vec<_>>());
    for seed in 0..3 {
        let mut fit = Svi::new(model, AutoDelta::new()).seed(seed).fit(&data).unwrap();
        let weights = fit.value("weights").unwrap();
        assert!((weights[0].min(weights[1]) - 199.5 / 499.0).abs() < 1e-4, "{weights:?}");
        let check = fit.check().unwrap();
        assert!(check.is_reliable() && check.to_string().contains("labels"), "{check}");
    }
}

#[test]
fn a_laplace_approximation_is_built_whole_or_refused() {
    let line = Line::new(50, 20.0, 1.0);
    let mut fit = Svi::new(line.model(), AutoLaplace::new()).build(&line.data()).unwrap();
    fit.run(10).unwrap();
    assert!(line.exact().error_of(&mut fit) < 1e-3);

    let unbounded = |m: &Trace| m.factor("slope", m.sample("x", Flat::new(Constraint::Real)));
    let wide = |m: &Trace| _ = m.plate("rows", 1001).sample("x", Normal::new(0.0, 1.0));
    let mixed = (AutoNormal::new().only(["a"]), AutoLaplace::new());
    for (refusal, words) in [
        (Svi::new(unbounded, AutoLaplace::new()).fit(&Data::new()), "no mode"),
        (Svi::new(wide, AutoLaplace::new()).fit(&Data::new()), "at most 1000"),
        (Svi::new(line.model(), mixed).fit(&line.data()), "only with `AutoDelta`"),
    ] {
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
