//! A doubt drops one kind of shortcut, and only for a while.

use std::collections::BTreeSet;
use std::path::Path;

use approx::assert_relative_eq;
use sumout::Density;
use sumout::prelude::*;
use sumout_testing::allocator;

use crate::common::{FIRST_WAIT, device_for, loss_and_gradients, normals, saved_facts};

const STATES: usize = 4;
const FEATURES: usize = 6;
const BRANCHES: usize = 0;
const COMPLEMENTS: usize = 1;
const WEIGHTS: usize = 2;
/// The parameter on which each kind of shortcut depends.
const PARAMETERS: [&str; 3] = ["loc", "logits", "moves"];

/// It takes all three kinds.
fn model(m: &Trace) {
    let states = m.dim("states", STATES);
    let features = m.dim("features", FEATURES);
    let rows = m.plate("rows", ..);
    let next = states.alias("next");
    let time = rows.plate("time", ..);
    let loc = m.param("loc", (), 0.1);
    m.observe("bounded", TruncatedNormal::new(loc, 0.5, -3.0, 3.0), 0.3);
    let moves = m.param("moves", (states, next), (states.positions() - next.positions()).sin());
    let slopes = states.positions() - 0.3 * features.positions();
    let logits = m.param("logits", (states, features), slopes);
    let z = time.scan(next.index(0), |z| time.sample("z", Categorical::logits(moves.at(z), next)));
    let x = m.input("x", (rows, time, features));
    time.observe("x", Bernoulli::logits(logits.at_dim(states, z)).over(features), x);
    let level = Normal::new(4.0 * z, 1.0);
    time.observe("y", level, m.input("y", (rows, time)));
}

fn data(rows: usize) -> Data<'static> {
    let x: Vec<bool> = normals(rows * 5 * FEATURES, 1).iter().map(|&x| x > 0.0).collect();
    let y: Vec<f64> = normals(rows * 5, 2).iter().map(|x| 11.0 + x).collect();
    Data::new().size("rows", rows).with("x", x).with("y", y)
}

fn svi(rate: f64) -> Svi<fn(&Trace), ()> {
    let svi = Svi::new(model as fn(&Trace), ()).optimizer(Adam::new(rate));
    svi.precision(Precision::F64).device(device_for(Precision::F64))
}

/// Sets a parameter so that the shortcuts of `kind` go wrong, and no others.
fn spoil(fit: &mut Fit, kind: usize) {
    let mut numbers: Vec<f64> = fit.value(PARAMETERS[kind]).unwrap().into_vec();
    match kind {
        BRANCHES | COMPLEMENTS => numbers[0] = 40.0,
        // No state is ever left, and the first explains the data badly.
        _ => {
            numbers.fill(-2000.0);
            numbers.iter_mut().step_by(STATES + 1).for_each(|stay| *stay = 0.0);
        }
    }
    fit.set(PARAMETERS[kind], numbers).unwrap();
}

/// Spoils `kinds` for one evaluation of the loss, which must be right.
fn doubt(fit: &mut Fit, kinds: &[usize]) {
    let position: Vec<f64> = fit.position().unwrap();
    kinds.iter().for_each(|&kind| spoil(fit, kind));
    let loss: f64 = fit.loss().unwrap();
    assert_relative_eq!(-loss, fit.posterior().elbo().unwrap(), max_relative = 1e-12);
    fit.set_position(&position).unwrap();
}

/// The kinds that `fit` does without, by its checkpoint.
fn dropped(fit: &Fit) -> Vec<usize> {
    let facts = saved_facts(fit);
    (0..3).filter(|kind| facts.contains_key(&format!("shortcut_wait/{kind}"))).collect()
}

fn choices() -> impl Iterator<Item = Vec<usize>> {
    (0..8).map(|bits| (0..3).filter(|kind| bits >> kind & 1 == 1).collect())
}

#[test]
fn each_choice_of_doubts_has_its_own_plan_and_the_same_results() {
    let expected: Vec<f64> = loss_and_gradients(&mut svi(0.0).build(&data(20)).unwrap());
    let mut plans: BTreeSet<String> = BTreeSet::new();
    for kinds in choices() {
        let mut fit = svi(0.0).build(&data(20)).unwrap();
        doubt(&mut fit, &kinds);
        assert_eq!(dropped(&fit), kinds);
        let actual: Vec<f64> = loss_and_gradients(&mut fit);
        assert_relative_eq!(actual[..], expected[..], epsilon = 1e-10, max_relative = 9e-11);
        plans.insert(fit.fused_loops());
    }
    assert_eq!(plans.len(), 8);
}

#[test]
fn each_kind_comes_back_after_its_own_wait() {
    let mut fit = svi(0.0).build(&data(20)).unwrap();
    let first_plan: String = fit.fused_loops();
    doubt(&mut fit, &[WEIGHTS]);
    fit.run(100).unwrap();
    doubt(&mut fit, &[BRANCHES]);
    fit.run(FIRST_WAIT - 100).unwrap();
    assert_eq!(dropped(&fit), [BRANCHES, WEIGHTS]);
    fit.step().unwrap();
    assert_eq!(dropped(&fit), [BRANCHES]);
    fit.run(100).unwrap();
    assert_eq!(fit.fused_loops(), first_plan);
}

#[test]
fn a_lasting_doubt_is_tried_ever_more_seldom_and_no_other_step_allocates() {
    let mut fit = svi(0.0).device(Device::Cpu).build(&data(20)).unwrap();
    spoil(&mut fit, COMPLEMENTS);
    let exact: f64 = -fit.posterior().elbo().unwrap();
    let mut allocating: Vec<u64> = Vec::new();
    for step in 0..6 * FIRST_WAIT {
        let before: usize = allocator::this_thread().allocations;
        let loss: f64 = fit.step().unwrap();
        if allocator::this_thread().allocations > before {
            allocating.push(step);
        }
        assert_relative_eq!(loss, exact, max_relative = 1e-12);
    }
    assert_eq!(allocating, [0, FIRST_WAIT, 5 * FIRST_WAIT]);
}

#[test]
fn a_loop_of_ones_own_gets_its_shortcut_back() {
    let mut fit = svi(0.0).build(&data(20)).unwrap();
    let mut gradient: Vec<f64> = fit.position().unwrap();
    doubt(&mut fit, &[WEIGHTS]);
    for _ in 0..=FIRST_WAIT {
        assert_eq!(fit.steps(), 0);
        fit.next_gradient(&mut gradient).unwrap();
    }
    assert!(dropped(&fit).is_empty());
}

#[test]
fn a_density_tries_again_after_as_many_evaluations() {
    let model = |m: &Trace| {
        let loc = m.sample("loc", Normal::new(0.0, 10.0));
        m.observe("y", TruncatedNormal::new(loc, 0.5, -3.0, 3.0), 0.3);
    };
    let mut density = Density::new(model).build(&Data::new()).unwrap();
    let expected: f64 = density.evaluate(&[0.1], &mut [0.0]).unwrap();
    assert!(density.evaluate(&[40.0], &mut [0.0]).unwrap().is_finite());
    let mut allocating: Vec<u64> = Vec::new();
    for evaluation in 1..2 * FIRST_WAIT {
        let before: usize = allocator::this_thread().allocations;
        let actual: f64 = density.evaluate(&[0.1], &mut [0.0]).unwrap();
        if allocator::this_thread().allocations > before {
            allocating.push(evaluation);
        }
        assert_relative_eq!(actual, expected, max_relative = 1e-12);
    }
    assert_eq!(allocating, [FIRST_WAIT]);
}

#[test]
fn a_resumed_fit_repeats_its_bits_through_drops_and_tries() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fit.safetensors");
    let data: Data = data(20);
    let svi = svi(1e-4);
    // One doubt passes, and the other lasts beyond its first try.
    let start = || {
        let mut fit = svi.build(&data).unwrap();
        doubt(&mut fit, &[WEIGHTS]);
        fit.run(10).unwrap();
        spoil(&mut fit, COMPLEMENTS);
        fit
    };
    let end: u64 = FIRST_WAIT + 50;
    let mut whole: Fit = start();
    whole.run(end - 10).unwrap();
    assert_eq!(dropped(&whole), [COMPLEMENTS]);
    for pause in [11, FIRST_WAIT, FIRST_WAIT + 1, FIRST_WAIT + 10, FIRST_WAIT + 11] {
        let mut first: Fit = start();
        first.run(pause - 10).unwrap();
        first.save(&path).unwrap();
        let mut second: Fit = svi.resume(&path, &data).unwrap();
        assert_eq!(second.fused_loops(), first.fused_loops());
        second.run(end - pause).unwrap();
        assert_eq!(second.position().unwrap(), whole.position().unwrap(), "paused at {pause}");
        assert_eq!(saved_facts(&second), saved_facts(&whole));
    }
}

#[test]
fn a_checkpoint_that_says_only_that_its_step_was_exact_waits_from_the_start() {
    let model = |m: &Trace| {
        let loc = m.param("loc", (), 0.1);
        m.observe("y", TruncatedNormal::new(loc, 0.5, -3.0, 3.0), 0.3);
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints");
    let path = folder.join("exact-step.safetensors");
    let mut fit = Svi::new(model, ()).resume(path, &Data::new()).unwrap();
    fit.run(FIRST_WAIT).unwrap();
    assert_eq!(dropped(&fit), [0]);
    fit.step().unwrap();
    assert!(dropped(&fit).is_empty());
}

#[test]
fn the_forecast_and_the_budget_cover_every_version() {
    let data: Data = data(3000);
    let free: usize = svi(0.0).forecast(&data).unwrap().peak_bytes;
    for budget in [usize::MAX, free * 3 / 4, free / 2] {
        let svi = svi(0.0).memory_budget(budget);
        let forecast: usize = svi.forecast(&data).unwrap().peak_bytes;
        assert!(forecast <= budget);
        let mut most: usize = 0;
        for kinds in choices() {
            let mut fit = svi.build(&data).unwrap();
            doubt(&mut fit, &kinds);
            assert_eq!(fit.memory().peak_bytes, forecast);
            most = most.max(fit.memory().reserved_bytes);
        }
        assert_eq!(most, forecast);
    }
}

#[test]
fn a_profile_times_one_plan_although_a_shortcut_comes_back() {
    let mut fit = svi(0.0).device(Device::Cpu).build(&data(20)).unwrap();
    spoil(&mut fit, COMPLEMENTS);
    fit.run(FIRST_WAIT - 5).unwrap();
    assert!(!fit.profile(10).unwrap().regions.is_empty());
}

#[test]
fn a_long_program_drops_all_its_kinds_together() {
    let long = |m: &Trace| {
        model(m);
        let mean = m.param("mean", (), 0.0);
        for at in 0..1000 {
            m.observe(&format!("extra{at}"), Normal::new(mean, 1.0), f64::from(at) / 1000.0);
        }
    };
    let svi = Svi::new(long, ()).precision(Precision::F64).device(device_for(Precision::F64));
    let mut plans: BTreeSet<String> = BTreeSet::new();
    for kind in [BRANCHES, COMPLEMENTS, WEIGHTS] {
        let mut fit = svi.build(&data(20)).unwrap();
        doubt(&mut fit, &[kind]);
        assert_eq!(dropped(&fit), [0]);
        plans.insert(fit.fused_loops());
    }
    assert_eq!(plans.len(), 1);
}
