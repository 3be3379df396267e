//! What `check` must refuse.

use sumout::prelude::*;
use sumout::{Check, WarningKind};

use crate::common::normals;
use crate::regression::Line;

pub fn funnel(m: &Trace) {
    let v = m.sample("v", Normal::new(0.0, 3.0));
    m.plate("rows", 9).sample("x", Normal::new(0.0, (0.5 * v).exp()));
}

#[track_caller]
fn assert_refuses(check: &Check, site: &str, words: &str) {
    assert!(!check.is_reliable(), "{check}");
    let mut about_site = check.warnings().iter().filter(|warning| warning.site() == site);
    assert!(about_site.any(|warning| warning.to_string().contains(words)), "{check}");
}

#[test]
fn a_centred_funnel() {
    for seed in 0..3 {
        let svi = Svi::new(funnel, AutoMultivariateNormal::new()).seed(seed);
        let mut fit = svi.fit(&Data::new()).unwrap();
        assert_eq!(fit.warnings(), []);
        let check = fit.check().unwrap();
        assert!(!check.is_reliable(), "{check}");
        assert!(check.to_string().contains("`sample_non_centered` for `x`"), "{check}");
        assert!(!check.to_string().contains("another mode"), "{check}");
    }
}

#[test]
fn independent_normals_on_a_correlation_of_0_99() {
    let model = |m: &Trace| {
        let a = m.sample("a", Normal::new(0.0, 1.0));
        m.sample("b", Normal::new(0.99 * a, f64::sqrt(1.0 - 0.99 * 0.99)));
    };
    for seed in 0..3 {
        let mut fit = Svi::new(model, AutoNormal::new()).seed(seed).fit(&Data::new()).unwrap();
        let check = fit.check().unwrap();
        assert!(!check.is_reliable() && check.to_string().contains("AutoMultivariateNormal"));
        assert_refuses(&check, "a", "times the guide's");
    }
}

/// x is near 3 or -3, and `prior_mean` says which is likelier.
fn square(m: &Trace, prior_mean: f64) {
    let x = m.sample("x", Normal::new(prior_mean, 2.0));
    m.observe("y", Normal::new(x * x, 0.3), 9.0);
}

#[test]
fn a_lesser_mode() {
    let model = |m: &Trace| square(m, 10.0);
    let guide = AutoMultivariateNormal::new();
    let mut stuck = Svi::new(model, guide.clone().start_at("x", -3.0)).fit(&Data::new()).unwrap();
    assert!(stuck.value("x").unwrap()[0] < 0.0);
    let check = stuck.check().unwrap();
    assert!(check.pareto_k().unwrap() < 0.7, "the weights see nothing: {check}");
    assert_refuses(&check, "x", "lesser mode");

    let mut free = Svi::new(model, guide).fit(&Data::new()).unwrap();
    assert!(free.value("x").unwrap()[0] > 0.0);
    assert!(free.check().unwrap().is_reliable());
}

#[test]
fn one_of_two_modes_that_both_matter() {
    for prior_mean in [0.0, 2.0] {
        let svi = Svi::new(|m: &Trace| square(m, prior_mean), AutoNormal::new());
        assert_refuses(&svi.fit(&Data::new()).unwrap().check().unwrap(), "x", "another mode");
    }
}

#[test]
fn a_fit_that_has_not_converged() {
    let line = Line::new(50, 0.0, 1.0);
    let mut fit = Svi::new(line.model(), AutoNormal::new()).build(&line.data()).unwrap();
    fit.run(500).unwrap();
    let check = fit.check().unwrap();
    assert_eq!(check.warnings()[0].kind(), WarningKind::Convergence);
    assert_refuses(&check, "a.loc", "has not converged");
}

#[test]
fn a_guide_that_enumerates_cannot_be_judged() {
    let model = |m: &Trace| _ = m.sample("z", Bernoulli::new(0.3));
    let guide = |g: &Trace| _ = g.sample("z", Bernoulli::logits(g.param("logit", (), 0.0)));
    let mut fit = Svi::new(model, guide).fit(&Data::new()).unwrap();
    assert!((fit.posterior().marginals("z").unwrap()[1] - 0.3).abs() < 1e-3);
    assert_refuses(&fit.check().unwrap(), "z", "summed out exactly");
}

#[test]
fn among_thousands_of_latents_it_still_measures_the_global_ones() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = m.sample("mean", Normal::new(0.0, 10.0));
        let alone = m.sample("alone", Normal::new(0.0, 1.0));
        m.observe("z", Normal::new(alone, 1.0), 1.0);
        let effect = rows.sample("effect", Normal::new(mean, 1.0));
        rows.observe("y", Normal::new(effect, f64::sqrt(8.0)), m.input("y", rows));
    };
    let data = Data::new().with("y", normals(3000, 0).iter().map(|e| 3.0 * e).collect::<Vec<_>>());
    let check = Svi::new(model, AutoNormal::new()).fit(&data).unwrap().check().unwrap();
    // The mean has the variance 9 / n, and 1 / n given the effects.
    assert_refuses(&check, "mean", "spread is about ");
    let text = check.to_string();
    let ratio: f64 = text.split("spread is about ").nth(1).unwrap()[..3].parse().unwrap();
    assert!((ratio / 3.0 - 1.0).abs() < 0.1, "{check}");
    assert!(check.warnings().iter().all(|warning| warning.site() != "alone"), "{check}");
    assert!(check.to_string().contains("spread of `alone`"), "{check}");
}

#[test]
fn a_check_leaves_the_fit_as_it_was() {
    let line = Line::new(200, 1.0, 1.0);
    let svi = Svi::new(line.model_in_batches(Some(20)), AutoNormal::new());
    let [mut checked, mut other] = [(); 2].map(|()| svi.fit(&line.data()).unwrap());
    checked.check().unwrap();
    assert_eq!(checked.run(20).unwrap(), other.run(20).unwrap());
}

#[test]
fn occupancy_that_may_be_complete_where_detection_is_poor() {
    // NUTS finds six times the guide's spread in `base`, on a shelf where all sites are occupied.
    let model = |m: &Trace| {
        let sites = m.plate("sites", ..);
        let visits = sites.plate("visits", 4);
        let slope = m.sample("slope", Normal::new(0.0, 5.0));
        let odds = m.sample("base", Normal::new(0.0, 5.0)) + slope * m.input("x", sites);
        let detection = m.sample("detection", Normal::new(0.0, 5.0)).sigmoid();
        let z = sites.sample("z", Bernoulli::logits(odds));
        visits.observe("y", Bernoulli::new(z * detection), m.input("y", (sites, visits)));
    };
    let (x, e) = (normals(120, 3), normals(600, 103));
    let seen = |at: usize| f64::from(e[480 + at / 4] < 0.2 + 0.3 * x[at / 4] && e[at] > 0.9);
    let data = Data::new().with("y", (0..480).map(seen).collect::<Vec<_>>()).with("x", x);
    let check = Svi::new(model, AutoMultivariateNormal::new()).fit(&data).unwrap().check().unwrap();
    assert!(check.to_string().contains("move no mean"), "the weights see nothing: {check}");
    assert_refuses(&check, "base", "a tail that the guide never reaches");
}

#[test]
fn a_light_and_distant_mode_that_few_starts_lead_to() {
    // The rates at which a dose is absorbed and cleared can swap, at a far smaller volume.
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let absorption = m.sample("absorption", LogNormal::new(-4.0, 1.5));
        let clearance = m.sample("clearance", LogNormal::new(4.0, 1.5));
        let volume = m.sample("volume", LogNormal::new(10.5, 1.0));
        let (rate, time) = (clearance / volume, m.input("time", rows));
        let curve = ((-rate * time).exp() - (-absorption * time).exp()) / (absorption - rate);
        let level = 3.2e8 / volume * absorption * curve;
        let noise = m.sample("noise", HalfNormal::new(0.5));
        rows.observe("y", LogNormal::new(level.ln(), noise), m.input("y", rows));
    };
    let times = [15.0, 30.0, 60.0, 120.0, 210.0, 300.0, 420.0, 540.0, 720.0, 1440.0].repeat(3);
    let level = |(time, e): (&f64, f64)| {
        1.075e4 * ((-1.4e-3 * time).exp() - (-0.02 * time).exp()) * (0.15 * e).exp()
    };
    let y: Vec<f64> = times.iter().zip(normals(30, 0)).map(level).collect();
    let data = Data::new().with("time", times).with("y", y);
    for seed in 0..6 {
        let mut fit = Svi::new(model, AutoMultivariateNormal::new()).seed(seed).fit(&data).unwrap();
        assert_refuses(&fit.check().unwrap(), "volume", "another mode");
    }
}
