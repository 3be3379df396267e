//! Wherever a module stands, the loss and its gradients are those of the same network in values.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use approx::assert_relative_eq;
use burn::module::AutodiffModule;
use burn::prelude::{Backend, Tensor};
use sumout::BurnModule;
use sumout::prelude::*;

use crate::{B, Net, net, numbers, turn};

/// Applies the network from the first dimension to the second.
type Apply<'a> = &'a dyn Fn(&Trace, Value, Dim, Dim) -> Value;

type Query = fn(&mut sumout::Posterior) -> sumout::Result<sumout::Array>;

fn in_values(m: &Trace, x: Value, inputs: Dim, outputs: Dim) -> Value {
    // A module takes a stream of random numbers too.
    m.noise(()).uniform();
    let hidden = m.dim("hidden", 5);
    let first = x.dot(m.param("net.first.weight", (inputs, hidden), 0.0), inputs);
    let first = (first + m.param("net.first.bias", hidden, 0.0)).tanh();
    first.dot(m.param("net.second.weight", (hidden, outputs), 0.0), hidden)
        + m.param("net.second.bias", outputs, 0.0)
}

/// Builds with the module and with values, and compares a loss, its gradients and a query.
fn compare(outputs: usize, query: Query, build: impl Fn(Apply) -> Fit) -> Fit {
    let network = net(3, outputs);
    let mut fit =
        build(&|_, x, inputs, outputs| network.call("net").input(x, inputs).output(outputs));
    let mut expected = build(&in_values);
    for name in fit.parameters().map(String::from).collect::<Vec<_>>() {
        expected.set(&name, &fit.value(&name).unwrap()[..]).unwrap();
    }
    let [ours, theirs] = [&mut fit, &mut expected].map(|own| own.loss_and_gradients().unwrap());
    assert_relative_eq!(ours.value()[0], theirs.value()[0], max_relative = 1e-5);
    for (name, gradient) in theirs.gradients() {
        let largest = gradient.iter().fold(0.0, |most: f64, slope| most.max(slope.abs()));
        assert!(largest > 0.0, "{name}");
        assert_relative_eq!(
            ours.gradient(name).unwrap()[..],
            gradient[..],
            epsilon = 1e-4 * largest
        );
    }
    let [ours, theirs] =
        [&mut fit, &mut expected].map(|own| query(&mut own.posterior().with_draws(3)).unwrap());
    assert_relative_eq!(ours[..], theirs[..], epsilon = 1e-4);
    fit
}

fn data(rows: usize) -> Data<'static> {
    Data::new().with("x", numbers(3 * rows, 1)).with("y", numbers(2 * rows, 2))
}

/// A mixture whose class and whose code both pass through the network.
fn mixture(m: &Trace, apply: Apply, batch: Option<usize>) {
    let all = m.plate("rows", ..);
    let [inputs, outputs, kinds] =
        [("inputs", 3), ("outputs", 2), ("kinds", 2)].map(|(name, size)| m.dim(name, size));
    let rows = batch.map_or(all, |size| all.subsample("batch", size));
    let shift = m.sample("shift", Normal::new(0.0, 1.0).over((kinds, inputs)));
    let kind = rows.sample("kind", Categorical::new(kinds.constant([0.3, 0.7]), kinds));
    let x = m.input("x", (all, inputs)).at(rows) + shift.at(kind);
    let mean = apply(m, x, inputs, outputs);
    rows.observe("y", Normal::new(mean, 0.5).over(outputs), m.input("y", (all, outputs)).at(rows));
}

#[test]
fn with_particles_a_minibatch_and_a_summed_out_class() {
    let _turn = turn();
    // A query takes these rows in several blocks.
    compare(
        2,
        |posterior| posterior.marginals("kind"),
        |apply| {
            let model = |m: &Trace| mixture(m, apply, Some(20));
            Svi::new(model, AutoNormal::new().start_at("shift", numbers(6, 3)))
                .particles(3)
                .build(&data(300))
                .unwrap()
        },
    );
}

#[test]
fn in_pieces_within_a_budget() {
    let _turn = turn();
    let fit = compare(
        2,
        |posterior| posterior.marginals("kind"),
        |apply| {
            let svi = Svi::new(
                |m: &Trace| mixture(m, apply, None),
                AutoNormal::new().start_at("shift", numbers(6, 3)),
            );
            svi.memory_budget(900_000).build(&data(10_000)).unwrap()
        },
    );
    assert!(!fit.memory().pieces.is_empty(), "{}", fit.memory());
}

#[test]
fn as_the_transition_of_a_scan() {
    let _turn = turn();
    compare(
        3,
        |posterior| posterior.mean("state"),
        |apply| {
            let model = |m: &Trace| {
                let rows = m.plate("rows", 4);
                let time = rows.plate("time", ..);
                let inputs = m.dim("inputs", 3);
                let outputs = inputs.alias("outputs");
                let start = m.param("start", inputs, 0.5);
                let x = m.input("x", (rows, time, inputs));
                let state = time.scan(start, |state| {
                    apply(m, state + x, inputs, outputs).rename(outputs, inputs)
                });
                time.observe(
                    "y",
                    Normal::new(m.deterministic("state", state), 1.0).over(inputs),
                    x,
                );
            };
            Svi::new(model, ()).build(&Data::new().with("x", numbers(4 * 6 * 3, 1))).unwrap()
        },
    );
}

#[test]
fn a_missing_row_spoils_no_gradient() {
    let _turn = turn();
    compare(
        2,
        |posterior| posterior.mean("scale"),
        |apply| {
            let model = |m: &Trace| {
                let rows = m.plate("rows", ..);
                let [inputs, outputs] =
                    [("inputs", 3), ("outputs", 2)].map(|(name, size)| m.dim(name, size));
                let scale = m.deterministic("scale", m.param("log scale", (), 0.1).exp());
                let mean = apply(m, m.input("x", (rows, inputs)), inputs, outputs);
                let whole = rows.mask(m.present("x", (rows, inputs)).all(inputs));
                whole.observe(
                    "y",
                    Normal::new(mean, scale).over(outputs),
                    m.input("y", (rows, outputs)),
                );
            };
            let mut x = numbers(30, 1);
            x[4] = f64::NAN;
            Svi::new(model, ()).build(&data(10).with("x", x)).unwrap()
        },
    );
}

#[test]
fn a_step_runs_the_module_once() {
    let _turn = turn();
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let counted = move |net: &Net<B>, x: Tensor<B, 2>| {
        counter.fetch_add(1, Ordering::Relaxed);
        net.forward(x)
    };
    let network = BurnModule::new(Net::new(3, 2), counted, Net::forward);
    let apply: Apply =
        &|_, x, inputs, outputs| network.call("net").input(x, inputs).output(outputs);
    let svi = Svi::new(|m: &Trace| mixture(m, apply, Some(20)), AutoNormal::new()).particles(2);
    let mut fit = svi.build(&data(100)).unwrap();
    fit.step().unwrap();
    let before = runs.load(Ordering::Relaxed);
    fit.run(10).unwrap();
    assert_eq!(runs.load(Ordering::Relaxed) - before, 10);
}

#[test]
fn a_sampler_has_the_gradient_in_its_inputs() {
    let _turn = turn();
    let network = net(3, 2);
    let model = |m: &Trace| {
        let [inputs, outputs] =
            [("inputs", 3), ("outputs", 2)].map(|(name, size)| m.dim(name, size));
        let code = m.sample("code", Normal::new(0.0, 1.0).over(inputs));
        let mean = network.call("net").input(code, inputs).output(outputs);
        m.observe("y", Normal::new(mean, 0.2).over(outputs), outputs.constant([0.5, -0.5]));
    };
    let mut density = sumout::Density::new(model).build(&Data::new()).unwrap();
    let mut gradient = [0.0; 3];
    density.evaluate(&[0.2, -0.4, 0.9], &mut gradient).unwrap();
    let [above, below] =
        [0.21, 0.19].map(|first| density.evaluate(&[first, -0.4, 0.9], &mut [0.0; 3]).unwrap());
    assert_relative_eq!(gradient[0], (above - below) / 0.02, max_relative = 1e-2);
    assert!((gradient[0] + 0.2).abs() > 0.1, "the prior alone would pass: {gradient:?}");
}

#[test]
fn an_input_that_all_rows_share_gets_the_sum_of_their_gradients() {
    fn shifted<K: Backend>(net: &Net<K>, (x, shift): (Tensor<K, 2>, Tensor<K, 2>)) -> Tensor<K, 2> {
        net.forward(x + shift)
    }
    let _turn = turn();
    let module = Net::<B>::new(3, 2);
    module.valid();
    let inside = BurnModule::new(module.clone(), shifted, shifted);
    let outside = BurnModule::new(module, Net::forward, Net::forward);
    let [found, expected] = [true, false].map(|is_inside| {
        let model = |m: &Trace| {
            let [inputs, outputs] =
                [("inputs", 3), ("outputs", 2)].map(|(name, size)| m.dim(name, size));
            let rows = m.plate("rows", ..);
            let [x, shift] = [m.input("x", (rows, inputs)), m.param("shift", inputs, 0.2)];
            let call = match is_inside {
                true => inside.call("net").input(x, inputs).input(shift, inputs),
                false => outside.call("net").input(x + shift, inputs),
            };
            rows.observe(
                "y",
                Normal::new(call.output(outputs), 1.0).over(outputs),
                m.input("y", (rows, outputs)),
            );
        };
        let mut fit = Svi::new(model, ()).freeze("net").build(&data(7)).unwrap();
        fit.loss_and_gradients().unwrap().gradient("shift").unwrap().to_vec()
    });
    assert_relative_eq!(found[..], expected[..], max_relative = 1e-4);
}

#[test]
fn an_input_that_the_module_ignores_has_no_gradient() {
    fn constant<K: Backend>(_: &Net<K>, x: Tensor<K, 1>) -> Tensor<K, 1> {
        Tensor::ones(x.shape(), &x.device())
    }
    let _turn = turn();
    let network = BurnModule::new(Net::<B>::new(1, 1), constant, constant);
    let model = |m: &Trace| {
        m.factor("fit", network.call("net").input(m.param("x", (), 0.5), ()).output(()))
    };
    let evaluation = Svi::new(model, ()).build(&Data::new()).unwrap().loss_and_gradients().unwrap();
    assert!(evaluation.gradients().all(|(_, gradient)| gradient.iter().all(|&slope| slope == 0.0)));
}
