//! Pointwise likelihoods, WAIC, LOO and comparisons.

mod common;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::normals;
use sumout::prelude::*;
use sumout::{ErrorKind, compare};

fn normal(x: f64, loc: f64) -> f64 {
    (-0.5 * (x - loc).powi(2)).exp() / std::f64::consts::TAU.sqrt()
}

fn pointwise(
    model: impl Fn(&Trace),
    guide: impl sumout::Guide,
    data: &Data,
    site: &str,
) -> sumout::Array {
    Svi::new(model, guide)
        .precision(Precision::F64)
        .build(data)
        .unwrap()
        .posterior()
        .with_draws(1)
        .log_likelihood(site)
        .unwrap()
}

#[test]
fn h3_a_mixture_is_summed_over_and_unscaled_whoever_enumerates_it() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 1).scale(10.0);
        let z = rows.sample("z", Bernoulli::new(0.5));
        rows.observe("y", Normal::new(3.0 * z, 1.0), 0.0);
    };
    let guide = |g: &Trace| _ = g.plate("rows", 1).scale(10.0).sample("z", Bernoulli::new(0.9));
    assert_relative_eq!(
        pointwise(model, (), &Data::new(), "y")[..],
        [-1.6010380][..],
        epsilon = 1e-7,
        max_relative = 9e-8
    );
    assert_relative_eq!(
        pointwise(model, guide, &Data::new(), "y")[..],
        [-1.6010380][..],
        epsilon = 1e-7,
        max_relative = 9e-8
    );
}

#[test]
fn h3_the_unit_of_a_markov_chain_is_a_sequence() {
    let model = |m: &Trace| {
        let states = m.dim("states", 2);
        let sequences = m.plate("sequences", 2);
        let next = states.alias("next");
        let time = sequences.plate("time", 2);
        let moves = m.constant((states, next), [0.7, 0.3, 0.2, 0.8]);
        let z =
            time.scan(states.index(0), |z| time.sample("z", Categorical::new(moves.at(z), next)));
        time.observe("y", Normal::new(z, 1.0), m.input("y", (sequences, time)));
    };
    let y = [[0.5, 2.0], [-1.0, 0.25]];
    let paths = [(0.0, 0.0, 0.49), (0.0, 1.0, 0.21), (1.0, 0.0, 0.06), (1.0, 1.0, 0.24)];
    let expected = y.map(|y| {
        paths.iter().map(|&(a, b, p)| p * normal(y[0], a) * normal(y[1], b)).sum::<f64>().ln()
    });
    let actual = pointwise(model, (), &Data::new().with("y", y), "y");
    assert_eq!(actual.dims(), [("draws".into(), 1), ("sequences".into(), 2)]);
    assert_relative_eq!(actual[..], expected[..], epsilon = 1e-12, max_relative = 9e-13);
}

#[test]
fn other_sites_that_share_a_discrete_one_are_given() {
    let model = |m: &Trace| {
        let z = m.sample("z", Bernoulli::new(0.25));
        m.observe("x", Normal::new(z, 1.0), 2.0);
        m.observe("y", Normal::new(3.0 * z, 1.0), 1.0);
    };
    let weights = [0.75 * normal(2.0, 0.0), 0.25 * normal(2.0, 1.0)];
    let expected =
        (weights[0] * normal(1.0, 0.0) + weights[1] * normal(1.0, 3.0)) / (weights[0] + weights[1]);
    assert_relative_eq!(
        pointwise(model, (), &Data::new(), "y")[..],
        [expected.ln()][..],
        epsilon = 1e-12,
        max_relative = 9e-13
    );
}

/// Cells of `raters` by `items`, with each item in a group.
fn grouped(m: &Trace) {
    let groups = m.plate("groups", 4);
    let raters = m.plate("raters", 3);
    let items = m.plate("items", ..);
    let b = groups.sample("b", Normal::new(0.0, 1.0));
    let y = m.input("y", (raters, items));
    raters.cross(items).mask(!y.is_nan()).observe(
        "y",
        Normal::new(b.at(m.indices("group", items, groups)), 1.0),
        y,
    );
}

#[test]
fn blocks_change_nothing_and_masked_cells_do_not_count() {
    let mut y = normals(3 * 701, 1);
    y[5] = f64::NAN;
    let data =
        Data::new().with("y", y).with("group", (0..701).map(|item| item % 4).collect::<Vec<_>>());
    let svi = Svi::new(grouped, AutoNormal::new()).precision(Precision::F64);
    let [whole, in_blocks] = [usize::MAX, 500_000].map(|budget| {
        svi.clone().memory_budget(budget).build(&data).unwrap().posterior().loo("y").unwrap()
    });
    assert_relative_eq!(
        in_blocks.pointwise[..],
        whole.pointwise[..],
        epsilon = 1e-12,
        max_relative = 9e-13
    );
    assert_relative_eq!(
        in_blocks.pareto_k.as_ref().unwrap()[..],
        whole.pareto_k.as_ref().unwrap()[..],
        epsilon = 1e-9,
        max_relative = 9e-10
    );
    assert_eq!(whole.pointwise[5], 0.0);
    assert!(whole.to_string().contains("over 2102 units (raters 3 × items 701)"), "{whole}");

    let tight = svi.memory_budget(90_000);
    assert_eq!(
        tight.build(&data).unwrap().posterior().waic("y").unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        tight.forecast_draws(&data, 100, &Keep::summaries().for_criticism()).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert!(tight.forecast_draws(&data, 100, &Keep::summaries()).is_ok());
}

fn line(m: &Trace, has_slope: bool, batch: Option<usize>) {
    let rows = m.plate("rows", ..);
    let slope = if has_slope { m.sample("slope", Normal::new(0.0, 5.0)) } else { 0.0.into() };
    let scale = m.sample("scale", HalfNormal::new(5.0));
    let batch = batch.map_or(rows, |size| rows.subsample("batch", size));
    batch.observe(
        "y",
        Normal::new(slope * m.input("x", rows).at(batch), scale),
        m.input("y", rows).at(batch),
    );
}

struct Scores {
    loo: sumout::Elpd,
    waic: sumout::Elpd,
}

#[test]
fn the_true_model_wins_a_comparison() {
    let x = normals(200, 1);
    let y: Vec<f64> = x.iter().zip(normals(200, 2)).map(|(x, noise)| x + noise).collect();
    let data = Data::new().with("x", &x).with("y", &y);
    let [flat, sloped] = [false, true].map(|has_slope| {
        let model = |m: &Trace| line(m, has_slope, Some(50));
        let mut fit = Svi::new(model, AutoNormal::new())
            .optimizer(Adam::new(0.05).decay_to(0.001, 3000))
            .build(&data)
            .unwrap();
        fit.run(3000).unwrap();
        assert_eq!(fit.posterior().waic("y").unwrap().pointwise.len(), 200);
        let draws = fit.posterior().with_draws(1000).keep(&Keep::in_memory()).unwrap();
        let mut posterior = draws.posterior(model, &data).unwrap();
        Scores { loo: posterior.loo("y").unwrap(), waic: posterior.waic("y").unwrap() }
    });
    assert_abs_diff_eq!(sloped.loo.effective_parameters, 2.0, epsilon = 0.6);
    assert_abs_diff_eq!(sloped.loo.elpd, sloped.waic.elpd, epsilon = 0.1);

    let ranking = compare([("flat", &flat.loo), ("sloped", &sloped.loo)]).unwrap();
    let gaps: Vec<f64> =
        sloped.loo.pointwise.iter().zip(&*flat.loo.pointwise).map(|(a, b)| a - b).collect();
    let total: f64 = gaps.iter().sum();
    let error = gaps.iter().map(|gap| (gap - total / 200.0).powi(2)).sum::<f64>().sqrt();
    assert_eq!(&*ranking.models[0].name, "sloped");
    assert_eq!(ranking.models[0].difference, 0.0);
    assert_relative_eq!(ranking.models[1].difference, total, max_relative = 9e-11);
    assert_relative_eq!(ranking.models[1].difference_error, error, max_relative = 9e-11);
    assert!(total > 4.0 * error, "{ranking}");
    assert_eq!(
        compare([("a", &flat.loo), ("b", &flat.waic)]).unwrap_err().kind(),
        ErrorKind::DimensionMismatch
    );
}

#[test]
fn an_impossible_row_is_named() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let top = m.sample("top", Uniform::new(1.0, 2.0));
        rows.observe("y", Uniform::new(0.0, top), m.input("y", rows));
    };
    let mut fit =
        Svi::new(model, AutoNormal::new()).build(&Data::new().with("y", [0.5, 3.0])).unwrap();
    for error in [fit.posterior().waic("y").unwrap_err(), fit.posterior().loo("y").unwrap_err()] {
        assert_eq!(error.site(), Some("y"));
        assert_eq!(error.row(), &[("rows".to_owned(), 1)][..]);
    }
}
