//! Convolutions, pools and attention against PyTorch; `make_windows.py` records its results.

use approx::assert_relative_eq;
use serde_json::Value as Json;
use sumout::nn::{Attention, Axes, Conv, ConvTranspose, Pool};
use sumout::prelude::*;
use sumout::{ErrorKind, Expression};

use crate::common::{self, numbers};
use crate::file;

fn count(case: &Json, key: &str, default: usize) -> usize {
    case[key].as_u64().map_or(default, |count| count as usize)
}

fn each<const N: usize>(case: &Json, key: &str, default: [usize; N]) -> [usize; N] {
    std::array::from_fn(|at| case[key][at].as_u64().map_or(default[at], |own| own as usize))
}

/// `axis`, with the lengths that `case` has under `key`, if any.
fn ragged(m: &Trace, case: &Json, key: &str, axis: Plate) -> Plate {
    if case[key].is_null() {
        return axis;
    }
    axis.lengths(m.constant(m.dim("rows", ..), numbers(&case[key])))
}

/// The input `name` as a parameter, so that it has a gradient, with NaN beyond each row's length.
fn leaf(m: &Trace, case: &Json, name: &str, dims: &[Dim], lengths: &str) -> Value {
    let x = m.param(name, dims, m.constant(dims, numbers(&case["inputs"][name])));
    if case[lengths].is_null() {
        return x;
    }
    let lengths = m.constant(dims[0], numbers(&case[lengths]));
    x + dims[dims.len() - 1].positions().lt(lengths).select(0.0, f64::NAN)
}

fn layer<const N: usize>(
    case: &Json,
    x: Value,
    [inputs, outputs]: [&[Dim]; 2],
    from: impl Axes<N>,
    to: impl Axes<N>,
) -> Value {
    let kernel = each(case, "kernel", [0; N]);
    let stride = each(case, "stride", [1; N]);
    let padding = each(case, "padding", [0; N]);
    let dilation = each(case, "dilation", [1; N]);
    let has_bias = case["bias"] != false;
    match case["kind"].as_str().unwrap() {
        "conv" => {
            let conv = Conv::new("net", inputs, outputs, kernel);
            let conv = conv.stride(stride).padding(padding).dilation(dilation);
            (if has_bias { conv } else { conv.without_bias() }).apply(x, from, to)
        }
        "up" => {
            let up = ConvTranspose::new("net", inputs, outputs, kernel);
            let up = up.stride(stride).padding(padding).dilation(dilation);
            let up = up.output_padding(each(case, "output_padding", [0; N]));
            (if has_bias { up } else { up.without_bias() }).apply(x, from, to)
        }
        kind => {
            let pool = if kind == "max" { Pool::max(kernel) } else { Pool::mean(kernel) };
            let pool = if case["stride"].is_null() { pool } else { pool.stride(stride) };
            pool.padding(padding).dilation(dilation).apply(x, from, to)
        }
    }
}

/// The layer's output. With `is_open`, the data size the input's axes, and the layer the output's.
fn slide(m: &Trace, case: &Json, is_open: bool) -> Value {
    let rows = m.dim("rows", 2);
    let groups = m.dim("groups", count(case, "groups", 1));
    let inputs = m.dim("inputs", 2);
    let width = count(case, "outputs", 3);
    let outputs = if width == 2 { inputs } else { m.dim("outputs", width) };
    let axes = |side: &str, key: &str| -> Vec<Plate> {
        let axis = |(at, size): (usize, f64)| match format!("{side} {at}") {
            name if is_open => m.plate(&name, ..),
            name => m.plate(&name, size as usize),
        };
        numbers(&case[key]).into_iter().enumerate().map(axis).collect()
    };
    let from = axes("from", "size");
    let keeps_size = case["size"] == case["output_size"];
    let to = if keeps_size { from.clone() } else { axes("to", "output_size") };
    let dims = sumout::IntoDims::into_dims((rows, groups, inputs, &from[..]));
    let x = leaf(m, case, "x", &dims, "lengths");
    let channels: [&[Dim]; 2] = [&[inputs], &[groups, outputs]];
    match from[..] {
        [time] if case["causal"] == true => {
            let conv = Conv::new("net", inputs, outputs, each(case, "kernel", [0]));
            let time = ragged(m, case, "lengths", time);
            conv.dilation(each(case, "dilation", [1])).causal().apply(x, time, time)
        }
        [time] => layer(case, x, channels, ragged(m, case, "lengths", time), to[0]),
        [height, width] => layer(case, x, channels, (height, width), (to[0], to[1])),
        _ => layer(case, x, channels, (from[0], from[1], from[2]), (to[0], to[1], to[2])),
    }
}

fn attend(m: &Trace, case: &Json) -> Value {
    let rows = m.dim("rows", 2);
    let features = m.dim("features", 4);
    let time = m.plate("time", ..);
    let x = leaf(m, case, "x", &[rows, features, time.dim()], "lengths");
    let time = ragged(m, case, "lengths", time);
    let layer = Attention::new("net", features, count(case, "heads", 0));
    let layer = if case["causal"] == true { layer.causal() } else { layer };
    let layer = if case["bias"] == false { layer.without_bias() } else { layer };
    if case["source_lengths"].is_null() {
        return layer.apply(x, time);
    }
    let source = m.plate("source", ..);
    let memory = leaf(m, case, "memory", &[rows, features, source.dim()], "source_lengths");
    layer.cross(x, time, memory, ragged(m, case, "source_lengths", source))
}

/// Compares one case, in a model whose loss is the sum of y³.
fn check(name: &str, case: &Json, precision: Precision, tolerance: f64) {
    let is_open = precision == Precision::F64;
    let model = |m: &Trace| {
        let y = if case["kind"].is_null() { attend(m, case) } else { slide(m, case, is_open) };
        m.deterministic("y", y);
    };
    let mut data = Data::new();
    for (at, &size) in case.get("size").map(numbers).unwrap_or_default().iter().enumerate() {
        data = data.size(&format!("from {at}"), size as usize);
    }
    let build = |model: &dyn Fn(&Trace)| {
        let svi = Svi::new(model, ()).device(common::device_for(precision));
        svi.precision(precision).build(&data).unwrap_or_else(|error| panic!("{name}: {error}"))
    };
    let dims = build(&model).value("y").unwrap().dims().to_vec();
    let mut fit = build(&|m: &Trace| {
        let y = if case["kind"].is_null() { attend(m, case) } else { slide(m, case, is_open) };
        let dims: Vec<Dim> = dims.iter().map(|(name, _)| m.dim(name, ..)).collect();
        m.factor("loss", -m.deterministic("y", y).powi(3).sum(dims));
    });
    if !["max", "mean"].map(Json::from).contains(&case["kind"]) {
        fit.load_weights(file(&format!("{name}.safetensors")), "net").unwrap();
    }
    let compare = |actual: &[f64], expected: &Json| {
        let expected = numbers(expected);
        assert_relative_eq!(*actual, expected[..], epsilon = tolerance, max_relative = tolerance);
    };
    println!("{name} in {precision:?}");
    compare(&fit.value("y").unwrap(), &case["y"]);
    let evaluation = fit.loss_and_gradients().unwrap();
    assert_eq!(evaluation.gradients().count(), case["grads"].as_object().unwrap().len());
    for (leaf, expected) in case["grads"].as_object().unwrap() {
        compare(evaluation.gradient(leaf).unwrap(), expected);
    }
}

#[test]
fn outputs_and_gradients_are_pytorchs() {
    let text = std::fs::read_to_string(file("windows.json")).unwrap();
    let json: Json = serde_json::from_str(&text).unwrap();
    for (name, case) in json["cases"].as_object().unwrap() {
        check(name, case, Precision::F64, 1e-11);
        check(name, case, Precision::F32, 1e-4);
    }
}

#[test]
fn weights_start_as_in_pytorch() {
    let model = |m: &Trace| {
        let [few, many] = [m.dim("few", 10), m.dim("many", 40)];
        let time = m.dim("time", 1);
        let x = Value::from(1.0).broadcast((few, time));
        let x = Conv::new("conv", few, many, [5]).padding([2]).apply(x, time, time);
        let x = Attention::new("mix", many, 4).apply(x, time);
        let x = ConvTranspose::new("up", many, few, [5]).padding([2]).apply(x, time, time);
        m.factor("f", x.sum((few, time)));
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    for (name, bound) in [
        ("conv.weight", f64::sqrt(1.0 / 50.0)),
        ("up.weight", f64::sqrt(1.0 / 50.0)),
        ("mix.in_proj_weight", f64::sqrt(6.0 / 160.0)),
        ("mix.out_proj.weight", f64::sqrt(1.0 / 40.0)),
        ("mix.in_proj_bias", 0.0),
        ("mix.out_proj.bias", 0.0),
    ] {
        // Of 1,600 uniform numbers, the largest misses the bound by 1% once in ten million times.
        let largest = fit.value(name).unwrap().iter().fold(0.0, |most, own| own.abs().max(most));
        assert_relative_eq!(largest, bound, max_relative = 0.01);
    }
}

#[test]
fn sizes_follow_the_data_both_ways() {
    let down = || Pool::mean([2]);
    let model = |m: &Trace| {
        let rows = m.plate("rows", 1);
        let [time, frames, codes] = ["time", "frames", "codes"].map(|name| m.dim(name, ..));
        let up = ConvTranspose::new("up", (), (), [2]).stride([2]);
        // Only the observation, which comes last, sizes the decoder.
        let code = up.apply(Value::from(1.0).broadcast(codes), codes, frames);
        let mean = up.apply(code, frames, time);
        let x = rows.observe("x", Normal::new(mean, 1.0).over(time), m.input("x", (rows, time)));
        m.deterministic("pooled", down().apply(x, time, frames));
    };
    let data = |steps: usize| Data::new().with("x", (0..steps as i32).collect::<Vec<_>>());
    let mut fit = Svi::new(model, ()).build(&data(4)).unwrap();
    assert_eq!(*fit.value("pooled").unwrap(), [0.5, 2.5]);
    fit.set_data(&data(8)).unwrap();
    assert_eq!(*fit.value("pooled").unwrap(), [0.5, 2.5, 4.5, 6.5]);
    let error = fit.set_data(&data(7)).and_then(|()| fit.loss()).unwrap_err();
    assert!(error.to_string().contains("`size by the layer` is 2"), "{error}");
}

#[test]
fn a_maximum_keeps_nan_and_an_empty_row_gives_no_nan() {
    let pooled = Expression::new(|m| {
        let time = m.dim("time", 6);
        Pool::max([2]).apply(m.input("x", time), time, m.dim("pairs", 3))
    });
    let x = [f64::INFINITY, f64::NAN, f64::NEG_INFINITY, f64::NEG_INFINITY, 1.0, 2.0];
    let found = pooled.evaluate(&Data::new().with("x", x)).unwrap();
    assert!(found.value()[0].is_nan());
    assert_eq!(found.value()[1..], [f64::NEG_INFINITY, 2.0]);

    let attended = Expression::new(|m| {
        let features = m.dim("features", 1);
        let time = m.plate("time", 2);
        let x = m.input("x", (time, features));
        Attention::new("mix", features, 1).cross(x, time, x, time.lengths(0.0.into()))
    });
    let found = attended.evaluate(&Data::new().with("x", [1.0, 2.0])).unwrap();
    assert_eq!(**found.value(), [0.0; 2]);
    assert_eq!(**found.gradient("x").unwrap(), [0.0; 2]);
}

#[test]
fn mistakes_name_their_cause_and_the_fix() {
    type Layer = fn(&Trace, Value, Plate) -> Value;
    fn conv(kernel: usize) -> Conv<1> {
        Conv::new("net", (), (), [kernel])
    }
    let mistakes: [(Layer, &str); 12] = [
        (|_, x, time| conv(3).apply(x, time, time), "a dimension of size 4"),
        (|m, x, time| conv(7).apply(x, time, m.dim("to", ..)), "a smaller kernel"),
        (|_, x, time| conv(1).stride([0]).apply(x, time, time), "the stride is 0"),
        (|_, x, time| conv(3).causal().padding([1]).apply(x, time, time), "pads itself"),
        (|_, x, time| conv(3).causal().apply(x, time.reversed(), time), "`reversed`"),
        (|m, x, _| conv(1).apply(x, m.dim("other", 6), m.dim("to", 6)), "lacks `other`"),
        (|_, x, time| Conv::new("net", time, (), [1]).apply(x, time, time), "listed twice"),
        (|_, x, time| Pool::max([3]).padding([2]).apply(x, time, time), "at most half"),
        (
            |m, x, time| conv(1).apply(x.broadcast(m.dim("to", 6)), time, m.dim("to", 6)),
            "has the dimension `to` already",
        ),
        (
            |_, x, time| conv(1).apply(x, time.lengths(2.0.into()), time.lengths(3.0.into())),
            "`length by the layer` is 2",
        ),
        (
            |_, x, time| {
                ConvTranspose::new("net", (), (), [1]).output_padding([1]).apply(x, time, time)
            },
            "less than the stride",
        ),
        (
            |m, x, time| {
                let features = m.dim("features", 5);
                Attention::new("net", features, 2).apply(x.broadcast(features), time)
            },
            "2 heads cannot share 5",
        ),
    ];
    for (layer, cause) in mistakes {
        let model = |m: &Trace| {
            let time = m.plate("time", 6);
            m.deterministic("y", layer(m, m.input("x", time), time));
        };
        let error = Svi::new(model, ()).build(&Data::new().with("x", [0.0; 6])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_ne!(error.kind(), ErrorKind::MissingInput, "{error}");
    }
}
