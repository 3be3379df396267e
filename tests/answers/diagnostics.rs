//! Diagnostics that reassured without cause, or warned without one.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Density, Summary, Warning, WarningKind};

use crate::common::normals;

fn one_number(m: &Trace) {
    m.sample("x", Normal::new(0.0, 1.0));
}

fn draws_of(model: impl Fn(&Trace), data: &Data, chains: &[Vec<f64>]) -> Draws {
    Density::new(model).build(data).unwrap().draws(chains).unwrap()
}

#[track_caller]
fn assert_stuck(warnings: &[Warning], site: &str, chain: usize) {
    let first: &Warning = warnings.first().expect("a warning");
    assert_eq!((first.kind(), first.site()), (WarningKind::EffectiveSize, site));
    assert!(first.to_string().contains(&format!("chain {chain} never moves")), "{first}");
}

#[test]
fn c5_chains_that_never_move_have_no_ess() {
    let folder = tempfile::tempdir().unwrap();
    let density = Density::new(one_number).keep(Keep::on_disk(folder.path()));
    let draws = density.build(&Data::new()).unwrap().draws(&[[0.3; 1000]; 2]).unwrap();
    assert_stuck(draws.warnings(), "x", 0);
    for draws in [draws, Draws::open(folder.path()).unwrap()] {
        let summary: Summary = draws.summary().unwrap();
        let row = &summary.rows[0];
        assert!([row.ess_bulk, row.ess_tail, row.mcse, row.r_hat].iter().all(|x| x.is_nan()));
        assert_stuck(&summary.warnings, "x", 0);
    }
}

#[test]
fn c5_so_does_one_chain_or_one_element_among_others_that_move() {
    let draws = draws_of(one_number, &Data::new(), &[normals(1000, 0), vec![0.3; 1000]]);
    assert_stuck(draws.warnings(), "x", 1);

    let pair = |m: &Trace| _ = m.plate("rows", 2).sample("x", Normal::new(0.0, 1.0));
    let positions: Vec<f64> = normals(1000, 0).into_iter().flat_map(|x| [x, 0.3]).collect();
    assert_stuck(draws_of(pair, &Data::new(), &[positions]).warnings(), "x", 0);

    let healthy = draws_of(one_number, &Data::new(), &[normals(1000, 0), normals(1000, 1)]);
    assert_eq!(healthy.summary().unwrap().warnings, []);
}

fn through_the_origin(m: &Trace) {
    let rows = m.plate("rows", ..);
    let slope = m.sample("slope", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(slope * m.input("x", rows), 1.0), m.input("y", rows));
}

fn line() -> Data<'static> {
    Data::new().with("x", [0.0, 1e-15, 0.3, -0.3]).with("y", [0.5, 0.5, 0.0, 0.0])
}

#[test]
fn c6_a_row_that_no_latent_bears_on_is_exact() {
    let draws = draws_of(through_the_origin, &line(), &[normals(1000, 0)]);
    let loo = draws.posterior(through_the_origin, &line()).unwrap().loo("y").unwrap();
    let exact: f64 = -0.125 - 0.5 * std::f64::consts::TAU.ln();
    // The second row's likelihood differs between draws only in its last bits.
    assert_abs_diff_eq!(loo.pointwise[..2], [exact; 2][..], epsilon = 1e-12);
    assert_eq!(loo.pareto_k.as_ref().unwrap()[..2], [0.0; 2]);
    assert_eq!(loo.unreliable, 0, "{loo}");
}

#[test]
fn c6_a_likelihood_with_two_values_has_no_tail_either() {
    let model = |m: &Trace| {
        let x = m.sample("x", Normal::new(0.0, 1.0));
        m.observe("y", Bernoulli::new(x.gt(0.0).select(0.8, 0.4)), 1.0);
    };
    let draws = draws_of(model, &Data::new(), &[normals(1000, 0)]);
    assert_eq!(draws.posterior(model, &Data::new()).unwrap().loo("y").unwrap().unreliable, 0);
}

#[test]
fn c6_a_point_estimate_is_still_unreliable() {
    let mut fit = Svi::new(through_the_origin, AutoDelta::new()).build(&line()).unwrap();
    assert_eq!(fit.posterior().loo("y").unwrap().unreliable, 4);
}

#[test]
fn c7_the_summary_of_a_guide_has_no_ess() {
    let folder = tempfile::tempdir().unwrap();
    let mut fit = Svi::new(one_number, AutoNormal::new()).build(&Data::new()).unwrap();
    let kept = fit.posterior().keep(&Keep::on_disk(folder.path())).unwrap();
    for summary in [
        fit.posterior().with_draws(34).summary(),
        kept.summary(),
        kept.posterior(one_number, &Data::new()).unwrap().summary(),
        Draws::open(folder.path()).unwrap().summary(),
    ] {
        let summary: Summary = summary.unwrap();
        assert!(summary.rows[0].ess_bulk.is_nan() && summary.rows[0].ess_tail.is_nan());
        assert!(!summary.to_string().contains("ess"), "{summary}");
        assert_eq!(summary.warnings, []);
    }
}

#[test]
fn c7_a_summary_looks_at_more_numbers_than_the_run_did() {
    let wide = |m: &Trace| _ = m.plate("rows", 201).sample("x", Normal::new(0.0, 1.0));
    let mut chains: [Vec<f64>; 2] = [0, 1].map(|seed| normals(201 * 20, seed));
    chains[1].iter_mut().skip(200).step_by(201).for_each(|x| *x += 50.0);
    let summary: Summary = draws_of(wide, &Data::new(), &chains).summary().unwrap();
    let modes = summary.warnings.iter().find(|own| own.kind() == WarningKind::Modes);
    assert!(modes.is_some_and(|own| own.to_string().contains("`x[200]`")), "{summary}");
}
