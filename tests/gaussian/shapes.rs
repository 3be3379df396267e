//! Ways of writing effects that the random models lack, each against dense algebra.

use sumout::Density;
use sumout::gp::Kernel;
use sumout::prelude::*;

use crate::common::{device, normals};
use crate::dense::{Case, Mark, Model, assert_close, density, evaluate};

/// Twelve rows of four groups, one of which has none.
pub fn grouped() -> Data<'static> {
    let mut y = normals(12, 2);
    y[4] = f64::NAN;
    Data::new()
        .with("group", [0, 3, 1, 1, 0, 3, 3, 1, 0, 0, 3, 1])
        .with("x", normals(12, 1))
        .with("y", y)
        .size("groups", 4)
}

/// A series of `steps` numbers with two gaps.
pub fn series(steps: usize) -> Data<'static> {
    let mut y = normals(steps, 3);
    y[2] = f64::NAN;
    y[3] = f64::NAN;
    Data::new().with("x", normals(steps, 4)).with("y", y)
}

pub fn scale(m: &Trace, name: &str) -> Value {
    m.sample(name, LogNormal::new(0.0, 1.0))
}

/// Observes the numbers of `y` that are present.
pub fn observe(m: &Trace, rows: Plate, distribution: impl Distribution) {
    rows.mask(m.present("y", rows)).observe("y", distribution, m.input("y", rows));
}

/// An effect for each group, at each row.
pub fn effect(m: &Trace, mark: Mark, rows: Plate) -> Value {
    let groups = m.plate("groups", ..);
    let effect = mark.sample(&groups, "effect", Normal::new(0.5, scale(m, "spread")));
    effect.at(m.indices("group", rows, groups))
}

pub fn check(model: Model, data: &Data) {
    Case::new("it", model, data).check_density().check_posterior();
}

pub fn check_rows_too(model: Model, data: &Data) {
    Case::new("it", model, data).check_density().check_posterior().check_left_out();
}

#[test]
fn log_normal_rows() {
    let model = |m: &Trace, mark| {
        let rows = m.plate("rows", ..);
        observe(m, rows, LogNormal::new(effect(m, mark, rows), scale(m, "noise")));
    };
    let y: Vec<f64> = grouped().get("y").unwrap().to_vec().iter().map(|y| y.exp()).collect();
    check_rows_too(&model, &grouped().with("y", y));
}

#[test]
fn rows_with_weights() {
    let model = |m: &Trace, mark| {
        let rows = m.plate("rows", ..);
        let y = Normal::new(effect(m, mark, rows), scale(m, "noise"));
        let present = rows.mask(m.present("y", rows));
        present.scale(m.input("x", rows).square()).observe("y", y, m.input("y", rows));
    };
    check(&model, &grouped());
}

#[test]
fn a_latent_that_is_not_marked_may_lie_below_or_between() {
    let model = |m: &Trace, mark: Mark| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let top = mark.sample(m, "top", Normal::new(0.0, 2.0));
        let kept = groups.sample("kept", Normal::new(top, scale(m, "spread")));
        let low = mark.sample(&groups, "low", Normal::new(kept.tanh(), 0.7));
        observe(m, rows, Normal::new(low.at(m.indices("group", rows, groups)), 0.4));
    };
    check_rows_too(&model, &grouped());
}

#[test]
fn two_observed_sites_share_an_effect() {
    let model = |m: &Trace, mark| {
        let rows = m.plate("rows", ..);
        let effect = effect(m, mark, rows);
        let loading = m.sample("loading", Normal::new(0.0, 1.0));
        rows.observe("x", Normal::new(loading * effect, 0.5), m.input("x", rows));
        observe(m, rows, Normal::new(effect / 3.0 - loading, scale(m, "noise")));
    };
    check_rows_too(&model, &grouped());
}

#[test]
fn errors_in_a_predictor() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let truth = mark.sample(&rows, "truth", Normal::new(0.0, scale(m, "spread")));
        rows.observe("x", Normal::new(truth, 0.3), m.input("x", rows));
        observe(m, rows, Normal::new(m.sample("slope", Normal::new(1.0, 1.0)) * truth, 0.5));
    };
    check_rows_too(&model, &series(7));
}

#[test]
fn effects_that_are_centred_on_their_mean() {
    let model = |m: &Trace, mark: Mark| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let raw = mark.sample(&groups, "raw", Normal::new(0.0, scale(m, "spread")));
        let centred = raw - raw.mean(groups);
        observe(m, rows, Normal::new(centred.at(m.indices("group", rows, groups)), 0.4));
    };
    check_rows_too(&model, &grouped());
}

#[test]
fn a_row_reads_two_elements_of_one_effect() {
    let model = |m: &Trace, mark: Mark| {
        let teams = m.plate("groups", ..);
        let games = m.plate("rows", ..);
        let skill = mark.sample(&teams, "skill", Normal::new(0.0, scale(m, "spread")));
        let [home, away] = ["group", "away"].map(|name| skill.at(m.indices(name, games, teams)));
        observe(m, games, Normal::new(home - away, scale(m, "noise")));
    };
    check_rows_too(&model, &grouped().with("away", [1, 2, 0, 3, 2, 1, 0, 2, 3, 1, 2, 0]));
}

#[test]
fn three_crossed_effects_with_slopes() {
    for (is_fixed, is_even) in [(true, true), (true, false), (false, true), (false, false)] {
        let model = |m: &Trace, mark: Mark| {
            let rows = m.plate("rows", ..);
            let terms = m.dim("terms", 2);
            let x = m.input("x", rows);
            let spread = scale(m, "spread");
            let mut mean = mark.sample(m, "intercept", Normal::new(0.0, 5.0));
            for (name, size) in [("a", 8), ("b", 9), ("c", 7)] {
                let plate = if is_fixed { m.plate(name, size) } else { m.plate(name, ..) };
                let effects = mark.sample(&plate, name, Normal::new(0.1, spread).over(terms));
                let own = effects.at(m.indices(&format!("its {name}"), rows, plate));
                mean += own.dot(terms.positions().eq(0.0).select(1.0, x), terms);
            }
            observe(
                m,
                rows,
                Normal::new(mean, scale(m, "noise") * (x * f64::from(!is_even)).exp()),
            );
        };
        let mut data = series(40);
        for (name, size) in [("a", 8), ("b", 9), ("c", 7)] {
            let indices: Vec<usize> = (0..40).map(|row| row * row / 3 % size).collect();
            data = data.with(&format!("its {name}"), indices).size(name, size);
        }
        check_rows_too(&model, &data);
    }
}

#[test]
fn the_memory_of_crossed_effects_does_not_grow_with_rows_times_levels() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let [user, film] = [("user", 1000), ("film", 200)].map(|(name, size)| {
            let plate = m.plate(&format!("{name}s"), size);
            let prior = Normal::new(0.0, scale(m, &format!("spread of {name}s"))).summed_out();
            plate.sample(name, prior).at(m.indices(&format!("its {name}"), rows, plate))
        });
        let intercept = m.sample("intercept", Normal::new(0.0, 5.0).summed_out());
        observe(m, rows, Normal::new(intercept + user + film, scale(m, "noise")));
    };
    let report = Svi::new(model, AutoNormal::new()).forecast(&Data::new().size("rows", 1_000_000));
    let report = report.unwrap();
    assert!(report.peak_bytes < 80_000_000, "{report}");
}

#[test]
fn factors_of_vectors_with_missing_numbers() {
    for (factors, is_correlated) in [(1, false), (2, true), (8, false), (8, true)] {
        let model = |m: &Trace, mark: Mark| {
            let rows = m.plate("rows", ..);
            let factors = m.dim("factors", factors);
            let items = m.dim("items", 3);
            let others = items.alias("others");
            let tie = m.sample("tie", Normal::new(0.0, 1.0));
            let scores = mark.sample(&rows, "scores", Normal::new(0.0, 1.0).over(factors));
            let mean = scores.dot((tie + items.positions() * factors.positions()).cos(), factors);
            let present = rows.mask(m.present("y", (rows, items)));
            let y = m.input("y", (rows, items));
            if is_correlated {
                let covariance = items.positions().eq(others.positions()) + tie.square();
                let noise = MultivariateNormal::from_covariance(mean, covariance, items, others);
                present.observe("y", noise, y);
            } else {
                present.observe("y", Normal::new(mean, tie.exp()).over(items), y);
            }
        };
        check(&model, &Data::new().with("y", series(12).get("y").unwrap().to_vec()));
    }
}

#[test]
fn a_prior_from_a_precision() {
    let model = |m: &Trace, mark: Mark| {
        let groups = m.dim("groups", ..);
        let others = groups.alias("others");
        let rows = m.plate("rows", ..);
        let gap = (groups.positions() - others.positions()).abs();
        let precision = scale(m, "strength") * (2.1 * gap.eq(0.0) - gap.eq(1.0));
        let prior = MultivariateNormal::from_precision(0.2, precision, groups, others);
        let field = mark.sample(m, "field", prior);
        observe(m, rows, Normal::new(field.at(m.indices("group", rows, groups)), 0.4));
    };
    check_rows_too(&model, &grouped());
}

#[test]
fn a_latent_process() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let points = rows.dim().alias("points");
        let kernel = Kernel::matern32(scale(m, "length")) + Kernel::white(0.2);
        let f = mark.sample(m, "f", kernel.process(0.0, m.input("x", points), points));
        observe(m, rows, Normal::new(f.rename(points, rows), scale(m, "noise")));
    };
    check_rows_too(&model, &series(9));
}

#[test]
fn a_site_that_is_not_centred_is_masked_or_is_taken_from_the_data() {
    let model = |m: &Trace, mark: Mark| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let prior = Normal::new(0.5, scale(m, "spread"));
        let effect = match mark.0 {
            true => groups.sample_non_centered("effect", prior.summed_out()),
            false => groups.sample_non_centered("effect", prior),
        };
        let is_odd = m.input("x", rows).gt(0.0);
        let jump = mark.sample(&rows.mask(is_odd), "jump", Normal::new(1.0, 2.0));
        let mean = effect.at(m.indices("group", rows, groups)) + is_odd.select(jump, 0.0);
        let present = rows.mask(m.present("y", rows));
        present.observe("y", Normal::new(0.0, scale(m, "noise")), m.input("y", rows) - mean);
    };
    check_rows_too(&model, &grouped());
}

#[test]
fn no_rows_and_no_steps_have_a_density_of_one() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let time = m.plate("time", ..);
        let step = |last: Value| mark.sample(&time, "level", Normal::new(last, 1.0));
        time.observe("z", Normal::new(time.scan(0.0.into(), step), 1.0), m.input("z", time));
        observe(m, rows, Normal::new(effect(m, mark, rows), 0.5));
    };
    let none: [f64; 0] = [];
    for groups in [0, 3] {
        let data = Data::new().with("group", none).with("y", none).with("z", none);
        let found = evaluate(&mut density(&model, true, &data.size("groups", groups)), &[0.3]);
        assert_close("it", &found, &[-0.045 - 0.5 * std::f64::consts::TAU.ln(), -0.3], 1e-12);
    }
}

#[test]
fn minibatches_of_whole_groups_are_unbiased() {
    let model = |m: &Trace, batch_size: usize| {
        let groups = m.plate("groups", 4);
        let batch = groups.subsample("batch", batch_size);
        let rows = batch.plate("rows", 3);
        let spread = m.param("spread", (), 0.7);
        let effect = batch.sample("effect", Normal::new(0.0, spread).summed_out());
        rows.observe("x", Normal::new(effect, 0.5), m.input("x", (groups, rows)).at(batch));
    };
    let data = Data::new().with("x", normals(12, 1));
    let fit = |size| {
        let svi = Svi::new(move |m: &Trace| model(m, size), ()).optimizer(Adam::new(0.0));
        svi.device(device()).build(&data).unwrap()
    };
    let whole = fit(4).step().unwrap();
    let mut halves = fit(2);
    let losses: Vec<f64> = (0..2000).map(|_| halves.step().unwrap()).collect();
    let mean = losses.iter().sum::<f64>() / 2000.0;
    let variance = losses.iter().map(|loss| (loss - mean).powi(2)).sum::<f64>() / 2000.0;
    assert!(variance > 0.0);
    assert!((mean - whole).abs() < 4.0 * (variance / 2000.0).sqrt(), "{mean} {whole}");
}

/// The log density of `model` and its gradient, in f32 and in f64.
fn in_both_precisions(model: impl Fn(&Trace), data: &Data) -> [Vec<f64>; 2] {
    [Precision::F32, Precision::F64].map(|precision| {
        let mut density = Density::new(&model).precision(precision).build(data).unwrap();
        let position = vec![-0.5; density.dimension()];
        evaluate(&mut density, &position)
    })
}

#[test]
fn a_vague_start_and_a_high_level_do_not_spoil_f32() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let drift = scale(m, "drift");
        let start = m.sample("start", Normal::new(0.0, 1e5).summed_out());
        let level = time.scan(start, |x| time.sample("level", Normal::new(x, drift).summed_out()));
        observe(m, time, Normal::new(level, scale(m, "noise")));
    };
    let y: Vec<f64> = normals(300, 1).iter().map(|y| f64::from((1000.0 + y) as f32)).collect();
    let [coarse, fine] = in_both_precisions(model, &Data::new().with("y", y));
    assert_close("it", &coarse, &fine, 1e-3);
}

#[test]
fn large_effects_and_little_noise_do_not_spoil_f32() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 5);
        let rows = m.plate("rows", ..);
        let group = m.indices("group", rows, groups);
        let prior = Normal::new(0.0, 1e3 * scale(m, "spread")).summed_out();
        let [a, b] = ["a", "b"].map(|name| groups.sample(name, prior.clone()).at(group));
        observe(m, rows, Normal::new(a + b * m.input("x", rows), scale(m, "noise")));
    };
    let rounded = |x: f64| f64::from(x as f32);
    let x: Vec<f64> = normals(2000, 1).iter().map(|x| rounded(2000.0 + 10.0 * x)).collect();
    let y = x.iter().zip(normals(2000, 2)).map(|(x, noise)| rounded(900.0 + 0.5 * x + noise));
    let data = Data::new().with("x", &x).with("y", y.collect::<Vec<_>>());
    let data = data.with("group", (0..2000).map(|row| row % 5).collect::<Vec<_>>());
    let [coarse, fine] = in_both_precisions(model, &data);
    assert_close("it", &coarse, &fine, 1e-3);
}

#[test]
#[should_panic(expected = "is not")]
fn the_comparison_can_fail() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let noise = if mark.0 { 0.5 } else { 0.500_001 };
        observe(m, rows, Normal::new(effect(m, mark, rows), noise));
    };
    check(&model, &grouped());
}
