//! What a run says of chains that cannot be trusted (C7), however its draws are kept.

use sumout::WarningKind;
use sumout::prelude::*;
use sumout_testing::allocator;

use crate::starts::two_modes;
use crate::warning;

fn funnel(m: &Trace) {
    m.sample("other", Normal::new(0.0, 1.0));
    let scale = m.sample("scale", LogNormal::new(0.0, 1.5));
    m.plate("rows", 5).sample("x", Normal::new(0.0, scale));
}

#[test]
fn c7_divergences_name_the_neck_of_the_funnel() {
    let _turn = allocator::exclusive();
    let folder = tempfile::tempdir().unwrap();
    let nuts = Nuts::new(funnel).chains(2).tune(150);
    let draws = nuts.clone().keep(Keep::on_disk(folder.path())).run(&Data::new()).unwrap();
    let text: String = warning(draws.warnings(), WarningKind::Divergence);
    assert!(text.starts_with("`scale`") && text.contains("where `scale` is low"), "{text}");
    assert!(text.contains("sample_non_centered"), "{text}");
    assert_eq!(draws.summary().unwrap().warnings, draws.warnings());

    let opened = Draws::open(folder.path()).unwrap().summary().unwrap();
    assert_eq!(warning(&opened.warnings, WarningKind::Divergence), text);
    let running = nuts.keep(Keep::summaries()).run(&Data::new()).unwrap();
    let count: String = format!("{} of 2000 trajectories", opened.divergences);
    assert!(warning(running.warnings(), WarningKind::Divergence).contains(&count));
}

#[test]
fn c7_slow_chains_have_a_low_ess_and_a_high_r_hat() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        m.sample("quick", Normal::new(0.0, 1.0));
        let slow = m.sample("slow", Normal::new(0.0, 1.0));
        m.sample("follower", Normal::new(slow, 0.001));
    };
    let nuts = Nuts::new(model)
        .max_depth(3)
        .low_rank(false)
        .keep(Keep::in_memory().sites(["quick", "slow"]));
    let draws = nuts.run(&Data::new()).unwrap();
    let summary = draws.summary().unwrap();
    for (kind, cause) in
        [(WarningKind::EffectiveSize, "are worth about"), (WarningKind::Convergence, "R-hat is")]
    {
        let text: String = warning(draws.warnings(), kind);
        assert!(text.starts_with("`slow`") && text.contains(cause), "{text}");
        assert!(summary.to_string().contains(&text), "{summary}");
    }
    // Chains that are apart only because they crawl are not in different modes.
    assert!(summary.warnings.iter().all(|own| own.kind() != WarningKind::Modes), "{summary}");
}

#[test]
fn running_summaries_show_chains_that_disagree() {
    let _turn = allocator::exclusive();
    let nuts = Nuts::new(two_modes(0.5)).tune(100).draws(100).keep(Keep::summaries());
    let draws = nuts.run(&Data::new()).unwrap();
    assert!(warning(draws.warnings(), WarningKind::Modes).starts_with("`x`"));
    assert!(warning(draws.warnings(), WarningKind::Convergence).starts_with("`x`"));
}

#[test]
fn numbers_that_are_constant_by_design_give_no_warning() {
    let _turn = allocator::exclusive();
    let model = |m: &Trace| {
        let rows = m.dim("rows", 3);
        m.sample("factor", LkjCholesky::new(4.0, rows, rows.alias("columns")));
        m.deterministic("two", Value::from(2.0));
    };
    let draws = Nuts::new(model).chains(2).run(&Data::new()).unwrap();
    let summary = draws.summary().unwrap();
    assert!(summary.row("factor[0, 0]").unwrap().ess_bulk.is_nan());
    assert_eq!(summary.warnings, []);
}
