//! Gaps, extreme units and unusual structures, where an integral or a process could go wrong
//! unseen.

use sumout::Expression;
use sumout::gp::Kernel;
use sumout::prelude::*;

use crate::common::normals;
use crate::dense::{Case, Mark, assert_close, density, evaluate};

const NAN: f64 = f64::NAN;

fn scale(m: &Trace) -> Value {
    m.sample("s", LogNormal::new(0.0, 1.0))
}

/// `body` gives the mean of y over plates a and b.
fn grid(sizes: [usize; 2], body: impl Fn(Mark, Plate, Plate, Value) -> Value) {
    let model = |m: &Trace, mark| {
        let a = m.plate("a", sizes[0]);
        let b = a.plate("b", sizes[1]);
        b.observe("y", Normal::new(body(mark, a, b, scale(m)), 0.5), m.input("y", (a, b)));
    };
    let data = Data::new().with("y", normals(sizes[0] * sizes[1], 1));
    Case::new("it", &model, &data).check_density();
}

#[test]
fn a_series_along_one_plate_is_summed_along_another() {
    grid([3, 2], |mark, a, b, s| {
        let e = b.scan(Value::from(0.0), |e| mark.sample(&b, "e", Normal::new(0.8 * e, s)));
        a.scan(Value::from(0.0).broadcast(b), |total| total + e)
    });
}

#[test]
fn a_walk_reads_the_last_step_of_another() {
    grid([2, 3], |mark, a, b, s| {
        let e = b.scan(Value::from(0.0), |e| mark.sample(&b, "e", Normal::new(0.8 * e, s)));
        e + a.scan(Value::from(0.0), |t| mark.sample(&a, "t", Normal::new(t + b.last(e), s)))
    });
}

#[test]
fn a_lattice() {
    grid([2, 3], |mark, a, b, s| {
        a.scan(Value::from(0.0).broadcast(b), |above| {
            let step = |left: Value| mark.sample(&b, "e", Normal::new(0.5 * left + 0.4 * above, s));
            b.scan(Value::from(0.0), step)
        })
    });
}

#[test]
fn a_missing_index_under_a_mask_leaves_the_draws_whole() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 2);
        let rows = m.plate("rows", ..);
        let b = groups.sample("b", Normal::new(0.0, 1.0).summed_out());
        let y = Normal::new(b.at(m.indices("group", rows, groups)), 1.0);
        rows.mask(m.present("group", rows)).observe("y", y, m.input("y", rows));
    };
    let data = Data::new().with("group", [0.0, NAN, 1.0]).with("y", [2.0, 1.0, -2.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let drawn = fit.posterior().with_draws(4000).draws("b").unwrap().mean();
    assert_close("draws", &drawn, &[1.0, -1.0], 0.05);
}

#[test]
fn a_row_of_weight_zero_is_scored_as_held_out() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let a = m.sample("a", Normal::new(0.0, 1.0).summed_out());
        rows.scale(m.input("w", rows)).observe("y", Normal::new(a, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("y", [0.0, 10.0]).with("w", [1.0, 0.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let scores = fit.posterior().with_draws(1).log_likelihood("y").unwrap();
    assert_close("score", &scores[1..], &[-34.455], 1e-4);
}

#[test]
fn an_amplitude_by_row_is_refused() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let kernel =
            Kernel::squared_exponential(1.0).scaled(m.input("a", rows)) + Kernel::white(2.0);
        m.observe("y", kernel.process(0.0, m.input("x", rows), rows), m.input("y", rows));
    };
    let data = Data::new().with("a", [1, 2]).with("x", [0, 1]).with("y", [1, 3]);
    assert!(Svi::new(model, ()).build(&data).unwrap_err().to_string().contains("only `white` may"));
}

#[test]
fn other_points_of_the_same_count_get_their_own_process() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern52(1.0) + Kernel::white(0.01);
        let f = m.sample("f", kernel.process(0.0, m.input("x", rows), rows).summed_out());
        m.observe("y", Normal::new(f, 0.1).over(rows), m.input("y", rows));
    };
    let data = Data::new().with("x", [0.0, 5.0]).with("y", [2.0, -2.0]);
    let fit = Svi::new(model, ()).build(&data).unwrap();
    let other = Data::new().with("x", [5.0, 0.0]).with("y", [-2.0, 2.0]);
    let found = fit.posterior_on(&other).unwrap().mean("f").unwrap();
    assert_close("f", &found, &[-1.98, 1.98], 0.05);
}

#[test]
fn a_missing_point_leaves_the_predictions_of_a_process_whole() {
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern52(1.0) + Kernel::white(0.1);
        let y = kernel.process(0.0, m.input("x", rows), rows);
        m.mask(m.present("y", rows)).observe("y", y, m.input("y", rows));
    };
    let data = Data::new().with("x", [0.0, NAN, 5.0]).with("y", [2.0, NAN, -2.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let mut new = fit.posterior().predict("rows", &Data::new().with("x", [0.0, 5.0])).unwrap();
    assert_close("y", &new.predictive("y").unwrap().mean(), &[1.98, -1.98], 0.05);
}

#[test]
fn a_nan_start_of_an_empty_sequence() {
    let model = |m: &Trace, mark: Mark| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..).lengths(m.input("lengths", rows));
        let s = scale(m);
        let level =
            time.scan(m.input("x", rows), |l| mark.sample(&time, "level", Normal::new(l, s)));
        time.observe("y", Normal::new(level, 0.5), m.input("y", (rows, time)));
    };
    let data = Data::new().with("y", [[1.0], [NAN]]).with("lengths", [1, 0]).with("x", [0.3, NAN]);
    Case::new("it", &model, &data).check_density();
}

#[test]
fn a_state_times_a_regressor_far_from_zero_counts_in_f64() {
    // With no memory to speak of, the scan changes nothing.
    let found = [true, false].map(|is_scan| {
        let model = |m: &Trace, _| {
            let time = m.plate("time", 2);
            let rows = m.plate("rows", ..);
            let s = scale(m);
            let step = |(a, b): (Value, Value)| {
                let a = time.sample("a", Normal::new(1e-30 * a, 1e6).summed_out());
                (a, time.sample("b", Normal::new(1e-30 * b, 1.0).summed_out()))
            };
            let zero = (Value::from(0.0), Value::from(0.0));
            let (a, b) = if is_scan { time.scan(zero, step) } else { step(zero) };
            let t = m.indices("t", rows, time);
            let x = m.input("x", rows);
            let noise = 0.1 * (0.01 * s * x).exp();
            rows.observe("y", Normal::new(a.at(t) + b.at(t) * (1e6 + x), noise), x);
        };
        let data = Data::new().with("x", normals(12, 1)).with("t", [0, 1].repeat(6));
        evaluate(&mut density(&model, true, &data), &[0.0])
    });
    assert_close("it", &found[0], &found[1], 1e-6);
}

#[test]
fn inducing_points_at_their_own_knots() {
    let expression = Expression::new(|m| {
        let knots = m.dim("knots", 3);
        let at = knots.positions();
        let weights = m.constant(knots, [1.0, 0.0, 0.0]);
        Kernel::matern52(1.0).inducing(at, at, weights, knots).mean()
    });
    let found = expression.evaluate(&Data::new()).unwrap();
    assert_close("f", found.value(), &[1.0, 0.524, 0.139], 1e-2);
}

#[test]
fn a_prediction_outside_a_hilbert_basis_is_refused() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let basis = m.dim("basis", 20);
        let w = m.sample("w", Normal::new(0.0, 1.0).over(basis).summed_out());
        let f = Kernel::matern52(1.0).hilbert_basis(m.input("x", rows), 3.0, basis).dot(w, basis);
        rows.observe("y", Normal::new(f, 0.1), m.input("y", rows));
    };
    let data = Data::new().with("x", [-1.0, 1.0]).with("y", [2.0, -2.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let error = fit.posterior().predict("rows", &Data::new().with("x", [4.0])).unwrap_err();
    assert!(error.to_string().contains("within ± `half_width`"), "{error}");
}

#[test]
fn an_exact_variance_in_large_units() {
    let found = [1e9, 1.0].map(|unit| {
        let model = |m: &Trace| {
            let time = m.plate("time", 3);
            let series = time.plate("series", 20);
            let step = |a: Value| time.sample("a", Normal::new(0.5 * a, unit).summed_out());
            let mean = time.scan(0.0.into(), step) * (1.0 + 0.1 * series.positions());
            let y = Normal::new(m.deterministic("mean", mean), unit);
            series.observe("y", y, unit * m.input("y", (time, series)));
        };
        let svi = Svi::new(model, ()).precision(Precision::F64);
        let mut fit = svi.build(&Data::new().with("y", normals(60, 1))).unwrap();
        fit.posterior().with_draws(2).variance("mean").unwrap()[27] / (unit * unit)
    });
    assert_close("ratio", &[found[0] / found[1]], &[1.0], 1e-3);
}

#[test]
fn a_masked_latent_that_is_read_keeps_its_prior_under_nuts() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let e = rows.mask(m.input("on", rows).gt(0.0)).sample("e", Normal::new(10.0, 3.0));
        rows.observe("y", Normal::new(e, 1.0), 10.0);
    };
    let data = Data::new().with("on", [1, 0]);
    let draws = Nuts::new(model).chains(1).draws(1000).run(&data).unwrap();
    let found = draws.posterior(model, &data).unwrap().imputed("e").unwrap().mean();
    assert_close("e", &found, &[10.0, 10.0], 0.03);
}

#[test]
fn a_masked_step_of_a_walk_keeps_its_prior_under_nuts() {
    let model = |m: &Trace| {
        let time = m.plate("time", 3);
        let on = time.mask(m.input("on", time).gt(0.0));
        let e = time.scan(0.0.into(), |last: Value| on.sample("e", Normal::new(last, 3.0)));
        on.observe("y", Normal::new(e, 1.0), m.input("y", time));
    };
    let data = Data::new().with("on", [1, 0, 1]).with("y", [0.0, 0.0, 20.0]);
    let draws = Nuts::new(model).chains(1).draws(1000).run(&data).unwrap();
    let found = draws.posterior(model, &data).unwrap().imputed("e").unwrap().mean();
    assert_close("e", &found, &[0.905, 9.95, 18.99], 0.2);
}

#[test]
fn a_missing_step_under_a_mask_leaves_the_draws_of_a_series_whole() {
    let model = |m: &Trace| {
        let time = m.plate("time", 2);
        let rows = m.plate("rows", ..);
        let a =
            time.scan(0.0.into(), |a: Value| time.sample("a", Normal::new(a, 1.0).summed_out()));
        let y = Normal::new(a.at(m.indices("t", rows, time)), 1.0);
        rows.mask(m.present("t", rows)).observe("y", y, m.input("y", rows));
    };
    let data = Data::new().with("t", [0.0, f64::NAN, 1.0]).with("y", [2.0, 1.0, 3.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let drawn = fit.posterior().with_draws(4000).draws("a").unwrap().mean();
    assert_close("draws", &drawn, &[1.4, 2.2], 0.05);
}

#[test]
fn moments_stay_exact_where_an_index_may_be_missing() {
    let found = [true, false].map(|is_masked| {
        let model = |m: &Trace| {
            let groups = m.plate("groups", 2);
            let rows = m.plate("rows", ..);
            let b = groups.sample("b", Normal::new(0.0, 1.0).summed_out());
            let mean = m.deterministic("mean", b.at(m.indices("group", rows, groups)));
            let mask: Value = if is_masked { m.present("group", rows) } else { true.into() };
            rows.mask(mask).observe("y", Normal::new(mean, 1.0), m.input("y", rows));
        };
        let data = Data::new().with("group", [0, 1]).with("y", [2.0, -2.0]);
        let mut fit = Svi::new(model, ()).build(&data).unwrap();
        let mut posterior = fit.posterior().with_draws(1);
        [posterior.mean("mean").unwrap()[0], posterior.variance("mean").unwrap()[0]]
    });
    assert_close("moments", &found.concat(), &[1.0, 0.5, 1.0, 0.5], 1e-5);
}

#[test]
fn moments_are_blank_where_an_index_is_missing() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", 2);
        let rows = m.plate("rows", ..);
        let b = groups.sample("b", Normal::new(0.0, 1.0).summed_out());
        let mean = m.deterministic("mean", b.at(m.indices("group", rows, groups)));
        rows.mask(m.present("group", rows)).observe(
            "y",
            Normal::new(mean, 1.0),
            m.input("y", rows),
        );
    };
    let data = Data::new().with("group", [0.0, NAN]).with("y", [2.0, -2.0]);
    let mut fit = Svi::new(model, ()).build(&data).unwrap();
    let means = fit.posterior().mean("mean").unwrap();
    let variances = fit.posterior().variance("mean").unwrap();
    assert_close("moments", &[means[0], variances[0]], &[1.0, 0.5], 1e-5);
    assert!(means[1].is_nan() && variances[1].is_nan());
}
