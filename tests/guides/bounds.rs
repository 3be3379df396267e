//! Importance-weighted and Rényi bounds, against quadrature and closed forms.

use approx::assert_abs_diff_eq;
use expect_test::{Expect, expect};
use sumout::Guide;
use sumout::prelude::*;

use crate::common::wrapped;
use crate::moments::{Moments, disturb, ln_normal};

const LOC: f64 = 0.3;
const SCALE: f64 = 0.9;
const Y: [f64; 4] = [1.5, -0.5, 2.0, 0.2];

/// The negative bound on two draws from N(`loc`, [`SCALE`]), by the trapezoidal rule.
fn on_two_draws(alpha: f64, loc: f64, log_ratio: impl Fn(f64, f64) -> f64) -> f64 {
    const SPACING: f64 = 0.1;
    let nodes = (-70..=70).map(|at| SPACING * f64::from(at));
    let node = |noise: f64| {
        let z = loc + SCALE * noise;
        let ratio = ((1.0 - alpha) * log_ratio(z, ln_normal(z, loc, SCALE))).exp();
        (SPACING * ln_normal(noise, 0.0, 1.0).exp(), ratio)
    };
    let nodes: Vec<(f64, f64)> = nodes.map(node).collect();
    let mut total = 0.0;
    for (weight, ratio) in &nodes {
        for (other_weight, other_ratio) in &nodes {
            total += weight * other_weight * (0.5 * (ratio + other_ratio)).ln();
        }
    }
    total / (alpha - 1.0)
}

/// The log ratio for z ~ N(0, 1) with each of `y` ~ N(z, 1).
fn log_ratio(y: &[f64]) -> impl Fn(f64, f64) -> f64 {
    |z, of_guide| {
        let likelihood: f64 = y.iter().map(|&y| ln_normal(y, z, 1.0)).sum();
        likelihood + ln_normal(z, 0.0, 1.0) - of_guide
    }
}

fn guide_in(scope: impl Fn(&Trace) -> Scope) -> impl Fn(&Trace) {
    move |g| _ = scope(g).sample("z", Normal::new(g.param("loc", (), LOC), SCALE))
}

fn global_guide(g: &Trace) {
    g.sample("z", Normal::new(g.param("loc", (), LOC), SCALE));
}

fn global(m: &Trace) {
    let rows = m.plate("rows", 4);
    let z = m.sample("z", Normal::new(0.0, 1.0));
    rows.observe("y", Normal::new(z, 1.0), m.constant(rows, Y));
}

fn built(svi: Svi<impl Fn(&Trace), impl Guide>) -> Fit {
    svi.precision(Precision::F64).threads(1).build(&Data::new()).unwrap()
}

/// Compares the mean loss and its slope with those of `expected`, a function of the location.
#[track_caller]
fn check(mut fit: Fit, expected: impl Fn(f64) -> f64) {
    let [loss, slope] = Moments::of_gradients(&mut fit, 400)[..] else { panic!("one parameter") };
    loss.assert_mean(expected(LOC));
    slope.assert_mean((expected(LOC + 1e-4) - expected(LOC - 1e-4)) / 2e-4);
}

#[test]
fn each_order_matches_quadrature() {
    for alpha in [0.0, 0.5, 2.0] {
        let fit = built(Svi::new(global, global_guide).renyi(alpha, 2).particles(256));
        check(fit, |loc| on_two_draws(alpha, loc, log_ratio(&Y)));
    }
}

#[test]
fn rows_that_share_no_draw_each_have_a_bound_which_their_weight_multiplies() {
    let weighted = |m: &Trace| {
        let rows = m.plate("rows", 4);
        rows.scale(0.75 * rows.positions()).mask(rows.positions().lt(3.0))
    };
    let model = |m: &Trace| {
        let z = weighted(m).sample("z", Normal::new(0.0, 1.0));
        weighted(m).observe("y", Normal::new(z, 1.0), m.constant(m.plate("rows", 4), Y));
    };
    let guide = guide_in(weighted);
    check(built(Svi::new(model, guide).importance_weighted(2).particles(256)), |loc| {
        let bound = |row: usize| on_two_draws(0.0, loc, log_ratio(&Y[row..=row]));
        0.75 * bound(1) + 1.5 * bound(2)
    });
}

#[test]
fn a_minibatch_of_such_rows_has_the_bound_of_all_as_its_mean() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 4);
        let batch = rows.subsample("batch", 2);
        m.factor("constant", -3.0);
        let z = batch.sample("z", Normal::new(0.0, 1.0));
        batch.observe("y", Normal::new(z, 1.0), m.constant(rows, Y).at(batch));
    };
    let guide = guide_in(|g| *g.plate("rows", 4).subsample("batch", 2));
    let mut fit = built(Svi::new(model, guide).importance_weighted(2).particles(256));
    // Two steps make a pass over the rows.
    let passes = (0..200).map(|_| Moments::of_gradients(&mut fit, 2)[0].mean);
    let rows = Y.iter().map(|&y| on_two_draws(0.0, LOC, log_ratio(&[y])));
    Moments::of(passes).assert_mean(3.0 + rows.sum::<f64>());
}

#[test]
fn rows_whose_draws_meet_share_one_bound() {
    // Row by row, many draws would not reach the evidence.
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let z = rows.sample("z", Normal::new(0.0, 1.0));
        rows.observe("y", Normal::new(z.sum(rows), 1.0), 1.0);
    };
    let guide = guide_in(|g| *g.plate("rows", 2));
    let mut fit = built(Svi::new(model, guide).importance_weighted(10_000));
    let evidence = ln_normal(0.0, 0.0, 2f64.sqrt()) + ln_normal(1.0, 0.0, 2.5f64.sqrt());
    Moments::of_gradients(&mut fit, 20)[0].assert_mean(-evidence);
}

#[test]
fn a_discrete_site_is_summed_out_at_each_draw() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 4);
        let z = m.sample("z", Normal::new(0.0, 1.0));
        let is_shifted = rows.sample("is_shifted", Bernoulli::new(0.3));
        rows.observe("y", Normal::new(z + 2.0 * is_shifted, 1.0), m.constant(rows, Y));
    };
    let log_ratio = |z: f64, of_guide: f64| {
        let row =
            |y: f64| 0.7 * ln_normal(y, z, 1.0).exp() + 0.3 * ln_normal(y, z + 2.0, 1.0).exp();
        Y.iter().map(|&y| row(y).ln()).sum::<f64>() + ln_normal(z, 0.0, 1.0) - of_guide
    };
    let fit = built(Svi::new(model, global_guide).importance_weighted(2).particles(256));
    check(fit, |loc| on_two_draws(0.0, loc, log_ratio));
}

#[test]
fn the_kl_weight_acts_within_each_ratio() {
    let mut fit = built(Svi::new(global, global_guide).importance_weighted(2).particles(256));
    fit.set_kl_weight(0.25).unwrap();
    let tempered = |z: f64, of_guide: f64| {
        log_ratio(&Y)(z, of_guide) - 0.75 * (ln_normal(z, 0.0, 1.0) - of_guide)
    };
    check(fit, |loc| on_two_draws(0.0, loc, tempered));
}

/// A series whose last step nothing observes, and a simplex, whose last number is not free.
fn padded_walk(m: &Trace) {
    m.sample("weights", Dirichlet::new(5.0, m.dim("kinds", 2)));
    let time = m.plate("time", 3);
    let level = time.scan(Value::from(0.0), |last| time.sample("z", Normal::new(last, 1.0)));
    time.mask(time.positions().lt(2.0)).observe("y", Normal::new(level, 1.0), 0.0);
}

/// Its two observations have the covariance ((2, 1), (1, 3)).
fn evidence_of_walk() -> f64 {
    -std::f64::consts::TAU.ln() - 0.5 * 5f64.ln()
}

#[test]
fn loadings_on_unobserved_steps_do_not_lift_the_elbo_above_the_evidence() {
    let svi = Svi::new(padded_walk, AutoLowRank::new(2)).particles(16);
    let mut fit = built(svi.optimizer(Adam::new(0.05).decay_to(0.002, 2000)));
    fit.run(2000).unwrap();
    // The posterior is all but normal, so the bound is tight.
    let loss = Moments::of_gradients(&mut fit, 1000)[0].mean;
    assert_abs_diff_eq!(loss, -evidence_of_walk(), epsilon = 0.04);
}

#[test]
fn every_automatic_guide_reaches_the_evidence() {
    fn check(guide: impl Guide) {
        let mut fit = built(Svi::new(padded_walk, guide).importance_weighted(10_000));
        fit.set_position(&vec![0.0; fit.position().unwrap().len()]).unwrap();
        disturb(&mut fit, ".factor", 0.8);
        disturb(&mut fit, ".on.", 0.4);
        disturb(&mut fit, ".flow.", 0.2);
        Moments::of_gradients(&mut fit, 20)[0].assert_mean(-evidence_of_walk());
    }
    check(AutoNormal::new());
    check(AutoLowRank::new(2));
    check(AutoMultivariateNormal::new());
    check(AutoFlow::new());
}

#[test]
fn it_learns_a_parameter_that_the_elbo_gets_wrong() {
    let model = |m: &Trace| {
        let z = m.sample("z", Normal::new(m.param("mean", (), 0.5), 1.0));
        m.observe("y", Normal::new(z, 1.0), 1.0);
    };
    let guide = |g: &Trace| _ = g.sample("z", Normal::new(0.0, 2.0));
    let svi = || Svi::new(model, guide).optimizer(Adam::new(0.05).decay_to(0.001, 500));
    for (svi, expected) in [(svi().importance_weighted(1000), 1.0), (svi().particles(1000), 0.0)] {
        let mut fit = built(svi);
        fit.run(500).unwrap();
        assert_abs_diff_eq!(fit.value("mean").unwrap()[0], expected, epsilon = 0.03);
    }
}

#[test]
fn queries_and_checkpoints_are_as_under_the_elbo() {
    let svi = Svi::new(global, global_guide).importance_weighted(8);
    let mut fit = svi.build(&Data::new()).unwrap();
    let mut plain = Svi::new(global, global_guide).build(&Data::new()).unwrap();
    assert_eq!(fit.posterior().elbo().unwrap(), plain.posterior().elbo().unwrap());
    assert_eq!(fit.posterior().draws("z").unwrap(), plain.posterior().draws("z").unwrap());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bound.safetensors");
    fit.run(20).unwrap();
    fit.save(&path).unwrap();
    assert_eq!(svi.resume(&path, &Data::new()).unwrap().run(20).unwrap(), fit.run(20).unwrap());
}

#[track_caller]
fn check_refusal(svi: Svi<impl Fn(&Trace), impl Guide>, expected: Expect) {
    let error = svi.build(&Data::new()).and_then(|mut fit| fit.step()).unwrap_err();
    let text = error.to_string();
    expected.assert_eq(&wrapped(text.split(" (tests/").next().unwrap()));
}

#[test]
fn a_fault_at_any_one_draw_is_traced_to_its_site() {
    let model = |m: &Trace| {
        let z = m.sample("z", Normal::new(0.0, 1.0));
        m.observe("y", Normal::new(0.0, z + 2.0), 1.0);
    };
    let mut fit = built(Svi::new(model, global_guide).importance_weighted(1000).particles(2));
    assert_eq!(fit.step().unwrap_err().site(), Some("y"));
}

#[test]
fn what_would_bias_it_is_refused() {
    let batched = |m: &Trace| {
        let z = m.sample("z", Normal::new(0.0, 1.0));
        m.plate("rows", 4).subsample("batch", 2).observe("y", Normal::new(z, 1.0), 0.0);
    };
    check_refusal(
        Svi::new(batched, global_guide).importance_weighted(2),
        expect![[r#"
        `y`: it is in the minibatch `batch`, whose rows share a draw of the guide, and
          that would bias an importance-weighted bound; use all rows, give the global
          sites `AutoDelta`, or use the ELBO
    "#]],
    );

    let weighted = |m: &Trace| {
        let z = m.sample("z", Normal::new(0.0, 1.0));
        m.plate("rows", 4).scale(2.0).sample("level", Normal::new(z, 1.0));
    };
    check_refusal(
        Svi::new(weighted, AutoNormal::new()).importance_weighted(2),
        expect![[r#"
        `level`: it has a `scale`, which an importance-weighted bound can take only from
          the data, for a whole row that shares no draw with others; put all the row's
          sites under that scale and give the global ones `AutoDelta`, or use the ELBO
    "#]],
    );

    let count = |m: &Trace| _ = m.sample("count", Poisson::new(2.0));
    check_refusal(
        Svi::new(count, count).importance_weighted(2),
        expect![[r#"
        `count`: its draw has no gradient, which an importance-weighted bound needs; if
          it has finitely many values leave it out of the guide, and otherwise use the
          ELBO
    "#]],
    );

    let coin = |m: &Trace| _ = m.sample("coin", Bernoulli::new(0.5));
    check_refusal(
        Svi::new(coin, coin).importance_weighted(2),
        expect![[r#"
        `coin`: the guide enumerates it, but an importance-weighted bound would give its
          guide no part; leave it out of the guide, and it is summed out exactly
    "#]],
    );

    let svi = || Svi::new(global, global_guide);
    check_refusal(
        svi().importance_weighted(2).exact_kl(),
        expect![[r#"
        `exact_kl` holds for the ELBO alone, since an importance-weighted bound needs
          the densities at each draw; leave one of the two out
    "#]],
    );
    check_refusal(
        svi().importance_weighted(0),
        expect![[r#"
        a bound on 0 draws is asked for; ask for 1 to 16777216
    "#]],
    );
    check_refusal(
        svi().renyi(1.0, 2),
        expect![[r#"
        a Rényi bound of order 1 is asked for; ask for a finite order of 0 or above,
          and in place of 1 for the ELBO, which is the default
    "#]],
    );
    for alpha in [-0.5, f64::NAN, f64::INFINITY] {
        assert!(svi().renyi(alpha, 2).build(&Data::new()).is_err());
    }
}
