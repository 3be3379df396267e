//! An operation of a user's own, against the same function written in values.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use approx::assert_relative_eq;
use sumout::prelude::*;
use sumout::{BufferRole, Density, ErrorKind, Expression, External, ExternalError};

#[path = "../common/mod.rs"]
mod common;
use common::{device, loss_and_gradients, normals};

/// What a test makes the operation do.
#[derive(Clone, Default)]
struct Switches {
    calls: Arc<AtomicUsize>,
    panics: Arc<AtomicBool>,
    /// It refuses a rate above this.
    bound: Option<f64>,
    reverses_cotangent: bool,
    adds_to_gradient: bool,
    adds_to_levels: bool,
}

/// From a rate and some times: exp(-rate × time) at each, and their sum.
struct Decay(Dim, Switches);

impl External<2, 2> for Decay {
    fn input_dims(&self) -> [Vec<Dim>; 2] {
        [vec![], vec![self.0]]
    }

    fn output_dims(&self) -> [Vec<Dim>; 2] {
        [vec![self.0], vec![]]
    }

    fn forward(
        &self,
        [rate, times]: [&[f64]; 2],
        [levels, total]: [&mut [f64]; 2],
    ) -> Result<(), ExternalError> {
        self.1.calls.fetch_add(1, Ordering::Relaxed);
        assert!(!self.1.panics.load(Ordering::Relaxed), "out of order");
        assert!(std::hint::black_box(f64::MIN_POSITIVE) / 2.0 > 0.0, "denormals are flushed");
        if self.1.bound.is_some_and(|bound| rate[0] > bound) {
            return Err("too stiff".into());
        }
        if !self.1.adds_to_levels {
            levels.fill(0.0);
        }
        levels.iter_mut().zip(times).for_each(|(level, time)| *level += (-rate[0] * time).exp());
        total[0] = levels.iter().sum();
        Ok(())
    }

    fn backward(
        &self,
        [_, times]: [&[f64]; 2],
        [levels, _]: [&[f64]; 2],
        [of_levels, of_total]: [&[f64]; 2],
        [of_rate, _]: [&mut [f64]; 2],
    ) -> Result<(), ExternalError> {
        let own = |at: usize| if self.1.reverses_cotangent { times.len() - 1 - at } else { at };
        let slope: f64 = (0..times.len())
            .map(|at| -(of_levels[own(at)] + of_total[0]) * times[at] * levels[at])
            .sum();
        of_rate[0] = if self.1.adds_to_gradient { of_rate[0] + slope } else { slope };
        Ok(())
    }

    fn scratch_bytes(&self, [_, times]: [usize; 2], _: [usize; 2]) -> usize {
        1_000_000 * times
    }
}

/// The operation with these switches, or else the same in values.
fn decay(switches: Option<&Switches>, rate: Value, times: Value, along: Dim) -> [Value; 2] {
    match switches {
        Some(switches) => Decay(along, switches.clone()).apply("decay", [rate, times]),
        None => [(-rate * times).exp(), (-rate * times).exp().sum(along)],
    }
}

/// Each patient is of a summed-out kind, whose rate of decay it has, with an effect of its own.
fn patients(m: &Trace, switches: Option<&Switches>, batch: Option<usize>) {
    let all = m.plate("patients", ..);
    let visits = m.plate("visits", ..);
    let kinds = m.plate("kinds", 2);
    let patients = batch.map_or(all, |size| all.subsample("batch", size));
    let rates = kinds.sample("rates", LogNormal::new(kinds.constant([-1.0, 0.0]), 0.3));
    let kind = patients.sample("kind", Categorical::new(kinds.constant([0.4, 0.6]), kinds));
    let rate = rates.at(kind) * m.input("dose", all).at(patients);
    let [levels, total] = decay(switches, rate, m.input("times", visits), visits.dim());
    m.deterministic("levels", levels);
    let y = m.input("y", (all, visits)).at(patients);
    let seen = patients.mask(m.present("dose", all).at(patients));
    seen.cross(visits).observe("y", Normal::new(levels + 0.1 * total, 0.3), y);
}

fn data(count: usize) -> Data<'static> {
    let doses: Vec<f64> = (0..count).map(|at| 1.0 + (at % 7) as f64 / 10.0).collect();
    let y: Vec<f64> = normals(3 * count, 1).iter().map(|noise| 0.6 + 0.3 * noise).collect();
    Data::new().with("dose", doses).with("times", [0.5, 1.0, 2.0]).with("y", y)
}

#[test]
fn it_is_batched_over_plates_particles_and_summed_out_sites() {
    let switches = Switches::default();
    for batch in [None, Some(8)] {
        let [mut ours, mut theirs] = [Some(&switches), None].map(|switches| {
            let svi = Svi::new(move |m: &Trace| patients(m, switches, batch), AutoNormal::new());
            svi.particles(3).device(device()).build(&data(20)).unwrap()
        });
        for _ in 0..3 {
            assert_relative_eq!(
                loss_and_gradients(&mut ours)[..],
                loss_and_gradients(&mut theirs)[..],
                max_relative = 1e-4
            );
            assert_relative_eq!(ours.step().unwrap(), theirs.step().unwrap(), max_relative = 1e-5);
        }
        let before = switches.calls.load(Ordering::Relaxed);
        ours.step().unwrap();
        theirs.step().unwrap();
        assert_eq!(switches.calls.load(Ordering::Relaxed) - before, batch.unwrap_or(20) * 2 * 3);

        let trips = if device() == Device::Wgpu { vec![("decay".to_string(), 2)] } else { vec![] };
        assert_eq!(ours.memory().round_trips, trips);
        assert_eq!(ours.memory().to_string().contains("round trip"), !trips.is_empty());

        let later = Data::new().with("times", [3.0, 4.0]);
        let others = Data::new().with("dose", [0.5, 2.0]);
        let [ours, theirs] = [&mut ours, &mut theirs].map(|fit| {
            let mut posterior = fit.posterior().with_draws(20);
            let waic = posterior.waic("y").unwrap().pointwise;
            let [kinds, y] = [posterior.marginals("kind"), posterior.predictive("y")];
            let new = fit.posterior().predict("patients", &others).unwrap().mean("levels");
            let ahead = fit.posterior().forecast("visits", 2, &later).unwrap().predictive("y");
            [Ok(waic), kinds, y, new, ahead].map(Result::unwrap)
        });
        for (ours, theirs) in ours.iter().zip(theirs) {
            assert_relative_eq!(ours[..], theirs[..], epsilon = 1e-5, max_relative = 1e-4);
        }
    }
}

#[test]
fn neither_threads_nor_a_missing_row_change_a_bit() {
    let switches = Switches::default();
    let mut doses = vec![1.0; 500];
    doses[3] = f64::NAN;
    let data = data(500).with("dose", doses);
    let [one, two] = [1, 2].map(|threads| {
        let svi = Svi::new(|m: &Trace| patients(m, Some(&switches), None), AutoNormal::new());
        loss_and_gradients(&mut svi.threads(threads).build(&data).unwrap())
    });
    assert_eq!(one, two);
    let svi = Svi::new(|m: &Trace| patients(m, None, None), AutoNormal::new());
    assert_relative_eq!(
        one[..],
        loss_and_gradients(&mut svi.build(&data).unwrap())[..],
        max_relative = 1e-4
    );
}

#[test]
fn its_error_names_the_row_and_leaves_the_fit_whole() {
    let switches = Switches { bound: Some(50.0), ..Switches::default() };
    let model = |m: &Trace| patients(m, Some(&switches), Some(20));
    let build = || Svi::new(model, AutoNormal::new()).device(device()).build(&data(20)).unwrap();
    let [mut fit, mut undisturbed] = [build(), build()];
    let mut doses = vec![1.0; 20];
    doses[13] = 1e4;
    fit.set_data(&data(20).with("dose", doses)).unwrap();
    let before = fit.position().unwrap();
    for error in [fit.run(5).unwrap_err(), fit.posterior().mean("levels").unwrap_err()] {
        assert_eq!((error.kind(), error.site()), (ErrorKind::External, Some("decay")), "{error}");
        assert_eq!(error.row()[0], ("patients".into(), 13), "{error}");
        assert_eq!(error.location().unwrap().file(), file!());
        assert!(error.to_string().contains("it failed: too stiff"), "{error}");
    }

    fit.set_data(&data(20)).unwrap();
    switches.panics.store(true, Ordering::Relaxed);
    let error = fit.step().unwrap_err();
    assert!(error.to_string().contains("it panicked: out of order"), "{error}");
    switches.panics.store(false, Ordering::Relaxed);
    assert_eq!((fit.position().unwrap(), fit.steps()), (before, 0));
    assert_eq!(
        fit.posterior().mean("levels").unwrap(),
        undisturbed.posterior().mean("levels").unwrap()
    );
    assert!(fit.run(5).unwrap().is_finite());
}

fn one_curve(m: &Trace, switches: Option<&Switches>) {
    let visits = m.plate("visits", 3);
    let rate = m.sample("rate", LogNormal::new(0.0, 1.0));
    let [levels, _] = decay(switches, rate, visits.constant([0.5, 1.0, 2.0]), visits.dim());
    visits.observe("y", Normal::new(levels, 0.02), visits.constant([0.6, 0.37, 0.13]));
}

#[test]
fn a_search_or_a_sampler_steps_back_from_an_error_but_not_from_a_panic() {
    let switches = Switches { bound: Some(1.5), ..Switches::default() };
    let model = |m: &Trace| one_curve(m, Some(&switches));
    let mut fit = Svi::new(model, AutoDelta::new()).fit(&Data::new()).unwrap();
    assert_relative_eq!(fit.value("rate").unwrap()[0], 1.0, epsilon = 0.02);

    let mut density = Density::new(model).build(&Data::new()).unwrap();
    assert_eq!(density.evaluate(&[1.0], &mut [0.0]).unwrap(), f64::NEG_INFINITY);
    assert!(density.evaluate(&[0.0], &mut [0.0]).unwrap().is_finite());
    switches.panics.store(true, Ordering::Relaxed);
    assert_eq!(density.evaluate(&[0.0], &mut [0.0]).unwrap_err().site(), Some("decay"));
    let error = Svi::new(model, AutoDelta::new()).fit(&Data::new()).unwrap_err();
    assert_eq!(error.site(), Some("decay"), "{error}");

    let hopeless = Switches { bound: Some(0.0), ..Switches::default() };
    let mut density =
        Density::new(|m: &Trace| one_curve(m, Some(&hopeless))).build(&Data::new()).unwrap();
    let error = density.start(0).unwrap_err();
    assert!(error.to_string().contains("too stiff"), "{error}");
}

#[test]
fn a_gradient_that_is_needed_and_not_set_is_an_error() {
    let adding = Switches { adds_to_gradient: true, ..Switches::default() };
    let mut fit = Svi::new(|m: &Trace| one_curve(m, Some(&adding)), AutoDelta::new())
        .build(&Data::new())
        .unwrap();
    assert!(fit.step().unwrap_err().to_string().contains("gradient in its input 0"));

    let model = |m: &Trace| {
        let visits = m.dim("visits", 3);
        let [_, total] =
            decay(Some(&Switches::default()), 1.0.into(), m.param("times", visits, 1.0), visits);
        m.factor("total", total);
    };
    let error = Svi::new(model, ()).build(&Data::new()).unwrap().step().unwrap_err();
    assert!(error.to_string().contains("gradient in its input 1"), "{error}");
}

#[test]
fn finite_differences_find_a_gradient_that_mixes_elements_up() {
    let curve = |switches: Switches| {
        Expression::new(move |m| {
            let visits = m.dim("visits", ..);
            decay(
                Some(&switches),
                m.input("rate", m.dim("rows", 2)),
                m.input("times", visits),
                visits,
            )[0]
        })
    };
    let data = Data::new().with("rate", [0.3, 1.2]).with("times", [0.5, 1.0, 2.0]);
    curve(Switches::default()).check_gradients(&data, ["rate"]).unwrap();
    let wrong = curve(Switches { reverses_cotangent: true, ..Switches::default() });
    let error = wrong.check_gradients(&data, ["rate"]).unwrap_err();
    assert_eq!((error.site(), error.row()), (Some("rate"), &[("rows".into(), 0)][..]), "{error}");

    let unknown = curve(Switches::default());
    assert_eq!(unknown.check_gradients(&data, ["times"]).unwrap_err().kind(), ErrorKind::External);
    assert_eq!(
        unknown.check_gradients(&data, ["rates"]).unwrap_err().kind(),
        ErrorKind::UnknownName
    );
    let evaluation = unknown.evaluate(&data).unwrap();
    assert!(evaluation.gradient("times").unwrap()[0].is_nan());
    assert!(evaluation.gradient("rate").unwrap()[0] < 0.0);
}

#[test]
fn its_scratch_is_in_the_report_for_each_thread() {
    let switches = Switches::default();
    let svi = Svi::new(|m: &Trace| patients(m, Some(&switches), None), AutoNormal::new());
    let report = svi.threads(2).forecast(&data(20)).unwrap();
    assert_eq!((&*report.buffers[0].site, report.buffers[0].role), ("decay", BufferRole::External));
    assert!((6_000_000..6_100_000).contains(&report.buffers[0].bytes), "{report}");
    assert!(report.peak_bytes > 6_000_000 && report.round_trips.is_empty());
}

#[test]
fn a_dimension_cannot_both_pass_through_and_be_seen() {
    let model = |m: &Trace| {
        let visits = m.dim("visits", 3);
        decay(
            Some(&Switches::default()),
            visits.constant([1.0, 2.0, 3.0]),
            visits.positions(),
            visits,
        );
    };
    let error = Svi::new(model, ()).build(&Data::new()).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::DimensionMismatch, Some("decay")));
}

#[test]
fn it_may_see_a_whole_plate_for_each_row_of_its_minibatch() {
    let switches = Switches::default();
    let [ours, theirs] = [Some(&switches), None].map(|switches| {
        let model = |m: &Trace| {
            let all = m.plate("rows", 6);
            let x = all.constant([0.1, 0.5, 0.9, 1.3, 1.7, 2.1]);
            let rate = m.param("rate", (), 1.0) * x.at(all.subsample("batch", 2));
            m.deterministic("total", decay(switches, rate, x, all.dim())[1]);
        };
        Svi::new(model, ()).build(&Data::new()).unwrap().posterior().mean("total").unwrap()
    });
    assert_relative_eq!(ours[..], theirs[..], max_relative = 1e-5);
}

#[test]
fn its_error_in_a_kept_value_is_not_lost() {
    let switches = Switches { bound: Some(1.5), ..Switches::default() };
    let model = |m: &Trace| {
        let visits = m.dim("visits", 2);
        let rate = m.sample("rate", Normal::new(0.0, 1.0));
        m.deterministic("total", decay(Some(&switches), rate, visits.positions(), visits)[1]);
    };
    let mut density = Density::new(model).build(&Data::new()).unwrap();
    let error = density.draws(&[[0.0, 2.0]]).unwrap_err();
    assert_eq!(error.site(), Some("decay"), "{error}");
    assert!(density.evaluate(&[0.0], &mut [0.0]).unwrap().is_finite());
}

#[test]
fn a_prediction_warns_if_it_changes_what_the_operation_sees() {
    let switches = Switches::default();
    let svi = Svi::new(|m: &Trace| patients(m, Some(&switches), None), AutoNormal::new());
    let mut fit = svi.build(&data(5)).unwrap();
    let is_warned = |mut posterior: sumout::Posterior| {
        posterior.mean("levels").unwrap();
        posterior.warnings().iter().any(|warning| warning.site() == "decay")
    };
    assert!(is_warned(
        fit.posterior().predict("visits", &Data::new().with("times", [3.0])).unwrap()
    ));
    assert!(!is_warned(
        fit.posterior().predict("patients", &Data::new().with("dose", [1.0])).unwrap()
    ));
}

#[test]
fn finite_differences_are_not_fooled_by_extreme_numbers() {
    /// x plus an offset, whose gradient is said to be a slope.
    struct Shifted([f64; 2]);
    impl External<1> for Shifted {
        fn input_dims(&self) -> [Vec<Dim>; 1] {
            [vec![]]
        }
        fn output_dims(&self) -> [Vec<Dim>; 1] {
            [vec![]]
        }
        fn forward(&self, [x]: [&[f64]; 1], [y]: [&mut [f64]; 1]) -> Result<(), ExternalError> {
            y[0] = x[0] + self.0[0];
            Ok(())
        }
        fn backward(
            &self,
            _: [&[f64]; 1],
            _: [&[f64]; 1],
            [of_y]: [&[f64]; 1],
            [of_x]: [&mut [f64]; 1],
        ) -> Result<(), ExternalError> {
            of_x[0] = self.0[1] * of_y[0];
            Ok(())
        }
    }
    let passes = |x: f64, offset: f64, slope: f64| {
        let value = Expression::new(|m| {
            Shifted([offset, slope]).apply("f", [m.input("x", m.dim("rows", 2))])[0]
        });
        value.check_gradients(&Data::new().with("x", [f64::NAN, x]), ["x"]).is_ok()
    };
    assert!(passes(1e-12, 1.0, 1.0) && passes(0.0, 0.0, 1.0) && passes(1e9, 0.0, 1.0));
    for (x, offset, slope) in
        [(1e-12, 1.0, -1.0), (1e-12, 1.0, 0.0), (1.0, 1e12, -1.0), (1.0, 0.0, f64::INFINITY)]
    {
        assert!(!passes(x, offset, slope), "{x} + {offset} with a slope of {slope}");
    }
}

#[test]
fn it_may_not_see_a_shuffled_minibatch_whole() {
    let model = |m: &Trace, size: usize| {
        let times = m.plate("times", 10);
        let batch = times.subsample("batch", size);
        let rate = m.param("rate", (), 0.5);
        let levels = decay(Some(&Switches::default()), rate, batch.positions(), batch.into())[0];
        batch.observe("y", Normal::new(levels, 1.0), 0.5);
    };
    let error = Svi::new(|m| model(m, 4), ()).build(&Data::new()).unwrap_err();
    assert!(error.to_string().contains("the order of this minibatch"), "{error}");
    Svi::new(|m| model(m, 10), ()).build(&Data::new()).unwrap();
}

#[test]
fn a_nan_or_a_bad_fit_that_it_may_have_caused_names_it() {
    let adding = Switches { adds_to_levels: true, ..Switches::default() };
    let fit = Svi::new(|m: &Trace| one_curve(m, Some(&adding)), AutoDelta::new());
    let error = fit.build(&Data::new()).unwrap().step().unwrap_err();
    assert!(error.to_string().contains("It may come from `decay`"), "{error}");

    let wrong = Switches { reverses_cotangent: true, ..Switches::default() };
    let svi = Svi::new(|m: &Trace| one_curve(m, Some(&wrong)), AutoNormal::new());
    let check = svi.build(&Data::new()).unwrap().check().unwrap().to_string();
    assert!(check.contains("gradient of `decay`") && check.contains("check_gradients"), "{check}");
}

#[test]
fn it_serves_in_a_scan_and_in_pieces_within_a_budget() {
    let model = |m: &Trace, switches: Option<&Switches>| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", 6);
        let visits = m.dim("visits", 3);
        let doses = m.input("doses", (rows, time));
        let gain = m.param("gain", (), 0.3);
        let state = time.scan(Value::from(0.5), |state| {
            let times = visits.constant([0.5, 1.0, 2.0]);
            decay(switches, (gain * state + doses).square(), times, visits)[1]
        });
        time.factor("fit", -(state - 1.0).square());
    };
    let data = Data::new().with("doses", normals(6 * 4000, 3));
    let build = |switches: Option<&Switches>, budget: usize| {
        let svi = Svi::new(|m: &Trace| model(m, switches), ()).precision(Precision::F64);
        svi.threads(1).memory_budget(budget).build(&data).unwrap()
    };
    let expected = loss_and_gradients(&mut build(None, usize::MAX));
    let switches = Switches::default();
    let mut whole = build(Some(&switches), usize::MAX);
    assert_relative_eq!(loss_and_gradients(&mut whole)[..], expected[..], max_relative = 1e-10);
    let mut small = build(Some(&switches), whole.memory().peak_bytes - 300_000);
    assert!(!small.memory().pieces.is_empty());
    assert_relative_eq!(loss_and_gradients(&mut small)[..], expected[..], max_relative = 1e-10);
}
