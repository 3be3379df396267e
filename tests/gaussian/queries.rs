//! What fits, samplers and queries make of sites that are summed out.

use expect_test::expect;
use sumout::prelude::*;
use sumout::{Array, Posterior};

use crate::common::{device, normals};
use crate::dense::{Dense, Mark, Model, assert_close, density, held_at};
use crate::shapes::{effect, grouped, observe, scale, series};

const DRAWS: usize = 4000;

fn regression(m: &Trace, mark: Mark) {
    let rows = m.plate("rows", ..);
    let slope = mark.sample(m, "slope", Normal::new(0.0, 2.0));
    let mean = m.deterministic("mean", effect(m, mark, rows) + slope * m.input("x", rows));
    observe(m, rows, Normal::new(mean, scale(m, "noise")));
}

fn walks(m: &Trace, mark: Mark) {
    let rows = m.plate("rows", ..);
    let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
    let drift = mark.sample(m, "drift", Normal::new(0.0, 1.0));
    let spread = scale(m, "spread");
    let level = time.scan(Value::from(0.0), |level| {
        mark.sample(&time, "level", Normal::new(0.8 * level + drift, spread))
    });
    let present = time.mask(m.present("y", (rows, time)));
    present.observe("y", Normal::new(level, 0.5), m.input("y", (rows, time)));
}

/// Asks the posterior of `model`, with the sites that it does not mark held at `position`.
fn ask<T>(model: Model, data: &Data, position: &[f64], query: impl FnOnce(Posterior) -> T) -> T {
    let kept = held_at(&mut density(model, true, data), position, DRAWS);
    query(kept.posterior(|m: &Trace| model(m, Mark(true)), data).unwrap())
}

/// The mean and the variance of a sum of the integrated numbers with these `weights`, by dense
/// algebra.
fn moments(model: Model, data: &Data, position: &[f64], weights: &[(usize, f64)]) -> [f64; 2] {
    let answer = Dense::new(model, data, &density(model, true, data)).answer(position);
    let mean = weights.iter().map(|&(at, weight)| weight * answer.mean[at]).sum();
    let pairs = weights.iter().flat_map(|a| weights.iter().map(move |b| (a, b)));
    [mean, pairs.map(|(a, b)| a.1 * b.1 * answer.covariance[a.0][b.0]).sum()]
}

/// Checks the mean and the variance of the draws of one `element`.
#[track_caller]
fn assert_drawn(draws: &Array, element: usize, [mean, variance]: [f64; 2]) {
    let gaps = || draws.iter().skip(element).step_by(draws.len() / DRAWS).map(|x| x - mean);
    let count = DRAWS as f64;
    let bias = gaps().sum::<f64>() / count;
    assert!(bias.abs() < 4.0 * (variance / count).sqrt(), "{element}: {mean} is off by {bias}");
    let ratio = gaps().map(|gap| gap * gap).sum::<f64>() / count / variance;
    assert!((ratio - 1.0).abs() < 4.0 * (2.0 / count).sqrt(), "{element}: {ratio} of {variance}");
}

/// Of the spread, and then of the noise.
const LOG_SCALES: [f64; 2] = [0.2, -0.5];

fn noise_variance() -> f64 {
    (2.0 * LOG_SCALES[1]).exp()
}

#[test]
fn values_that_are_linear_have_exact_moments_and_gaps_are_drawn() {
    let data = grouped();
    let [x, group] = ["x", "group"].map(|name| data.get(name).unwrap().to_vec());
    let of_row = |row: usize| {
        moments(&regression, &data, &LOG_SCALES, &[(0, x[row]), (1 + group[row] as usize, 1.0)])
    };
    ask(&regression, &data, &LOG_SCALES, |mut posterior| {
        let means = posterior.mean("mean").unwrap();
        let variances = posterior.variance("mean").unwrap();
        for row in 0..12 {
            assert_close("it", &[means[row], variances[row]], &of_row(row), 1e-9);
        }
        let [mean, variance] = of_row(4);
        assert_drawn(&posterior.imputed("y").unwrap(), 4, [mean, variance + noise_variance()]);
        assert_drawn(&posterior.predictive("y").unwrap(), 4, [mean, variance + noise_variance()]);
        assert_drawn(&posterior.prior_predictive("slope").unwrap(), 0, [0.0, 4.0]);
    });
}

#[test]
fn many_values_of_one_step_have_exact_variances() {
    let model = |m: &Trace, mark: Mark| {
        let time = m.plate("time", 3);
        let series = time.plate("series", 20);
        let (a, b) = time.scan((Value::from(0.0), Value::from(0.0)), |(a, b)| {
            let a = mark.sample(&time, "a", Normal::new(0.5 * a, 1.0));
            (a, mark.sample(&time, "b", Normal::new(0.5 * b, scale(m, "spread"))))
        });
        let mean = m.deterministic("mean", a + 0.1 * series.positions() * b);
        series.observe("y", Normal::new(mean, 1.0), m.input("y", (time, series)));
    };
    let data = Data::new().with("y", normals(60, 1));
    let [_, expected] = moments(&model, &data, &[0.0], &[(1, 1.0), (4, 0.7)]);
    for (precision, tolerance) in [(Precision::F64, 1e-9), (Precision::F32, 1e-4)] {
        let guide = AutoDelta::new().start_at("spread", 1.0);
        let svi = Svi::new(|m: &Trace| model(m, Mark(true)), guide).precision(precision);
        let found = svi.build(&data).unwrap().posterior().with_draws(2).variance("mean").unwrap();
        assert_close("it", &[found[27] / expected], &[1.0], tolerance);
    }
}

#[test]
fn scores_that_f32_would_spoil_are_refused() {
    let scores = |noise: f64, precision: Precision| {
        let model = |m: &Trace| {
            let time = m.plate("time", ..);
            let step = |x: Value| time.sample("x", Normal::new(0.8 * x, 1.0).summed_out());
            observe(m, time, Normal::new(20.0 + time.scan(0.0.into(), step), noise));
        };
        let y: Vec<f64> = normals(500, 1).iter().map(|y| f64::from((20.0 + y) as f32)).collect();
        let mut fit = Svi::new(model, ()).precision(precision).build(&Data::new().with("y", y))?;
        fit.posterior().with_draws(1).log_likelihood("y")
    };
    let [coarse, fine] = [Precision::F32, Precision::F64].map(|own| scores(0.012, own).unwrap());
    assert_close("it", &coarse, &fine, 0.02);
    assert!(scores(0.003, Precision::F32).unwrap_err().to_string().contains("Precision::F64"));
    assert!(scores(1e-5, Precision::F64).is_ok());
}

#[test]
fn new_rows_of_known_and_unseen_groups() {
    let data = grouped();
    let new = Data::new().with("group", [1, 4]).with("x", [2.0, -1.0]).size("groups", 5);
    let wider = data.clone().size("groups", 5);
    let expected = [[(0, 2.0), (2, 1.0)], [(0, -1.0), (5, 1.0)]].map(|weights| {
        let [mean, variance] = moments(&regression, &wider, &LOG_SCALES, &weights);
        [mean, variance + noise_variance()]
    });
    let drawn = ask(&regression, &data, &LOG_SCALES, |posterior| {
        posterior.predict("rows", &new).unwrap().predictive("y").unwrap()
    });
    let y = [0.5, 1.5];
    let scores = ask(&regression, &data, &LOG_SCALES, |posterior| {
        posterior.predict("rows", &new.clone().with("y", y)).unwrap().log_predictive_density("y")
    });
    for (row, [mean, variance]) in expected.into_iter().enumerate() {
        assert_drawn(&drawn, row, [mean, variance]);
        let twice = -(y[row] - mean).powi(2) / variance - (std::f64::consts::TAU * variance).ln();
        assert!((scores.as_ref().unwrap()[row] - 0.5 * twice).abs() < 0.08, "{row}");
    }
}

#[test]
fn new_observations_inform_only_what_was_not_fitted() {
    let data = grouped();
    let new = Data::new().with("group", [4, 4, 1]).with("x", [0; 3]).with("y", [3.0, 4.0, 9.0]);
    let drawn = ask(&regression, &data, &LOG_SCALES, |posterior| {
        // Draws that are held still come with the warnings of a stuck chain.
        let inherited = posterior.warnings().len();
        let mut prediction = posterior.predict("rows", &new.size("groups", 6)).unwrap();
        let drawn = prediction.draws("effect").unwrap();
        assert_eq!(prediction.warnings().len(), inherited, "{:?}", prediction.warnings());
        drawn
    });
    let prior_variance = (2.0 * LOG_SCALES[0]).exp();
    let variance = 1.0 / (1.0 / prior_variance + 2.0 / noise_variance());
    assert_drawn(&drawn, 1, moments(&regression, &data, &LOG_SCALES, &[(2, 1.0)]));
    assert_drawn(&drawn, 4, [variance * (0.5 / prior_variance + 7.0 / noise_variance()), variance]);
    assert_drawn(&drawn, 5, [0.5, prior_variance]);

    let data = Data::new().with("y", [[1.0, 2.0]]).with("lengths", [2]);
    let drawn = ask(&walks, &data, &[-0.3], |posterior| {
        let future = Data::new().with("y", [[5.0, f64::NAN]]);
        posterior.forecast("time", 2, &future).unwrap().draws("level").unwrap()
    });
    let [mean, variance] = moments(&walks, &data, &[-0.3], &[(0, 1.0), (2, 0.8)]);
    let gain = f64::exp(-0.6) / (f64::exp(-0.6) + 0.25);
    let expected = [mean + gain * (5.0 - mean), (1.0 - gain).powi(2) * variance + gain * 0.25];
    assert_drawn(&drawn, 0, expected);
}

#[test]
fn each_row_is_forecast_from_its_own_length() {
    let nan = f64::NAN;
    let data = Data::new().with("y", [[1.0, nan, 2.0], [-1.0, nan, nan]]).with("lengths", [3, 1]);
    let drawn = ask(&walks, &data, &[-0.3], |posterior| {
        posterior.forecast("time", 2, &Data::new()).unwrap().draws("level").unwrap()
    });
    // The drift, then three steps of one row, and one of the other.
    for (row, last) in [3, 4].into_iter().enumerate() {
        let [mean, variance] = moments(&walks, &data, &[-0.3], &[(0, 1.8), (last, 0.64)]);
        assert_drawn(&drawn, 2 * row + 1, [mean, variance + 1.64 * f64::exp(-0.6)]);
    }
}

#[test]
fn a_new_sequence_is_smoothed_by_its_own_observations() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let spread = scale(m, "spread");
        let step = |last: Value| mark.sample(&time, "level", Normal::new(last, spread));
        let level = time.scan(0.0.into(), step);
        time.observe("y", Normal::new(level, 0.5), m.input("y", (rows, time)));
    };
    let fitted = Data::new().with("y", [[1.0, 2.0], [0.0, -1.0]]).with("lengths", [2, 2]);
    let new = Data::new().with("y", [[3.0, 1.0, 4.0]]).with("lengths", [3]);
    let drawn = ask(&model, &fitted, &[0.1], |posterior| {
        posterior.predict("rows", &new).unwrap().draws("level").unwrap()
    });
    assert_drawn(&drawn, 1, moments(&model, &new, &[0.1], &[(1, 1.0)]));
}

#[test]
fn nuts_keeps_new_noise_at_each_draw_of_a_site_that_it_is_asked_for() {
    let model = |m: &Trace| {
        m.sample("other", Normal::new(0.0, 1.0));
        let level = m.sample("level", Normal::new(1.0, 3.0).summed_out());
        m.observe("y", Normal::new(level, 4.0), 11.0);
    };
    let nuts = Nuts::new(model).chains(2).draws(DRAWS / 2);
    let draws = nuts.keep(Keep::in_memory().sites(["other", "level"])).run(&Data::new()).unwrap();
    let levels = draws.get("level").unwrap();
    assert_drawn(&levels, 0, [4.6, 5.76]);
    assert_ne!(levels[0], levels[DRAWS / 2]);
    let mut posterior = draws.posterior(model, &Data::new()).unwrap();
    assert_drawn(&posterior.draws("level").unwrap(), 0, [4.6, 5.76]);
}

#[test]
fn an_intervention_is_paired_with_its_draw() {
    ask(&regression, &grouped(), &LOG_SCALES, |mut posterior| {
        let effects = posterior.draws("effect").unwrap();
        let mut changed = posterior.intervene(&Data::new().with("slope", 0.0)).unwrap();
        let means = changed.draws("mean").unwrap();
        // The second row is of the last group.
        let second: Vec<f64> = means.iter().copied().skip(1).step_by(12).collect();
        let last: Vec<f64> = effects.iter().copied().skip(3).step_by(4).collect();
        assert_close("it", &second, &last, 1e-12);
    });
}

#[test]
fn a_simulation_is_that_of_the_model_without_the_mark() {
    let data = Data::new().with("group", [0, 1, 1]).with("x", [1, 2, 3]).size("groups", 2);
    let [with, without] = [true, false].map(|mark| {
        let simulated = sumout::simulate(|m: &Trace| regression(m, Mark(mark)), &data, 3).unwrap();
        ["effect", "y"].map(|name| simulated.get(name).unwrap().to_vec())
    });
    assert_eq!(with, without);
}

fn many_groups() -> Data<'static> {
    let x = normals(60, 1);
    let effects = normals(10, 2);
    let y =
        normals(60, 3).into_iter().enumerate().map(|(row, own)| effects[row % 10] + x[row] + own);
    let data = Data::new().with("y", y.collect::<Vec<_>>()).with("x", x);
    data.with("group", (0..60).map(|row| row % 10).collect::<Vec<_>>()).size("groups", 10)
}

#[test]
fn nuts_gives_the_same_posterior_with_and_without_the_mark() {
    let y = normals(24, 1).into_iter().enumerate().map(|(at, own)| own + (at % 12) as f64 / 4.0);
    let sequences = Data::new().with("y", y.collect::<Vec<_>>()).with("lengths", [12, 9]);
    let cases: [(Model, Data, &[&str]); 2] = [
        (&regression, many_groups(), &["spread", "noise", "slope", "effect"]),
        (&walks, sequences, &["spread", "drift", "level"]),
    ];
    for (model, data, names) in cases {
        let [with, without] = [true, false].map(|mark| {
            let model = |m: &Trace| model(m, Mark(mark));
            let draws = Nuts::new(model).draws(1500).target_accept(0.9).run(&data).unwrap();
            let mut posterior = draws.posterior(model, &data).unwrap();
            let mut moments: Vec<(f64, f64)> = Vec::new();
            for name in names {
                let means = posterior.mean(name).unwrap().into_vec();
                moments.extend(means.into_iter().zip(posterior.variance(name).unwrap().into_vec()));
            }
            moments.retain(|own| !own.0.is_nan());
            (moments, posterior.loo("y").unwrap())
        });
        assert_eq!(with.0.len(), without.0.len());
        // Each has an ESS above 2,000, so these are four standard errors.
        for (a, b) in with.0.iter().zip(&without.0) {
            assert!((a.0 - b.0).abs() < 0.12 * b.1.sqrt(), "{a:?} {b:?}");
            assert!(((a.1 / b.1).sqrt() - 1.0).abs() < 0.1, "{a:?} {b:?}");
        }
        assert_eq!(with.1.unreliable, 0);
        let is_close = (with.1.elpd - without.1.elpd).abs() < 1.0;
        assert!(is_close || without.1.unreliable > 5, "{} {}", with.1, without.1);
    }
}

#[test]
fn a_fit_sees_only_the_other_latents_and_is_close_to_nuts() {
    let data = many_groups();
    let model = |m: &Trace| regression(m, Mark(true));
    let mut fit = Svi::new(model, AutoNormal::new()).device(device()).fit(&data).unwrap();
    assert!(fit.check().unwrap().warnings().is_empty());
    let draws = Nuts::new(model).run(&data).unwrap();
    let mut exact = draws.posterior(model, &data).unwrap();
    let mut posterior = fit.posterior().with_draws(1000);
    assert_close("it", &posterior.mean("effect").unwrap(), &exact.mean("effect").unwrap(), 0.03);
    let kept = posterior.keep(&Keep::in_memory().sites(["effect"])).unwrap();
    assert_close("it", &kept.mean("effect").unwrap(), &exact.mean("effect").unwrap(), 0.07);
}

#[test]
fn with_no_other_latent_the_loss_is_the_evidence() {
    let model = |m: &Trace| {
        let level = m.sample("level", Normal::new(1.0, 3.0).summed_out());
        m.observe("y", Normal::new(level, 4.0), 11.0);
    };
    let mut fit = Svi::new(model, ()).device(device()).build(&Data::new()).unwrap();
    let expected = 2.0 + (5.0 * std::f64::consts::TAU.sqrt()).ln();
    assert_close("loss", &[fit.loss().unwrap()], &[expected], 1e-6);
    assert_close("mean", &fit.posterior().mean("level").unwrap(), &[4.6], 1e-6);
    assert_close("variance", &fit.posterior().variance("level").unwrap(), &[5.76], 1e-6);
}

#[test]
fn sums_of_the_data_follow_new_data() {
    let build = |data: &Data| {
        let model = |m: &Trace| regression(m, Mark(true));
        Svi::new(model, AutoDelta::new()).device(device()).build(data).unwrap()
    };
    let other = many_groups().with("y", normals(60, 9));
    let mut fit = build(&many_groups());
    let before = fit.loss().unwrap();
    fit.set_data(&other).unwrap();
    let after = fit.loss().unwrap();
    assert_close("it", &[after], &[build(&other).loss().unwrap()], 1e-6);
    assert!((after - before).abs() > 1.0);
}

#[test]
fn the_report_shows_each_integral() {
    let report = |model: Model, data: &Data| {
        let fit = Svi::new(|m: &Trace| model(m, Mark(true)), AutoDelta::new()).build(data).unwrap();
        fit.elimination().to_string()
    };
    expect![[r#"
        1. sum out effect: groups 4 × unknowns 2 × unknowns 2 = 16 terms
        2. sum out slope: unknowns 1 × unknowns 1 = 1 terms
        17 terms in all"#]]
    .assert_eq(&report(&regression, &grouped()));
    expect![[r#"
        1. sum out level: rows 2 × time 6 × unknowns 2 × unknowns 2 = 48 terms
        2. sum out drift: unknowns 1 × unknowns 1 = 1 terms
        49 terms in all"#]]
    .assert_eq(&report(&walks, &series(12).with("lengths", [6, 6])));
}

#[test]
fn a_check_suggests_the_mark_where_it_would_apply() {
    let note = |model: Model| {
        let svi = Svi::new(|m: &Trace| model(m, Mark(false)), AutoNormal::new());
        let check = svi.fit(&many_groups()).unwrap().check().unwrap().to_string();
        check.lines().find(|line| line.contains("summed_out")).map(str::to_owned)
    };
    assert!(note(&regression).unwrap().contains("integrate `effect` and `slope` exactly"));
    let heavy_tails = |m: &Trace, mark| {
        let rows = m.plate("rows", ..);
        observe(m, rows, StudentT::new(4.0, effect(m, mark, rows), 1.0));
    };
    assert_eq!(note(&heavy_tails), None);
}
