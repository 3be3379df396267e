//! Layers against what PyTorch computes from the same weights; `make_cases.py` records that.

#[path = "../common/mod.rs"]
mod common;
mod in_models;
mod modes;
mod priors;
mod windows;

use std::path::PathBuf;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::numbers;
use serde_json::Value as Json;
use sumout::nn::{Embedding, Gru, LayerNorm, Linear, Lstm, Mlp};
use sumout::prelude::*;
use sumout::{ErrorKind, Expression};

fn file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/networks").join(name)
}

fn network(m: &Trace, case: &str, width: usize) {
    let batch = m.plate("batch", ..);
    let time = m.dim("time", ..);
    // A result lists its dimensions in the order of their declaration.
    m.dim("net directions", 2);
    let features = m.dim("features", 2);
    let hidden = m.dim("hidden", width);
    let x = m.input("x", (batch, time, features));
    let lengths = m.input("lengths", batch);
    let time = batch.plate("time", ..).lengths(lengths);
    let gru = || Gru::new("net", features, hidden);
    let lstm = || Lstm::new("net", features, hidden);
    let zeros = Value::from(0.0).broadcast(hidden);
    let (y, outputs) = match case {
        "gru" => (gru().layers(2).bidirectional().run(time, x), gru().bidirectional().outputs()),
        "gru_without_bias" => (gru().without_bias().run(time, x), vec![hidden]),
        "gru_cell" => (time.scan(zeros, |h| gru().step(x, h)), vec![hidden]),
        "lstm" => (lstm().layers(2).run(time, x), vec![hidden]),
        "lstm_without_bias" => (
            lstm().layers(2).bidirectional().without_bias().run(time, x),
            lstm().bidirectional().outputs(),
        ),
        "lstm_cell" => (time.scan((zeros, zeros), |state| lstm().step(x, state)).0, vec![hidden]),
        "mlp" => (
            Mlp::new("net", features, [hidden, hidden], features)
                .activation(Value::gelu_tanh)
                .apply(x),
            vec![features],
        ),
        "activations" => (
            Linear::new("net.0", features, hidden).apply(x).elu().leaky_relu(0.3).silu(),
            vec![hidden],
        ),
        "layer_norm" => (LayerNorm::new("net", features).apply(x), vec![features]),
        "embedding" => (
            Embedding::new("net", features, hidden).apply(x.at_dim(features, 0.0).gt(0.0)),
            vec![hidden],
        ),
        other => panic!("unknown case {other}"),
    };
    m.deterministic("y", Value::from(time).lt(lengths).select(y, 0.0));
    time.factor("loss", -y.square().sum(outputs));
}

fn cases() -> (Json, Data<'static>) {
    let json: Json =
        serde_json::from_str(&std::fs::read_to_string(file("cases.json")).unwrap()).unwrap();
    let data =
        Data::new().with("x", numbers(&json["x"])).with("lengths", numbers(&json["lengths"]));
    (json, data)
}

#[test]
fn outputs_and_gradients_are_pytorchs() {
    let (json, data) = cases();
    for (precision, tolerance) in [(Precision::F64, 1e-11), (Precision::F32, 1e-4)] {
        for (name, case) in json["cases"].as_object().unwrap() {
            let mut fit = Svi::new(|m| network(m, name, 3), ())
                .device(common::device())
                .precision(precision)
                .build(&data)
                .unwrap();
            fit.load_weights(file(&format!("{name}.safetensors")), "net").unwrap();
            // This keeps the bound a share of the expected value, not of the larger of the two.
            let max_relative = tolerance / (1.0 + tolerance);
            let check = |actual: &[f64], expected: &Json| {
                assert_relative_eq!(
                    *actual,
                    numbers(expected)[..],
                    epsilon = tolerance,
                    max_relative = max_relative
                );
            };
            check(&fit.value("y").unwrap(), &case["y"]);
            let evaluation = fit.loss_and_gradients().unwrap();
            for (weight, expected) in case["grads"].as_object().unwrap() {
                check(evaluation.gradient(&format!("net.{weight}")).unwrap(), expected);
            }
        }
    }
}

#[test]
fn a_file_that_does_not_fit_is_refused_and_changes_nothing() {
    let (_, data) = cases();
    for (case, width, name, cause) in [
        ("gru", 4, "gru.safetensors", "gives it the shape [9]"),
        ("gru", 3, "gru_without_bias.safetensors", "has no tensor for this parameter"),
        ("gru_without_bias", 3, "gru.safetensors", "has this tensor, but the parameters are"),
        ("gru", 3, "cases.json", "is not a safetensors file"),
        ("gru", 3, "absent.safetensors", "cannot be read"),
    ] {
        let mut fit = Svi::new(|m| network(m, case, width), ()).build(&data).unwrap();
        let before = fit.loss().unwrap();
        let error = fit.load_weights(file(name), "net").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(fit.loss().unwrap(), before);
    }
}

#[test]
fn weights_start_as_in_pytorch() {
    let model = |m: &Trace| {
        let inputs = m.dim("inputs", 100);
        let hidden = m.dim("hidden", 25);
        let time = m.plate("time", 1);
        let x = Embedding::new("embed", hidden, inputs).apply(hidden.index(0));
        let linear = Linear::new("linear", inputs, hidden).apply(x);
        let recurrent = Lstm::new("lstm", inputs, hidden).run(time, x);
        time.factor("f", (linear + recurrent).sum(hidden));
    };
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    for (name, variance) in [
        ("embed.weight", 1.0),
        ("linear.weight", 0.01 / 3.0),
        ("lstm.weight_ih_l0", 0.04 / 3.0),
        ("lstm.weight_hh_l0", 0.04 / 3.0),
    ] {
        let weights = fit.value(name).unwrap();
        let ratio = weights.iter().map(|w| w * w).sum::<f64>() / weights.len() as f64 / variance;
        println!("{name}");
        assert_abs_diff_eq!(ratio, 1.0, epsilon = 4.0 * (2.0 / weights.len() as f64).sqrt());
    }
}

#[test]
fn concatenation_and_slicing_move_values_and_gradients() {
    let expression = |size: usize| {
        Expression::new(move |m| {
            let left = m.dim("left", 2);
            let right = m.dim("right", 3);
            let both = m.dim("both", size);
            let middle = m.dim("middle", 3);
            let joined =
                Value::concat(&[(m.input("a", left), left), (m.input("b", right), right)], both);
            joined.slice(both, 1.0, middle).slice(middle, -1.0, middle).square()
        })
    };
    let result =
        expression(5).evaluate(&Data::new().with("a", [1, 2]).with("b", [3, 4, 5])).unwrap();
    assert_eq!(**result.value(), [0.0, 4.0, 9.0]);
    assert_eq!(**result.gradient("a").unwrap(), [0.0, 4.0]);
    assert_eq!(**result.gradient("b").unwrap(), [6.0, 0.0, 0.0]);
    let error =
        expression(4).evaluate(&Data::new().with("a", [1, 2]).with("b", [3, 4, 5])).unwrap_err();
    assert_eq!(error.site(), Some("both"));
}
