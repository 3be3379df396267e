//! Hand-written guides that draw several sites at once, or read the draws of other guides.

use approx::assert_abs_diff_eq;
use expect_test::{Expect, expect};
use sumout::prelude::*;
use sumout::{Guide, WarningKind};

use crate::common::wrapped;
use crate::moments::{Moments, ln_normal};

fn built(svi: Svi<impl Fn(&Trace), impl Guide>) -> Fit {
    svi.precision(Precision::F64).threads(1).build(&Data::new()).unwrap()
}

/// A normal over `size` numbers, with a full covariance.
fn full_normal(g: &Trace, size: usize) -> MultivariateNormal {
    let numbers = g.dim("numbers", size);
    let columns = numbers.alias("columns");
    let loc = g.param("loc", numbers, 0.0);
    let identity = 1.0 * numbers.positions().eq(columns.positions());
    let constraint = Constraint::CholeskyCovariance(numbers, columns);
    let factor = g.param_in("factor", (numbers, columns), identity, constraint);
    MultivariateNormal::new(loc, factor, numbers, columns)
}

fn standard(g: &Trace, size: usize) -> impl Distribution {
    Normal::new(0.0, 1.0).over(g.dim("numbers", size))
}

/// Given y, a and ln b have the means 2/3, the variances 2/3 and the correlation -1/2.
fn opposed(m: &Trace) {
    let rows = m.plate("rows", 6);
    let batch = rows.subsample("batch", 3);
    let a = batch.sample("a", Normal::new(0.0, 1.0));
    let b = batch.sample("b", LogNormal::new(0.0, 1.0));
    batch.observe("y", Normal::new(a + b.ln(), 1.0), 2.0);
}

fn opposed_guide(g: &Trace) {
    let batch = g.plate("rows", 6).subsample("batch", 3);
    batch.sample_jointly(["a", "b"], full_normal(g, 2));
}

#[test]
fn a_joint_draw_learns_the_posterior_and_serves_every_query() {
    let adam = Adam::new(0.05).decay_to(0.001, 1000);
    let svi = Svi::new(opposed, opposed_guide).particles(32).optimizer(adam);
    let mut fit = svi.build(&Data::new()).unwrap();
    fit.run(1000).unwrap();

    let mut posterior = fit.posterior().with_draws(1000);
    let evidence = 6.0 * ln_normal(2.0, 0.0, 3f64.sqrt());
    assert_abs_diff_eq!(posterior.elbo().unwrap(), evidence, epsilon = 0.01);
    let a = posterior.draws("a").unwrap();
    let b = posterior.draws("b").unwrap();
    assert_eq!(a.len(), 6000);
    let sum = Moments::of(a.iter().zip(b.iter()).map(|(a, b)| a + b.ln()));
    sum.assert_mean(4.0 / 3.0);
    assert_abs_diff_eq!(sum.sd.powi(2), 2.0 / 3.0, epsilon = 0.05);
    let replicas = Moments::of(posterior.predictive("y").unwrap().to_vec());
    assert_abs_diff_eq!(replicas.sd.powi(2), 5.0 / 3.0, epsilon = 0.12);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("joint.safetensors");
    fit.save(&path).unwrap();
    assert_eq!(svi.resume(&path, &Data::new()).unwrap().run(5).unwrap(), fit.run(5).unwrap());
}

/// A prior with supports of every kind, one of which depends on another site.
fn supports(m: &Trace) {
    let kinds = m.dim("kinds", 3);
    let top = m.sample("top", Gamma::new(3.0, 3.0));
    m.sample("below", Uniform::new(0.0, top));
    m.plate("rows", 2).sample("weights", Dirichlet::new(3.0, kinds));
    m.sample("correlation", LkjCholesky::new(2.0, kinds, kinds.alias("others")));
}

const SITES: [&str; 4] = ["top", "below", "weights", "correlation"];

#[test]
fn its_numbers_go_to_the_sites_in_order() {
    let guide = |g: &Trace| {
        let numbers = g.dim("numbers", 9);
        g.sample_jointly(SITES, Normal::new(0.1 * numbers.positions(), 1.0).over(numbers));
    };
    let mut fit = built(Svi::new(supports, guide));
    assert_abs_diff_eq!(fit.value("top").unwrap()[0], 1.0, epsilon = 1e-9);
    let below = 1.0 / (1.0 + (-0.1f64).exp());
    assert_abs_diff_eq!(fit.value("below").unwrap()[0], below, epsilon = 1e-9);
    let weights = fit.value("weights").unwrap();
    let logits =
        [(0, 2), (1, 2), (3, 5), (4, 5)].map(|(at, last)| (weights[at] / weights[last]).ln());
    assert_abs_diff_eq!(logits[..], [0.2, 0.3, 0.4, 0.5][..], epsilon = 1e-9);
    let factor = fit.value("correlation").unwrap();
    let ratios = [(3, 4), (6, 8), (7, 8)].map(|(at, diagonal)| factor[at] / factor[diagonal]);
    assert_abs_diff_eq!(ratios[..], [0.6, 0.7, 0.8][..], epsilon = 1e-9);
}

#[test]
fn its_density_has_every_jacobian() {
    // Only then is the mean of the importance ratios the evidence, which is 1.
    let guide = |g: &Trace| {
        g.sample_jointly(SITES, StudentT::new(4.0, 0.0, 0.8).over(g.dim("numbers", 9)));
    };
    let mut fit = built(Svi::new(supports, guide).importance_weighted(10_000));
    let loss = Moments::of_gradients(&mut fit, 20)[0];
    assert!(loss.error < 0.02, "{loss:?}");
    loss.assert_mean(0.0);
}

#[test]
fn it_takes_the_masks_and_the_weights_of_the_model() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 3);
        let counted = rows.mask(rows.positions().lt(2.0)).scale(1.5);
        for name in ["a", "b"] {
            counted.sample(name, Normal::new(1.0, 1.0));
        }
    };
    let guide = |g: &Trace| g.plate("rows", 3).sample_jointly(["a", "b"], standard(g, 2));
    // Four numbers count, each with a divergence of 1/2.
    let mut fit = built(Svi::new(model, guide).particles(100));
    Moments::of_gradients(&mut fit, 100)[0].assert_mean(3.0);
}

#[test]
fn its_numbers_stay_with_their_labels() {
    let model = |m: &Trace| {
        let groups = m.plate("groups", ..);
        let rows = m.plate("rows", ..);
        let level = groups.sample("level", Normal::new(0.0, 10.0));
        let expected = level.at(m.indices("group", rows, groups));
        rows.observe("y", Normal::new(expected, 0.1), m.input("y", rows));
    };
    let guide = |g: &Trace| {
        let numbers = g.dim("numbers", 2);
        let loc = g.param("loc", numbers, 1.0 + 4.0 * numbers.positions());
        g.sample_jointly(["level"], Normal::new(loc, 0.1).over(numbers));
    };
    let data = |labels: [&'static str; 2]| {
        Data::new().with("group", Column::of_labels(labels)).with("y", [1.0, 5.0])
    };
    let svi = Svi::new(model, guide);
    let mut fit = svi.build(&data(["a", "b"])).unwrap();
    assert!(fit.warnings().is_empty());

    let mut swapped = fit.posterior_on(&data(["b", "a"])).unwrap();
    let of_b = swapped.mean("level").unwrap().select("groups", "b").unwrap();
    assert_abs_diff_eq!(of_b[0], 5.0, epsilon = 0.05);
    assert!(fit.posterior_on(&data(["c", "d"])).is_err());

    let new = Data::new().with("group", Column::of_labels(["c", "b"]));
    let mut prediction = fit.posterior().with_draws(1000).predict("rows", &new).unwrap();
    let y = prediction.predictive("y").unwrap();
    Moments::of(y.iter().copied().step_by(2)).assert_near(0.0, 10.0);
    Moments::of(y.iter().copied().skip(1).step_by(2)).assert_near(5.0, 0.02f64.sqrt());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("joint.safetensors");
    fit.save(&path).unwrap();
    for labels in [["b", "a"], ["c", "d"]] {
        assert!(svi.build(&data(labels)).unwrap().load_parameters(&path).is_err());
    }
}

#[test]
fn a_guide_reads_the_draws_of_an_automatic_one() {
    let funnel = |m: &Trace| {
        let spread = m.sample("spread", LogNormal::new(0.0, 1.5));
        m.plate("rows", 5).sample("x", Normal::new(0.0, spread));
    };
    let rest = |g: &Trace| {
        let scale = (g.param("power", (), 0.0) * g.drawn("spread").ln()).exp();
        g.plate("rows", 5).sample("x", Normal::new(0.0, scale));
    };
    let guide = (AutoNormal::new().only(["spread"]), rest);
    let adam = Adam::new(0.05).decay_to(0.001, 1500);
    let mut fit = built(Svi::new(funnel, guide).particles(32).optimizer(adam));
    fit.run(1500).unwrap();
    assert_abs_diff_eq!(fit.value("power").unwrap()[0], 1.0, epsilon = 0.02);
    assert_abs_diff_eq!(fit.value("spread.scale").unwrap()[0], 1.5, epsilon = 0.05);

    let mut posterior = fit.posterior().with_draws(1000);
    let spread = posterior.draws("spread").unwrap();
    let x = posterior.draws("x").unwrap();
    let standard = Moments::of((0..5000).map(|at| x[at] / spread[at / 5]));
    assert_abs_diff_eq!(standard.sd, 1.0, epsilon = 0.05);
}

#[test]
fn exact_kl_spares_a_site_whose_parent_reads_its_logarithm() {
    let model = |m: &Trace| {
        let parent = m.sample("parent", Normal::new(0.0, 1.0));
        m.sample("child", LogNormal::new(parent, 1.0));
    };
    // The prior, drawn backwards.
    let child = AutoNormal::new().only(["child"]).start_at("child", 1.0).start_scale(2f64.sqrt());
    let parent = |g: &Trace| {
        g.sample("parent", Normal::new(0.5 * g.drawn("child").ln(), 0.5f64.sqrt()));
    };
    let mut fit = built(Svi::new(model, (child, parent)).exact_kl().particles(100));
    Moments::of_gradients(&mut fit, 100)[0].assert_mean(0.0);
}

#[test]
fn a_delta_of_bare_noise_is_doubted() {
    let warnings = |guide: fn(&Trace)| {
        let fit = built(Svi::new(pair, guide));
        fit.warnings().iter().map(|warning| warning.kind()).collect::<Vec<_>>()
    };
    let uncounted = |g: &Trace| {
        g.sample("a", Normal::new(0.0, 1.0));
        g.sample("b", Delta::new(g.noise(()).normal()));
    };
    assert_eq!(warnings(uncounted), [WarningKind::Ambiguous]);
    let counted = |g: &Trace| {
        let a = g.sample("a", LogNormal::new(0.0, 1.0));
        g.sample("b", Delta::new(a.ln()));
    };
    assert_eq!(warnings(counted), []);
}

fn pair(m: &Trace) {
    m.sample("a", Normal::new(0.0, 1.0));
    m.sample("b", Normal::new(0.0, 1.0));
}

#[track_caller]
fn check_refusal(model: impl Fn(&Trace), guide: impl Guide, expected: Expect) {
    let error = Svi::new(model, guide).build(&Data::new()).and_then(|mut fit| fit.step());
    let text = error.unwrap_err().to_string();
    expected.assert_eq(&wrapped(text.split(" (tests/").next().unwrap()));
}

#[test]
fn wrong_sites_are_refused() {
    let of = |names: &'static [&'static str]| {
        move |g: &Trace| g.sample_jointly(names.iter().copied(), standard(g, 2))
    };
    check_refusal(
        pair,
        of(&[]),
        expect![[r#"
        a joint draw has no sites; name at least one
    "#]],
    );
    check_refusal(
        pair,
        of(&["a", "c"]),
        expect![[r#"
        `c`: no latent site has this name; the names are `a` and `b`
    "#]],
    );
    check_refusal(
        pair,
        of(&["a"]),
        expect![[r#"
        `a`: the sites of its joint draw have 1 free numbers, but `numbers` has 2;
          resize it
    "#]],
    );
    check_refusal(
        of(&["a", "b"]),
        (),
        expect![[r#"
        `a`: `sample_jointly` is for guides; in a model, use `sample` and its value
    "#]],
    );
    check_refusal(
        opposed,
        of(&["a", "b"]),
        expect![[r#"
        `a`: it is in the minibatch `batch`, whose rows a joint draw cannot tie
          together; call `sample_jointly` on that minibatch, for the sites that are in
          it
    "#]],
    );
    let twice = Svi::new(pair, of(&["a", "a"])).build(&Data::new());
    assert_eq!(twice.unwrap_err().kind(), sumout::ErrorKind::RepeatedName);

    let coin = |m: &Trace| _ = m.sample("a", Bernoulli::new(0.5));
    check_refusal(
        coin,
        of(&["a"]),
        expect![[r#"
        `a`: it is discrete, and cannot be part of a joint draw; leave it out
    "#]],
    );
    let in_rows = |g: &Trace| g.plate("rows", 2).sample_jointly(["a", "b"], standard(g, 2));
    check_refusal(
        pair,
        in_rows,
        expect![[r#"
        `a`: its joint draw is in `rows`, but it is not; call `sample_jointly` on the
          plates that all the sites share
    "#]],
    );

    let masked = |m: &Trace| {
        let rows = m.plate("rows", 2);
        rows.mask(rows.positions().lt(1.0)).sample("a", Normal::new(0.0, 1.0));
    };
    check_refusal(
        masked,
        of(&["a"]),
        expect![[r#"
        `a`: its mask or its scale varies along `rows`, within one joint draw; call
          `sample_jointly` on that plate, or give this site a guide of its own
    "#]],
    );
    let weighted = |m: &Trace| {
        m.sample("a", Normal::new(0.0, 1.0));
        m.scale(2.0).sample("b", Normal::new(0.0, 1.0));
    };
    check_refusal(
        weighted,
        of(&["a", "b"]),
        expect![[r#"
        `b`: it is drawn jointly with `a`, whose masks or scale differ in the model;
          draw the two apart, and let one read the other with `drawn`
    "#]],
    );
}

#[test]
fn wrong_distributions_are_refused() {
    let single = |g: &Trace| g.sample_jointly(["a", "b"], Normal::new(0.0, 1.0));
    check_refusal(
        pair,
        single,
        expect![[r#"
        `a`: a joint draw is one vector; give it a distribution with one event
          dimension, such as `MultivariateNormal` or `Normal::new(..).over(dim)`
    "#]],
    );
    let positive =
        |g: &Trace| g.sample_jointly(["a", "b"], LogNormal::new(0.0, 1.0).over(g.dim("both", 2)));
    check_refusal(
        pair,
        positive,
        expect![[r#"
        `a`: a joint draw is on the unconstrained scale, and is then mapped onto each
          site's support; give it a distribution over all real numbers
    "#]],
    );
    let bounded = |g: &Trace| {
        let uniform = Uniform::new(0.0, g.param("top", (), 1.0));
        g.sample_jointly(["a", "b"], uniform.over(g.dim("both", 2)));
    };
    check_refusal(
        pair,
        bounded,
        expect![[r#"
        `a`: a joint draw is on the unconstrained scale, and is then mapped onto each
          site's support; give it a distribution over all real numbers
    "#]],
    );
    let invalid =
        |g: &Trace| g.sample_jointly(["a", "b"], Normal::new(0.0, -1.0).over(g.dim("both", 2)));
    check_refusal(
        pair,
        invalid,
        expect![[r#"
        `a`: its `scale` is -1, but must be above 0; correct it
    "#]],
    );
}

#[test]
fn a_size_that_the_data_give_is_checked() {
    let model = |m: &Trace| _ = m.plate("rows", ..).sample("a", Normal::new(0.0, 1.0));
    let svi = Svi::new(model, |g: &Trace| g.sample_jointly(["a"], standard(g, 3)));
    let build = |rows: usize| svi.build(&Data::new().size("rows", rows));
    assert_abs_diff_eq!(build(3).unwrap().loss().unwrap(), 0.0, epsilon = 1e-5);
    let text = build(4).unwrap_err().to_string();
    expect![[r#"
        `a`: its `joint draw's count of free numbers` is 4, but must be the size of
          `numbers`; correct it
    "#]]
    .assert_eq(&wrapped(text.split(" (tests/").next().unwrap()));
}

#[test]
fn a_site_must_be_drawn_before_it_is_read() {
    let early = |g: &Trace| _ = g.sample("b", Normal::new(g.drawn("a"), 1.0));
    check_refusal(
        pair,
        (early, AutoNormal::new()),
        expect![[r#"
        `a`: the guide reads it, but has not drawn it yet; draw it first, or put its
          guide earlier in the tuple
    "#]],
    );
    let unknown = |g: &Trace| _ = g.drawn("aa");
    check_refusal(
        pair,
        (AutoNormal::new(), unknown),
        expect![[r#"
        `aa`: no latent site has this name; the names are `a` and `b`
    "#]],
    );
}
