//! Structured vectors and matrices as latents, and with gaps, against their dense or conjugate
//! forms.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::prelude::*;
use sumout::{Density, ErrorKind};

use super::{fit, ln_normal};

const GAPPY: [f64; 5] = [f64::NAN, 1.0, f64::NAN, -2.0, f64::NAN];

fn observe_with_gaps(m: &Trace, distribution: impl Distribution) {
    let items = distribution.event_dims();
    m.mask(m.present("y", &items[..])).observe("y", distribution, m.input("y", items));
}

/// The mean and the variance of each imputed number.
fn imputed_moments(fit: &mut Fit) -> (Vec<f64>, Vec<f64>) {
    let draws = fit.posterior().with_draws(8000).imputed("y").unwrap();
    let means = draws.mean().to_vec();
    let mut variances = vec![0.0; means.len()];
    for (at, draw) in draws.iter().enumerate() {
        variances[at % means.len()] += (draw - means[at % means.len()]).powi(2) / 8000.0;
    }
    (means, variances)
}

#[test]
fn a_random_walk_bridges_its_gaps() {
    let model = |m: &Trace| {
        let time = m.dim("time", ..);
        observe_with_gaps(m, GaussianRandomWalk::new((1.0 + time.positions()).sqrt(), time));
    };
    let mut fit = fit(model, (), &Data::new().with("y", GAPPY)).unwrap();
    // The steps have the variances 1 to 5.
    let expected = ln_normal(1.0, 0.0, 3f64.sqrt()) + ln_normal(-2.0, 1.0, 7f64.sqrt());
    assert_relative_eq!(fit.loss().unwrap(), -expected, epsilon = 1e-12);
    let (means, variances) = imputed_moments(&mut fit);
    assert_abs_diff_eq!(means[..], [1.0 / 3.0, 1.0, -2.0 / 7.0, -2.0, -2.0][..], epsilon = 0.1);
    assert_relative_eq!(
        variances[..],
        [2.0 / 3.0, 0.0, 12.0 / 7.0, 0.0, 5.0][..],
        max_relative = 0.07
    );
}

#[test]
fn a_random_walk_is_forecast_from_its_last_step() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let level = m.sample("level", GaussianRandomWalk::new(1.0, time));
        time.observe("y", Normal::new(level, 0.1), m.input("y", time));
    };
    let guide = AutoDelta::new().start_at("level", 5.0);
    let mut fit = fit(model, guide, &Data::new().with("y", [1, 2, 5])).unwrap();
    let mut ahead = fit.posterior().with_draws(8000).forecast("time", 3, &Data::new()).unwrap();
    assert_abs_diff_eq!(ahead.mean("level").unwrap()[..], [5.0; 3][..], epsilon = 0.08);
    let variances = ahead.variance("level").unwrap();
    assert_relative_eq!(variances[..], [1.0, 2.0, 3.0][..], max_relative = 0.07);
}

#[test]
fn a_student_vector_is_wider_given_an_outlier() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = rows.alias("columns");
        let factor = m.constant((rows, columns), [[1.0, 0.0], [0.8, 0.6]]);
        observe_with_gaps(m, MultivariateStudentT::new(9.0, 0.0, factor, rows, columns));
    };
    let data = Data::new().with("y", [6.0, f64::NAN]);
    let single = |m: &Trace| _ = m.observe("y", StudentT::new(9.0, 0.0, 1.0), 6.0);
    let expected = fit(single, (), &Data::new()).unwrap().loss().unwrap();
    let mut fit = fit(model, (), &data).unwrap();
    assert_relative_eq!(fit.loss().unwrap(), expected, epsilon = 1e-12);
    let (means, variances) = imputed_moments(&mut fit);
    assert_abs_diff_eq!(means[1], 4.8, epsilon = 0.07);
    assert_relative_eq!(variances[1], 0.36 * (9.0 + 36.0) / (10.0 - 2.0), max_relative = 0.08);
}

fn field(m: &Trace) -> ConditionalAutoregressive {
    let areas = m.dim("areas", 3);
    let borders = m.dim("borders", ..);
    let ends = [m.indices("from", borders, areas), m.indices("to", borders, areas)];
    ConditionalAutoregressive::new(0.0, 2.0, 0.5, ends, borders, areas)
}

#[test]
fn an_area_follows_its_neighbours_and_bad_edges_are_refused() {
    let edges = |from: &[u32], to: &[u32]| {
        let data = Data::new().with("y", [1.0, f64::NAN, 3.0]);
        data.with("from", from.to_vec()).with("to", to.to_vec())
    };
    let model = |m: &Trace| observe_with_gaps(m, field(m));
    let (means, variances) =
        imputed_moments(&mut fit(model, (), &edges(&[0, 2], &[1, 1])).unwrap());
    assert_abs_diff_eq!(means[1], 0.5 * 2.0, epsilon = 0.07);
    assert_relative_eq!(variances[1], 4.0 / 2.0, max_relative = 0.07);

    for (bad, words) in [
        (edges(&[0], &[1]), "neighbours"),
        (edges(&[0, 1, 2], &[1, 0, 1]), "count of edges"),
        (edges(&[0, 2], &[1, 2]), "two ends"),
    ] {
        let error = fit(|m| _ = m.sample("x", field(m)), AutoNormal::new(), &bad).unwrap_err();
        assert_eq!((error.kind(), error.site()), (ErrorKind::InvalidParameter, Some("x")));
        assert!(error.to_string().contains(words), "{error}");
    }
}

/// The log density that a sampler sees at `position`.
fn unconstrained(model: impl Fn(&Trace), position: &[f64]) -> f64 {
    let mut density = Density::new(model).build(&Data::new()).unwrap();
    density.evaluate(position, &mut vec![0.0; position.len()]).unwrap()
}

#[test]
fn effects_that_sum_to_zero_are_independent_normals_to_a_sampler() {
    let model = |m: &Trace| _ = m.sample("x", ZeroSumNormal::new(2.0, m.dim("groups", 4)));
    let position = [0.3, -1.0, 2.5];
    let expected: f64 = position.iter().map(|&own| ln_normal(own, 0.0, 2.0)).sum();
    assert_relative_eq!(unconstrained(model, &position), expected, epsilon = 1e-12);

    let fitted = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let effects = m.param_in("x", groups, 0.0, Constraint::SumToZero(groups.dim()));
        groups.observe("y", Normal::new(effects, 1.0), m.input("y", groups));
    };
    let svi = Svi::new(fitted, ()).optimizer(Sgd::new(0.5));
    let mut fit = svi.build(&Data::new().with("y", [1.0, 2.0, 6.0])).unwrap();
    fit.run(50).unwrap();
    assert_abs_diff_eq!(fit.value("x").unwrap()[..], [-2.0, -1.0, 3.0][..], epsilon = 1e-5);
    fit.set("x", [4.0, -1.0, -3.0]).unwrap();
    assert_abs_diff_eq!(fit.value("x").unwrap()[..], [4.0, -1.0, -3.0][..], epsilon = 1e-5);
    assert!(fit.set("x", [1.0, 1.0, 1.0]).is_err());
}

#[test]
fn a_wishart_latent_is_its_bartlett_factor_to_a_sampler() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = rows.alias("columns");
        let identity = 1.0 * rows.positions().eq(columns.positions());
        m.sample("x", Wishart::new(3.0, identity, rows, columns));
    };
    // The diagonal has the χ distributions with 3 and 2 degrees of freedom, in logarithms.
    let [a, below, b] = [0.3, -0.8, -0.4];
    let chi = |df: f64, ln_x: f64| df * ln_x - 0.5 * f64::exp(2.0 * ln_x);
    let constant = 0.5 * std::f64::consts::FRAC_2_PI.ln();
    let expected = chi(3.0, a) + constant + chi(2.0, b) + ln_normal(below, 0.0, 1.0);
    assert_relative_eq!(unconstrained(model, &[a, below, b]), expected, epsilon = 1e-12);
}

#[test]
fn relaxed_choices_keep_their_densities_where_draws_round_to_the_ends() {
    let both = |m: &Trace| {
        let rows = m.plate("rows", 100);
        let kinds = m.dim("kinds", 3);
        rows.sample("coin", RelaxedBernoulli::logits(1e-4, 1.0));
        rows.sample("kind", RelaxedCategorical::logits(1e-4, kinds.positions(), kinds));
    };
    assert_abs_diff_eq!(
        fit(both, both, &Data::new()).unwrap().loss().unwrap(),
        0.0,
        epsilon = 1e-6
    );
}
