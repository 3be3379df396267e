//! Using a fit: draws, summaries, predictions, imputation and the table of sites.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use expect_test::expect;
use sumout::ErrorKind;
use sumout::prelude::*;

const DRAWS: usize = 10_000;
/// Four standard errors of a mean of draws with standard deviation 1.
const NOISE: f64 = 0.04;

fn column(draws: &sumout::Array, at: usize) -> impl Iterator<Item = f64> + Clone {
    draws[at..].iter().step_by(draws.len() / DRAWS).copied()
}

fn mean(draws: impl Iterator<Item = f64>) -> f64 {
    draws.sum::<f64>() / DRAWS as f64
}

fn regression(m: &Trace) {
    let rows = m.plate("rows", ..);
    let slope = m.sample("slope", Normal::new(-1.0, 1.0));
    let y = m.input("y", rows);
    let line = m.deterministic("line", slope * m.input("x", rows));
    rows.mask(!y.is_nan()).observe("y", Normal::new(line, 0.5), y);
}

#[test]
fn summaries_and_predictions_follow_the_guide() {
    let guide = AutoNormal::new().start_at("slope", 2.0).start_scale(0.25);
    let mut fit = Svi::new(regression, guide)
        .build(&Data::new().with("x", [1, 2]).with("y", [2.5, f64::NAN]))
        .unwrap();
    let mut new = fit.posterior_on(&Data::new().with("x", [-1, 0, 1])).unwrap().with_draws(DRAWS);
    let predictions = new.predictive("y").unwrap();
    assert_abs_diff_eq!(mean(column(&predictions, 0)), -2.0, epsilon = NOISE);
    assert_eq!(new.elbo().unwrap_err().kind(), ErrorKind::MissingInput);

    fit.set_kl_weight(0.1).unwrap();
    let mut posterior = fit.posterior().with_draws(DRAWS);
    let line = posterior.mean("line").unwrap();
    assert_relative_eq!(line[..], [2.0, 4.0][..], max_relative = NOISE / 9.0);
    let quantiles = posterior.quantiles("slope", &[0.5, 0.841_344_7]).unwrap();
    assert_abs_diff_eq!(quantiles[..], [2.0, 2.25][..], epsilon = NOISE / 2.0);
    let slopes = posterior.draws("slope").unwrap();
    let imputed = posterior.imputed("y").unwrap();
    assert!(column(&imputed, 0).all(|y| y == 2.5));
    let residuals = column(&imputed, 1).zip(slopes.iter()).map(|(y, slope)| y - 2.0 * slope);
    assert_abs_diff_eq!(mean(residuals.map(|x| x * x)), 0.25, epsilon = NOISE / 2.0);
    let prior = posterior.prior_predictive("y").unwrap();
    assert_abs_diff_eq!(mean(column(&prior, 0)), -1.0, epsilon = 1.5 * NOISE);
    let variance = mean(column(&prior, 0).map(|y| (y + 1.0).powi(2)));
    assert_abs_diff_eq!(variance, 1.25, epsilon = 1.25 * 1.5 * NOISE);
    let divergence = 4f64.ln() + (0.0625 + 9.0) / 2.0 - 0.5;
    let elbo = -(0.25 + 0.0625) * 2.0 - 0.5 * (std::f64::consts::TAU / 4.0).ln() - divergence;
    assert_abs_diff_eq!(posterior.elbo().unwrap(), elbo, epsilon = -elbo * NOISE / 4.0);
}

fn markov_chain(m: &Trace) {
    let time = m.plate("time", ..);
    let z = time.scan(Value::from(false), |z| time.sample("z", Bernoulli::new(z.select(0.9, 0.3))));
    let walk = time.scan(Value::from(0.0), |walk| time.sample("walk", Normal::new(walk, 1.0)));
    time.observe("y", Normal::new(z, 1.0), m.input("y", time) + 0.0 * walk);
}

#[test]
fn discrete_sites_are_drawn_jointly_and_scans_run_forwards_from_the_prior() {
    let y = [0.8, -0.4];
    let mut fit =
        Svi::new(markov_chain, AutoDelta::new()).build(&Data::new().with("y", y)).unwrap();
    let weight = |a: usize, b: usize| {
        [0.7, 0.3][a]
            * [[0.7, 0.3], [0.1, 0.9]][a][b]
            * f64::exp(-0.5 * ((y[0] - a as f64).powi(2) + (y[1] - b as f64).powi(2)))
    };
    let paths = [(0, 0), (0, 1), (1, 0), (1, 1)];
    let draws = fit.posterior().with_draws(DRAWS).draws("z").unwrap();
    let total: f64 = paths.iter().map(|&(a, b)| weight(a, b)).sum();
    let shares = paths
        .map(|(a, b)| mean(draws.chunks(2).map(|path| f64::from(path == [a as f64, b as f64]))));
    let expected = paths.map(|(a, b)| weight(a, b) / total);
    assert_abs_diff_eq!(shares[..], expected[..], epsilon = NOISE / 2.0);

    let mut prior = fit.posterior().with_draws(DRAWS);
    let z = prior.prior_predictive("z").unwrap();
    assert_abs_diff_eq!(mean(column(&z, 1)), 0.48, epsilon = NOISE / 2.0);
    let walk = prior.prior_predictive("walk").unwrap();
    assert_abs_diff_eq!(mean(column(&walk, 1).map(|x| x * x)), 2.0, epsilon = 3.0 * NOISE);
    let unseen = fit
        .posterior_on(&Data::new().size("time", 2))
        .unwrap()
        .with_draws(DRAWS)
        .predictive("y")
        .unwrap();
    assert_abs_diff_eq!(mean(column(&unseen, 1)), 0.48, epsilon = 1.2 * NOISE);
}

/// The prior draws of `x`, which a scan carries as `step` says.
fn scanned_prior(
    size: usize,
    step: impl Fn(Plate, Dim, Value) -> Value,
) -> sumout::Result<sumout::Array> {
    let model = |m: &Trace| {
        let time = m.plate("time", 4);
        let parts = m.dim("parts", size);
        time.scan(Value::from(1.0).broadcast(parts), |state| step(time, parts, state));
    };
    let mut fit = Svi::new(model, AutoDelta::new()).build(&Data::new())?;
    assert!(fit.step()?.is_finite(), "the density needs no loop");
    fit.posterior().with_draws(1).prior_predictive("x")
}

#[test]
fn draws_that_read_other_steps_are_refused() {
    let steps: [fn(Plate, Dim, Value) -> Value; 2] = [
        |time, parts, x| time.sample("x", Normal::new(x.sum(time), 1.0).over(parts)),
        |time, parts, x| time.sample("x", Normal::new(x, 1.0).over(parts)).slice(time, 1.0, time),
    ];
    for step in steps {
        let error = scanned_prior(2, step).unwrap_err();
        assert_eq!(error.site(), Some("x"));
        assert!(error.to_string().contains("along `time` combines its draws"), "{error}");
    }
}

#[test]
fn a_lag_of_the_state_is_drawn_step_by_step() {
    let step = |time: Plate, parts: Dim, x: Value| {
        time.sample("x", Normal::new(x + x.slice(time, -1.0, time), 1e-6).over(parts))
    };
    assert_abs_diff_eq!(
        scanned_prior(1, step).unwrap()[..],
        [1.0, 2.0, 3.0, 5.0][..],
        epsilon = 1e-4
    );
}

#[test]
fn draws_go_through_a_solve_in_a_scan() {
    let step = |time: Plate, parts: Dim, x: Value| {
        let columns = parts.alias("columns");
        let twice = 2.0 * parts.positions().eq(columns.positions());
        let half = x.solve_lower(twice, parts, columns);
        time.sample("x", Normal::new(half, 1e-6).over(parts))
    };
    for size in [8, 9] {
        let halved = [0.5, 0.25, 0.125, 0.0625].map(|x| vec![x; size]).concat();
        assert_abs_diff_eq!(scanned_prior(size, step).unwrap()[..], halved[..], epsilon = 1e-4);
    }
}

#[test]
fn draws_through_an_inner_scan_are_refused_unless_it_is_written_out() {
    let step = |time: Plate, parts: Dim, x: Value| {
        let counts = time.sample("counts", Multinomial::new(3.0, x.softmax(parts), parts));
        time.sample("x", Normal::new(counts, 1e-6).over(parts))
    };
    let model = |size: usize| {
        move |m: &Trace| {
            let time = m.plate("time", 4);
            let parts = m.dim("parts", size);
            time.scan(Value::from(1.0).broadcast(parts), |x| step(time, parts, x));
        }
    };
    let drawn = sumout::simulate(model(8), &Data::new(), 0).unwrap().get("x").unwrap().to_vec();
    assert_abs_diff_eq!(drawn.iter().sum::<f64>(), 12.0, epsilon = 1e-4);

    let error = sumout::simulate(model(9), &Data::new(), 0).unwrap_err();
    assert!(error.to_string().contains("a scan inside the scan along `time`"), "{error}");
}

#[test]
fn the_table_of_sites_shows_one_draw() {
    let guide =
        AutoDelta::new().start_at("weights", 0.5).start_at("scale", 1.0).start_at("locs", [0, 30]);
    let mut fit = Svi::new(common::gmm, guide).build(&Data::new().with("x", [30, 0])).unwrap();
    expect![[r#"
        site          distribution  plates        event         first value  log density
        weights       Dirichlet                   components 2       0.5000      -0.4516
        scale         LogNormal                                      1.0000      -1.6121
        locs          Normal        components 2                     0.0000     -10.9430
        z             Categorical   points 2                         1.0000      -1.3863
        x (observed)  Normal        points 2                        30.0000      -1.8379
    "#]]
    .assert_eq(&fit.posterior().sites().unwrap().to_string());
}

#[test]
fn an_invalid_parameter_predicts_nan_not_a_number() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe(
            "y",
            Poisson::new(m.input("x", rows) * m.param("rate", (), 1.0)),
            m.input("y", rows),
        );
    };
    let fit = Svi::new(model, ()).build(&Data::new().with("x", [1]).with("y", [1])).unwrap();
    let counts = fit
        .posterior_on(&Data::new().with("x", [-1, 0]))
        .unwrap()
        .with_draws(1)
        .predictive("y")
        .unwrap();
    assert!(counts[0].is_nan());
    assert_eq!(counts[1], 0.0);
}
