//! Convolutions under each kind of inference and query, against the same models with the dense
//! matrices that they stand for.

use approx::assert_relative_eq;
use sumout::nn::{Attention, Conv, ConvTranspose};
use sumout::prelude::*;
use sumout::{Guide, Result};

use crate::common::{self, loss_and_gradients, normals};

const TAPS: usize = 4;

/// A layer of one channel, with a stride of 2 and a padding of 1.
#[derive(Clone, Copy)]
struct Halving {
    is_dense: bool,
}

impl Halving {
    /// Both forms apply the layer, so that they have the same parameters and random streams.
    fn or_dense(self, m: &Trace, name: &str, y: Value, x: Value, dims: [Dim; 3]) -> Value {
        let [coarse, fine, summed] = dims;
        let taps = m.dim(&format!("{name} kernel 0"), TAPS);
        let weight = m.param(&format!("{name}.weight"), taps, 0.0);
        let lands = (2.0 * coarse.positions() + taps.positions() - 1.0).eq(fine.positions());
        if self.is_dense { x.dot(lands.select(weight, 0.0).sum(taps), summed) } else { y }
    }

    fn down(self, m: &Trace, x: Value, fine: Dim, coarse: Dim) -> Value {
        let layer = Conv::new("down", (), (), [TAPS]).stride([2]).padding([1]).without_bias();
        self.or_dense(m, "down", layer.apply(x, fine, coarse), x, [coarse, fine, fine])
    }

    fn up(self, m: &Trace, x: Value, coarse: Dim, fine: Dim) -> Value {
        let layer = ConvTranspose::new("up", (), (), [TAPS]).stride([2]).padding([1]);
        let y = layer.without_bias().apply(x, coarse, fine);
        self.or_dense(m, "up", y, x, [coarse, fine, coarse])
    }
}

fn axes(m: &Trace) -> [Dim; 2] {
    [m.dim("coarse", 3), m.dim("fine", 6)]
}

fn rows_of(count: usize, seed: u64) -> Data<'static> {
    Data::new().with("x", normals(count * 6, seed))
}

fn svi<M: Fn(&Trace), G: Guide>(model: M, guide: G) -> Svi<M, G> {
    Svi::new(model, guide).device(common::device())
}

fn assert_same(answer: impl Fn(Halving) -> Result<Vec<f64>>) {
    let expected = answer(Halving { is_dense: true }).unwrap();
    let found = answer(Halving { is_dense: false }).unwrap();
    assert_relative_eq!(found[..], expected[..], epsilon = 1e-4, max_relative = 1e-4);
}

/// A decoder of a latent vector and a class that is summed out.
fn decoder(m: &Trace, layers: Halving, batch: Option<usize>) {
    let [coarse, fine] = axes(m);
    let all = m.plate("rows", ..);
    let x = m.input("x", (all, fine));
    let rows = batch.map_or(all, |size| all.subsample("batch", size));
    let z = rows.sample("z", Normal::new(0.0, 1.0).over(coarse));
    let code = z + rows.sample("class", Bernoulli::new(0.3)) * coarse.positions();
    let mean = layers.up(m, code, coarse, fine).tanh();
    rows.observe("x", Normal::new(mean, 1.0).over(fine), x.at(rows));
}

fn encoder(g: &Trace, layers: Halving, batch: Option<usize>) {
    let [coarse, fine] = axes(g);
    let all = g.plate("rows", ..);
    let rows = batch.map_or(all, |size| all.subsample("batch", size));
    // The lookup comes last, and must find its way through the layer.
    let loc = layers.down(g, g.input("x", (all, fine)), fine, coarse).at(rows);
    rows.sample("z", Normal::new(loc, 0.5).over(coarse));
}

#[test]
fn particles_bounds_minibatches_and_sums_pass_through() {
    assert_same(|layers| {
        let mut answers = Vec::new();
        let vae = |batch| {
            svi(
                move |m: &Trace| decoder(m, layers, batch),
                move |g: &Trace| encoder(g, layers, batch),
            )
        };
        for svi in [vae(None).particles(3), vae(None).importance_weighted(4), vae(Some(2))] {
            let mut fit = svi.build(&rows_of(5, 1))?;
            fit.run(3)?;
            answers.extend(loss_and_gradients(&mut fit));
            answers.extend(fit.posterior().with_draws(4).marginals("class")?.iter());
        }
        Ok(answers)
    });
}

#[test]
fn new_rows_are_predicted_and_scored() {
    assert_same(|layers| {
        let model = |m: &Trace| decoder(m, layers, None);
        let mut fit = svi(model, AutoNormal::new()).build(&rows_of(5, 1))?;
        let posterior = fit.posterior().with_draws(4);
        let mut prediction = posterior.predict("rows", &rows_of(2, 2))?;
        let scores = prediction.log_predictive_density("x")?.to_vec();
        Ok([scores, prediction.predictive("x")?.mean().to_vec()].concat())
    });
}

#[test]
fn a_row_that_nothing_observes_keeps_its_prior() {
    assert_same(|layers| {
        let model = |m: &Trace| {
            let [coarse, fine] = axes(m);
            let rows = m.plate("rows", ..);
            let z = rows.sample("z", Normal::new(5.0, 1.0).over(coarse));
            let mean = layers.up(m, z, coarse, fine);
            let seen = rows.mask(m.flags("seen", rows));
            seen.observe("x", Normal::new(mean, 1.0).over(fine), m.input("x", (rows, fine)));
        };
        let data = rows_of(2, 1).with("seen", [true, false]);
        Ok(svi(model, AutoNormal::new())
            .build(&data)?
            .posterior()
            .with_draws(8)
            .mean("z")?
            .to_vec())
    });
}

#[test]
fn a_normal_is_integrated_through_them() {
    assert_same(|layers| {
        let model = |m: &Trace| {
            let [coarse, fine] = axes(m);
            let rows = m.plate("rows", ..);
            let z = m.sample("z", Normal::new(0.0, 1.0).over(fine).summed_out());
            let mean = layers.up(m, layers.down(m, z, fine, coarse), coarse, fine);
            rows.observe("x", Normal::new(mean, 1.0).over(fine), m.input("x", (rows, fine)));
        };
        let mut fit = svi(model, ()).build(&rows_of(2, 1))?;
        Ok([loss_and_gradients(&mut fit), fit.posterior().mean("z")?.to_vec()].concat())
    });
}

#[test]
fn a_scan_convolves_its_state() {
    assert_same(|layers| {
        let model = |m: &Trace| {
            let [coarse, fine] = axes(m);
            let time = m.plate("time", ..);
            let x = m.input("x", (time, fine));
            let states = time.scan(Value::from(0.0).broadcast(fine), |state| {
                layers.up(m, layers.down(m, state + x, fine, coarse).tanh(), coarse, fine)
            });
            time.observe("x", Normal::new(states, 1.0).over(fine), x);
        };
        Ok(loss_and_gradients(&mut svi(model, ()).build(&rows_of(4, 1))?))
    });
}

#[test]
fn a_minibatch_of_steps_must_be_a_window() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let window = time.subsample("window", 2);
        let x = m.input("x", time).at(window);
        let layer = Conv::new("conv", (), (), [2]).causal().without_bias();
        let mean = m.deterministic("mean", layer.apply(x, window, window));
        window.observe("y", Normal::new(mean, 1.0), x);
    };
    let steps = || Data::new().with("x", [1.0, 2.0, 4.0, 8.0, 16.0]);
    let mut fit = svi(model, ()).build(&steps().with("window", [2, 3])).unwrap();
    fit.set("conv.weight", [1.0, 1.0]).unwrap();
    assert_eq!(*fit.posterior().mean("mean").unwrap(), [4.0, 12.0]);
    assert!(svi(model, ()).build(&steps()).is_err(), "shuffled rows are no neighbours");
}

#[test]
fn a_budget_changes_no_gradient() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let channels = m.dim("channels", 8);
        let image = (m.dim("height", 10), m.dim("width", 10));
        let x = m.input("x", (rows, image));
        let first = Conv::new("first", (), channels, [3, 3]).padding([1, 1]);
        let second = Conv::new("second", channels, channels, [3, 3]).padding([1, 1]);
        let last = ConvTranspose::new("last", channels, (), [3, 3]).padding([1, 1]);
        let hidden = second.apply(first.apply(x, image, image).tanh(), image, image).tanh();
        rows.observe("x", Normal::new(last.apply(hidden, image, image), 1.0).over(image), x);
    };
    let data = Data::new().with("x", normals(100 * 100, 1));
    let precise = || Svi::new(model, ()).precision(Precision::F64);
    let mut whole = precise().build(&data).unwrap();
    let mut small = precise().memory_budget(whole.memory().peak_bytes / 2).build(&data).unwrap();
    assert!(!small.memory().pieces.is_empty());
    let expected = loss_and_gradients(&mut whole);
    assert_relative_eq!(loss_and_gradients(&mut small)[..], expected[..], max_relative = 1e-9);
}

#[test]
fn causal_layers_forecast_as_if_they_had_all_the_steps() {
    for is_ragged in [false, true] {
        let model = |m: &Trace| {
            let rows = m.plate("rows", ..);
            let features = m.dim("features", 2);
            let lengths = m.input("lengths", rows);
            let time = rows.plate("time", ..);
            let time = if is_ragged { time.lengths(lengths) } else { time };
            let x = m.input("x", (rows, time));
            let hidden = Conv::new("conv", (), features, [3]).causal().apply(x, time, time.dim());
            let mixed = Attention::new("mix", features, 2).causal().apply(hidden, time);
            let mean = m.deterministic("mean", (hidden + mixed).sum(features));
            time.observe("y", Normal::new(mean, 1.0), m.input("y", (rows, time)));
        };
        let past = [[1.0, -2.0, 3.0], [4.0, 5.0, if is_ragged { f64::NAN } else { -7.0 }]];
        let data = Data::new().with("x", past).with("y", past).with("lengths", [3, 2]);
        let mut fit = svi(model, ()).build(&data).unwrap();
        let future = Data::new().with("x", [[6.0], [-7.0]]);
        let ahead = fit.posterior().forecast("time", 1, &future).unwrap().mean("mean").unwrap();

        let all = [[1.0, -2.0, 3.0, 6.0], [4.0, 5.0, -7.0, -7.0]];
        fit.set_data(&Data::new().with("x", all).with("y", all).with("lengths", [4, 3])).unwrap();
        let whole = fit.value("mean").unwrap();
        let expected = [whole[3], whole[if is_ragged { 6 } else { 7 }]];
        assert_relative_eq!(ahead[..], expected[..], max_relative = 1e-4);
    }
}

#[test]
fn a_forecast_lengthens_any_mask_of_the_padding_and_warns_of_other_comparisons() {
    type Mask = fn(Value, Value) -> Value;
    let forecast = |is_inside: Mask| {
        let model = |m: &Trace| {
            let rows = m.plate("rows", ..);
            let lengths = m.input("lengths", rows);
            let time = rows.plate("time", ..).lengths(lengths);
            let earlier = time.dim().alias("earlier");
            let x = m.input("x", (rows, time)).rename(time, earlier);
            let counts =
                is_inside(earlier.positions(), lengths) & earlier.positions().le(time.positions());
            let total = counts.select(x, 0.0).sum(earlier) + m.param("offset", (), 0.0);
            time.observe("y", Normal::new(total, 1e-3), m.input("y", (rows, time)));
        };
        let past = [[1.0, 2.0, 3.0], [4.0, 5.0, f64::NAN]];
        let data = Data::new().with("x", past).with("y", past).with("lengths", [3, 2]);
        let mut fit = svi(model, ()).build(&data).unwrap();
        let future = Data::new().with("x", [[10.0], [20.0]]);
        let mut ahead = fit.posterior().forecast("time", 1, &future).unwrap();
        (ahead.predictive("y").unwrap().mean().to_vec(), ahead.warnings().len())
    };
    let masks: [Mask; 4] = [
        |at, length| at.lt(length),
        |at, length| !at.ge(length),
        |at, length| at.le(length - 1.0),
        |at, length| (length - at).gt(0.5),
    ];
    for mask in masks {
        let (means, warnings) = forecast(mask);
        assert_relative_eq!(means[..], [16.0, 29.0][..], epsilon = 0.01);
        assert_eq!(warnings, 0);
    }
    let (means, warnings) = forecast(|at, length| at.lt(length / 2.0));
    assert_relative_eq!(means[..], [3.0, 4.0][..], epsilon = 0.01);
    assert_eq!(warnings, 1);
}
