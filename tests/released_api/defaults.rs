//! The documented defaults: leaving a setting out gives the same bits as stating its default, and
//! other bits than another value.

use std::fmt::Debug;

use sumout::prelude::*;
use sumout::{Density, Expression, Guide, Optimizer};

fn model(m: &Trace) {
    let rows = m.plate("rows", 3);
    let loc = m.sample("loc", Normal::new(0.0, 1.0));
    let scale = m.sample("scale", LogNormal::new(0.0, 1.0));
    let z = rows.sample("z", Bernoulli::new(0.3));
    m.deterministic("twice", 2.0 * loc);
    rows.observe("y", Normal::new(loc + z, scale), m.constant(rows, [7.1, 8.3, 9.7]));
}

#[track_caller]
fn check<S, R: Debug + PartialEq>(run: impl Fn(S) -> R, unstated: S, stated: S, other: S) {
    let expected = run(unstated);
    assert_eq!(run(stated), expected);
    assert_ne!(run(other), expected);
}

fn loss(svi: Svi<impl Fn(&Trace), impl Guide>) -> f64 {
    svi.build(&Data::new()).unwrap().run(4).unwrap()
}

fn loss_under(guide: impl Guide) -> f64 {
    loss(Svi::new(model, guide))
}

fn loss_with(optimizer: impl Into<Optimizer>) -> f64 {
    loss(Svi::new(model, AutoDelta::new()).precision(Precision::F64).optimizer(optimizer))
}

#[test]
fn of_enums() {
    assert_eq!(Device::default(), Device::Cpu);
    assert_eq!(Precision::default(), Precision::F32);
    assert_eq!(Start::default(), Start::Random);
}

#[test]
fn of_a_fit() {
    let svi = || Svi::new(model, AutoNormal::new());
    check(loss, svi(), svi().optimizer(Adam::new(0.01)), svi().optimizer(Adam::new(0.02)));
    check(loss, svi(), svi().particles(1), svi().particles(2));
    check(loss, svi(), svi().seed(0), svi().seed(1));
    check(loss, svi(), svi().precision(Precision::F32), svi().precision(Precision::F64));
    check(loss, svi(), svi().device(Device::Cpu), svi().device(Device::Reference));
}

#[test]
fn of_guides() {
    let delta = AutoDelta::new;
    check(loss_under, delta(), delta().start(Start::Random), delta().start(Start::Median));
    let normal = AutoNormal::new;
    check(loss_under, normal(), normal().start_scale(0.1), normal().start_scale(0.2));
    let full = AutoMultivariateNormal::new;
    check(loss_under, full(), full().start_scale(0.1), full().start_scale(0.2));
    let low = || AutoLowRank::new(1);
    check(loss_under, low(), low().start_scale(0.1), low().start_scale(0.2));
}

#[test]
fn of_optimizers() {
    let adam = || Adam::new(0.1);
    check(loss_with, adam(), adam().betas(0.9, 0.999), adam().betas(0.9, 0.99));
    check(loss_with, adam(), adam().epsilon(1e-8), adam().epsilon(1e-7));
    check(loss_with, adam(), adam().weight_decay(0.0), adam().weight_decay(0.01));
    let decaying = || AdamW::new(0.1);
    check(loss_with, decaying(), decaying().weight_decay(0.01), decaying().weight_decay(0.0));
    let clipped = || ClippedAdam::new(0.1);
    check(loss_with, clipped(), clipped().clip(10.0), clipped().clip(11.0));
    let sgd = || Sgd::new(0.001);
    check(loss_with, sgd(), sgd().momentum(0.0), sgd().momentum(0.1));
}

#[test]
fn of_draws() {
    let mut fit = Svi::new(model, AutoNormal::new()).build(&Data::new()).unwrap();
    let draws = fit.posterior().keep(&Keep::default()).unwrap();
    let mut names: Vec<&str> = draws.names().collect();
    names.sort_unstable();
    assert_eq!(names, ["loc", "scale", "twice"]);
    assert_eq!(draws.get("loc").unwrap().len(), 100);
}

#[test]
fn of_densities_and_expressions() {
    let at_a_point = |density: Density<_>| {
        density.build(&Data::new()).unwrap().evaluate(&[0.1, 0.2], &mut [0.0; 2]).unwrap()
    };
    let density = |precision| Density::new(model).precision(precision);
    check(at_a_point, Density::new(model), density(Precision::F64), density(Precision::F32));

    let root = |m: &Trace| m.param("x", (), 2.0).sqrt();
    let evaluate = |expression: Expression<_>| expression.evaluate(&Data::new()).unwrap();
    let expression = |precision| Expression::new(root).precision(precision);
    check(evaluate, Expression::new(root), expression(Precision::F32), expression(Precision::F64));
}

#[cfg(feature = "nuts")]
#[test]
fn of_the_sampler() {
    let draws = |nuts: Nuts<_>| nuts.run(&Data::new()).unwrap().get("loc").unwrap();
    let short = || Nuts::new(model).chains(1).tune(30).draws(5);
    check(draws, short(), short().target_accept(0.8), short().target_accept(0.9));
    check(draws, short(), short().seed(0), short().seed(1));
    check(draws, short(), short().precision(Precision::F64), short().precision(Precision::F32));

    // The depth shows in no short run, but it sizes the memory, as the chains and the draws do.
    let memory = |nuts: Nuts<_>| nuts.forecast(&Data::new()).unwrap();
    let nuts = || Nuts::new(model);
    check(memory, nuts(), nuts().max_depth(10), nuts().max_depth(11));
    check(memory, nuts(), nuts().chains(4), nuts().chains(3));
    check(memory, nuts(), nuts().draws(1000), nuts().draws(999));

    let mut total = 0;
    let watch = |progress: &sumout::NutsProgress| {
        total = progress.total;
        std::ops::ControlFlow::Continue(())
    };
    nuts().chains(1).draws(1).run_with(&Data::new(), watch).unwrap();
    assert_eq!(total, 1001);
}
