//! Where chains start.

use sumout::WarningKind;
use sumout::prelude::*;
use sumout_testing::allocator;

use crate::{assert_posterior, warning};

/// Narrow modes at -1 and 1, with the share `upper` of the mass at 1.
pub fn two_modes(upper: f64) -> impl Fn(&Trace) {
    move |m: &Trace| {
        let x = m.sample("x", Flat::new(Constraint::Real));
        let z = m.sample("z", Bernoulli::new(upper));
        m.observe("y", Normal::new(2.0 * z - 1.0, 0.02), x);
    }
}

/// Whether each chain's last draw of `x` is positive.
fn sides(draws: &Draws) -> Vec<bool> {
    let all = draws.get("x").unwrap();
    all.chunks(draws.per_chain()).map(|chain| chain[chain.len() - 1] > 0.0).collect()
}

fn short<'a, M: Fn(&Trace)>(model: M) -> Nuts<'a, M> {
    Nuts::new(model).tune(100).draws(100)
}

#[test]
fn no_chain_starts_in_a_mode_without_mass() {
    let _turn = allocator::exclusive();
    let draws = short(two_modes(1e-9)).chains(8).run(&Data::new()).unwrap();
    assert_eq!(sides(&draws), [false; 8]);
    assert!(draws.warnings().iter().all(|own| own.kind() != WarningKind::Modes));
}

#[test]
fn a_tall_mode_loses_to_a_heavy_one() {
    let _turn = allocator::exclusive();
    // The density at 1 is twenty times that at -1.
    let model = |m: &Trace| {
        let x = m.sample("x", Flat::new(Constraint::Real));
        let rows = m.plate("rows", 6);
        let w = rows.sample("w", Flat::new(Constraint::Real));
        let z = m.sample("z", Bernoulli::new(2e-5));
        m.observe("y", Normal::new(2.0 * z - 1.0, 0.02), x);
        m.factor("width", Normal::new(0.0, 1.0 - 0.9 * z).log_prob(w).sum(rows));
    };
    assert_eq!(sides(&short(model).run(&Data::new()).unwrap()), [false; 4]);
}

#[test]
fn rival_modes_share_the_chains_and_show() {
    let _turn = allocator::exclusive();
    let draws = short(two_modes(0.25)).run(&Data::new()).unwrap();
    assert_eq!(sides(&draws), [false, true, false, false]);
    assert!(warning(draws.warnings(), WarningKind::Modes).contains("chain 1 near"));
}

#[test]
fn a_rival_mode_that_has_no_chain_is_reported() {
    let _turn = allocator::exclusive();
    let draws = short(two_modes(0.2)).chains(1).run(&Data::new()).unwrap();
    let text: String = warning(draws.warnings(), WarningKind::Modes);
    assert!(
        text.contains("miss a mode with `x` near 1.000, which has about 2.5e-1 times"),
        "{text}"
    );
}

#[test]
fn a_light_mode_gets_no_chain_but_is_reported_if_it_would_widen_the_posterior() {
    let _turn = allocator::exclusive();
    let draws = short(two_modes(0.003)).run(&Data::new()).unwrap();
    assert_eq!(sides(&draws), [false; 4]);
    assert!(warning(draws.warnings(), WarningKind::Modes).contains("miss a mode"));
}

#[test]
fn a_given_start_is_kept_even_in_a_lesser_mode() {
    let _turn = allocator::exclusive();
    let draws = short(two_modes(1e-9)).start_at("x", 1.01).run(&Data::new()).unwrap();
    assert_eq!(sides(&draws), [true; 4]);
}

/// One step from the start of each of 64 chains.
fn first_draws(model: impl Fn(&Trace), site: &str) -> Vec<f64> {
    let nuts = Nuts::new(model).chains(64).tune(0).draws(1).max_depth(1);
    nuts.run(&Data::new()).unwrap().get(site).unwrap().into_vec()
}

#[test]
fn starts_are_more_spread_than_the_posterior() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| _ = m.plate("rows", 4).sample("x", Normal::new(500.0, 1.0));
    let first: Vec<f64> = first_draws(model, "x");
    let variance: f64 = first.iter().map(|x| (x - 500.0).powi(2)).sum::<f64>() / 256.0;
    // For draws from the posterior it would be 1 ± 0.09.
    assert!((1.5..5.0).contains(&variance), "{variance}");
}

#[test]
fn no_chain_starts_at_the_tip_of_a_funnel() {
    let _turn = allocator::exclusive();
    // The density is highest at a log scale of -81, which is 27 standard deviations out.
    let funnel = |m: &Trace| {
        let log_scale = m.sample("log_scale", Normal::new(0.0, 3.0));
        m.plate("rows", 9).sample("x", Normal::new(0.0, log_scale.exp()));
    };
    let first: Vec<f64> = first_draws(funnel, "log_scale");
    assert!(first.iter().all(|log_scale| log_scale.abs() < 12.0), "{first:?}");
}

#[test]
fn units_make_no_difference() {
    let _turn = allocator::exclusive();
    for unit in [1e-14, 1e14] {
        let model = move |m: &Trace| {
            let mean = m.sample("mean", Normal::new(100.0 * unit, unit));
            m.observe("y", Normal::new(mean, unit), 102.0 * unit);
            m.sample("other", Normal::new(0.0, 1.0));
        };
        let draws = Nuts::new(model).chains(2).tune(200).run(&Data::new()).unwrap();
        assert_posterior(&draws, "mean", 101.0 * unit, 0.5f64.sqrt() * unit);
    }
}

#[test]
fn the_search_is_left_out_where_it_would_not_fit() {
    let model = |m: &Trace| _ = m.plate("rows", ..).sample("x", Normal::new(0.0, 1.0));
    let _turn = allocator::exclusive();
    let searches = |nuts: Nuts<_>, rows: usize| {
        let report = nuts.forecast(&Data::new().size("rows", rows)).unwrap();
        report.buffers.iter().any(|buffer| buffer.site == "(search for starts)")
    };
    let nuts = || Nuts::new(model).chains(1).draws(10);
    assert!(searches(nuts(), 200));
    assert!(!searches(nuts(), 2000));
    assert!(!searches(nuts().memory_budget(3_000_000), 200));
}
