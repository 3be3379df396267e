//! Layers that act otherwise in steps than in queries; `make_modes.py` records PyTorch's answers.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use serde_json::Value as Json;
use sumout::nn::{BatchNorm, Dropout, Linear};
use sumout::prelude::*;
use sumout::{Density, ErrorKind};

use crate::common::{device, normals, numbers};
use crate::file;

#[test]
fn batch_normalisation_trains_and_evaluates_as_in_pytorch() {
    let case: Json =
        serde_json::from_str(&std::fs::read_to_string(file("modes.json")).unwrap()).unwrap();
    let model = |m: &Trace| {
        let dims = [("batch", 4), ("channels", 3), ("height", 2), ("width", 5)]
            .map(|(name, size)| m.dim(name, size));
        let x = m.param("x", dims, 0.0);
        let norm = BatchNorm::new("net", dims[1]);
        let y = m.deterministic("y", norm.apply(x));
        m.factor("loss", -(y.tanh() + norm.apply(x.square()).sin()).sum(dims));
    };
    let svi = Svi::new(model, ()).optimizer(Sgd::new(0.01)).device(device());
    let mut fit = svi.build(&Data::new()).unwrap();
    fit.load_weights(file("modes.safetensors"), "net").unwrap();
    fit.set("x", numbers(&case["x"])).unwrap();
    for loss in numbers(&case["losses"]) {
        fit.loss().unwrap();
        assert_relative_eq!(fit.step().unwrap(), loss, max_relative = 1e-4);
    }
    for (name, expected) in case["state"].as_object().unwrap() {
        assert_relative_eq!(
            fit.value(&format!("net.{name}")).unwrap()[..],
            numbers(expected)[..],
            max_relative = 1e-4
        );
    }
    for found in [fit.value("y").unwrap(), fit.posterior().mean("y").unwrap()] {
        assert_abs_diff_eq!(found[..], numbers(&case["evaluated"])[..], epsilon = 1e-4);
    }
}

/// An amortised guide that normalises its data, which have a mean of 50 and a spread of 10.
fn amortised() -> Svi<impl Fn(&Trace), impl Fn(&Trace)> {
    let model = |m: &Trace| {
        let all = m.plate("rows", ..);
        let rows = all.subsample("batch", 50);
        let z = rows.sample("z", Normal::new(0.0, 1.0));
        rows.observe("x", Normal::new(50.0 + 10.0 * z, 1.0), m.input("x", all).at(rows));
    };
    let guide = |g: &Trace| {
        let all = g.plate("rows", ..);
        let rows = all.subsample("batch", 50);
        let loc = BatchNorm::new("norm", ()).apply(g.input("x", all).at(rows));
        rows.sample("z", Normal::new(loc, 0.1));
    };
    Svi::new(model, guide).particles(2)
}

fn spread() -> Data<'static> {
    Data::new().with("x", normals(200, 1).iter().map(|z| 50.0 + 10.0 * z).collect::<Vec<_>>())
}

/// The posterior mean of one new row is nearly its standard score.
fn assert_is_trained(fit: &mut Fit) {
    let one = Data::new().with("x", [70.0]);
    let found = fit.posterior_on(&one).unwrap().with_draws(200).mean("z").unwrap();
    assert_abs_diff_eq!(found[0], 2.0, epsilon = 0.2);
}

#[test]
fn running_statistics_follow_every_way_of_fitting() {
    let mut fit = amortised().build(&spread()).unwrap();
    fit.run(200).unwrap();
    assert_is_trained(&mut fit);

    let folder = tempfile::tempdir().unwrap();
    fit.save(folder.path().join("fit")).unwrap();
    let mut resumed = amortised().resume(folder.path().join("fit"), &spread()).unwrap();
    assert_is_trained(&mut resumed);
    assert_eq!(resumed.run(3).unwrap(), fit.run(3).unwrap());

    assert_is_trained(&mut amortised().fit(&spread()).unwrap());

    let mut fit = amortised().build(&spread()).unwrap();
    let mut position = fit.position().unwrap();
    let mut gradient = position.clone();
    for _ in 0..200 {
        fit.next_gradient(&mut gradient).unwrap();
        position.iter_mut().zip(&gradient).for_each(|(x, slope)| *x -= 1e-6 * slope);
        fit.set_position(&position).unwrap();
    }
    assert_is_trained(&mut fit);

    let mut frozen = amortised().freeze("norm").build(&spread()).unwrap();
    frozen.run(200).unwrap();
    assert_eq!(frozen.value("norm.weight").unwrap()[0], 1.0);
    assert_is_trained(&mut frozen);

    let mut restored = amortised().build(&spread()).unwrap();
    restored.set_position(&frozen.position().unwrap()).unwrap();
    assert_is_trained(&mut restored);
}

#[test]
fn padding_can_be_left_out_and_each_step_of_a_scan_stands_alone() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 3);
        let time = rows.plate("time", 2);
        let x = m.input("x", (rows, time));
        let counts = m.present("x", (rows, time));
        time.mask(counts).factor("all", BatchNorm::new("all", ()).apply_where(x, counts).square());
        let each = BatchNorm::new("each", ());
        let state = time.scan(Value::from(0.0), |_| each.apply_where(x, counts));
        time.mask(counts).factor("each", state.square());
    };
    let data = Data::new().with("x", [1.0, 20.0, 2.0, 40.0, 3.0, f64::NAN]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    // Standard scores have a mean square of 1.
    assert_relative_eq!(fit.step().unwrap(), -10.0, max_relative = 1e-4);
    assert_relative_eq!(fit.value("all.running_mean").unwrap()[0], 0.1 * 13.2, max_relative = 1e-5);
    assert_relative_eq!(
        fit.value("each.running_mean").unwrap()[0],
        0.1 * (2.0 + 30.0) / 2.0,
        max_relative = 1e-5
    );
}

#[test]
fn statistics_of_a_summed_out_site_are_refused() {
    for is_by_row in [false, true] {
        let model = |m: &Trace| {
            let rows = m.plate("rows", 3);
            let scope: Scope = if is_by_row { rows.into() } else { **m };
            let x = rows.positions() * scope.sample("coin", Bernoulli::new(0.5));
            rows.factor("fit", BatchNorm::new("norm", ()).apply(x).square());
        };
        let error = Svi::new(model, ()).build(&Data::new()).unwrap_err();
        let expected =
            if is_by_row { ErrorKind::DependenceLeavesPlate } else { ErrorKind::InvalidValue };
        assert_eq!(error.kind(), expected, "{error}");
    }
}

/// With dropout on its input, least squares is ridge regression: for y = 2 x and a probability of a
/// half, the slope is 1.
#[test]
fn dropout_regularises_steps_alone() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let x = Dropout::new(0.5).apply(m.input("x", rows));
        let mean = m.deterministic("mean", Linear::new("line", (), ()).without_bias().apply(x));
        let noise = m.sample("noise", LogNormal::new(0.0, 0.1));
        rows.observe("y", Normal::new(mean, noise), 2.0 * m.input("x", rows));
    };
    let x = normals(400, 1);
    let data = Data::new().with("x", &x[..]);
    let mut fit = Svi::new(model, AutoDelta::new()).fit(&data).unwrap();
    let slope = fit.value("line.weight").unwrap()[0];
    assert_abs_diff_eq!(slope, 1.0, epsilon = 0.05);
    let expected: Vec<f64> = x.iter().map(|x| slope * x).collect();
    assert_abs_diff_eq!(
        fit.posterior().with_draws(1).draws("mean").unwrap()[..],
        expected[..],
        epsilon = 1e-5
    );

    let thinned = |m: &Trace| {
        let units = m.plate("units", 50);
        let level = m.sample("level", Flat::new(Constraint::Real));
        units.factor("fit", -Dropout::new(0.5).apply(level.broadcast(units)).square());
    };
    let mut density = Density::new(thinned).build(&Data::new()).unwrap();
    assert_eq!(density.evaluate(&[1.0], &mut [0.0]).unwrap(), -50.0);

    let error = Svi::new(|m: &Trace| m.factor("f", Dropout::new(1.0).apply(0.0.into())), ())
        .build(&Data::new());
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidValue);
}

#[test]
fn padding_counts_in_no_statistic() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let time = rows.plate("time", 4).lengths(rows.constant([2, 2]));
        let x = m.input("x", (rows, time));
        let each = BatchNorm::new("each", ());
        let state = time.scan(Value::from(0.0), |_| each.apply(x));
        time.factor("fit", state.square() + BatchNorm::new("all", ()).apply(x).square());
    };
    for padding in [0.0, 1e3, f64::NAN] {
        let data =
            Data::new().with("x", [[40.0, 45.0, padding, padding], [60.0, 55.0, padding, padding]]);
        let mut fit = Svi::new(model, ()).build(&data).unwrap();
        assert_relative_eq!(fit.step().unwrap(), -8.0, max_relative = 1e-4);
        for name in ["each.running_mean", "all.running_mean"] {
            assert_relative_eq!(fit.value(name).unwrap()[0], 5.0, max_relative = 1e-5);
        }
    }
}

#[test]
fn what_takes_no_steps_refuses_batch_normalisation() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 3);
        let mean = m.sample("slope", Normal::new(0.0, 1.0))
            * BatchNorm::new("norm", ()).apply(rows.positions());
        rows.observe("y", Normal::new(mean, 1.0), rows.positions());
    };
    let of_density = Density::new(model).build(&Data::new()).unwrap_err();
    let of_laplace = Svi::new(model, AutoLaplace::new()).fit(&Data::new()).unwrap_err();
    assert_eq!([of_density.site(), of_laplace.site()], [Some("norm.running_mean"); 2]);
}

#[test]
fn a_converged_fit_has_the_statistics_of_its_averaged_weights() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let hidden =
            m.deterministic("hidden", Linear::new("first", (), ()).apply(m.input("x", rows)));
        // The prior pulls at the weights, whose draws then jitter.
        let shift = m.sample("shift", Normal::new(hidden.mean(rows), 1.0));
        let mean = BatchNorm::new("norm", ()).apply(hidden) + shift;
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("x", normals(20, 1)).with("y", normals(20, 2));
    let mut fit = Svi::new(model, AutoNormal::new()).fit(&data).unwrap();
    let mean = fit.value("hidden").unwrap().iter().sum::<f64>() / 20.0;
    assert_abs_diff_eq!(fit.value("norm.running_mean").unwrap()[0], mean, epsilon = 1e-5);
}
