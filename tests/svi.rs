//! Fitting, through the public API, against answers that are known in closed form.

mod common;

use std::ops::ControlFlow;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use common::{gmm, loss_and_gradients, two_clusters};
use expect_test::expect;
use sumout::distributions::{Noise, Parameter};
use sumout::prelude::*;
use sumout::{BufferRole, ErrorKind, condition};

fn settle(fit: Svi<impl Fn(&Trace), impl sumout::Guide>, data: &Data) -> Fit {
    let mut fit = fit.optimizer(Adam::new(0.05).decay_to(1e-4, 20_000)).build(data).unwrap();
    fit.run(20_000).unwrap();
    fit
}

/// Given y = (1, 2, 6), the mean is N(2.25, 0.5).
fn normal_mean(m: &Trace) {
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    m.plate("rows", ..).sample("y", Normal::new(mean, 1.0));
    m.deterministic("double", 2.0 * mean);
}

#[test]
fn automatic_and_written_guides_find_a_conjugate_posterior() {
    let model = condition(normal_mean, ["y"]);
    let data = Data::new().with("y", [1, 2, 6]);
    let written = |g: &Trace| {
        let loc = g.param("mean.loc", (), 0.0);
        let scale = g.param_in("mean.scale", (), 1.0, Constraint::Positive);
        g.sample("mean", Normal::new(loc, scale));
    };
    for mut fit in [
        settle(Svi::new(&model, AutoNormal::new()), &data),
        settle(Svi::new(&model, written), &data),
    ] {
        assert_abs_diff_eq!(fit.value("mean.loc").unwrap()[0], 2.25, epsilon = 0.045);
        assert_abs_diff_eq!(fit.value("mean.scale").unwrap()[0], 0.5, epsilon = 0.02);
    }
    let mut fit = settle(Svi::new(&model, AutoDelta::new()), &data);
    assert_abs_diff_eq!(fit.value("double").unwrap()[0], 4.5, epsilon = 4.5e-5);
}

#[test]
fn each_bijection_has_the_right_jacobian() {
    // With no data the mean loss is a KL divergence, and these priors are near normal once mapped.
    let model = |m: &Trace| {
        let kinds = m.dim("kinds", 2);
        m.sample("positive", Gamma::new(50.0, 3.0));
        m.sample("bounded", Beta::new(60.0, 40.0));
        m.sample("simplex", Dirichlet::new(m.constant(kinds, [50, 70]), kinds));
    };
    let mut fit = settle(Svi::new(model, AutoNormal::new()), &Data::new());
    fit.set_learning_rate(0.0).unwrap();
    let divergence = (0..2000).map(|_| fit.step().unwrap()).sum::<f64>() / 2000.0;
    assert!((-0.005..0.02).contains(&divergence), "{divergence}");
}

#[test]
fn guides_share_out_the_sites() {
    let data = Data::new().with("x", two_clusters(10));
    let names = |fit: Fit| fit.parameters().collect::<Vec<_>>().join(" ");
    let mixed = Svi::new(gmm, (AutoDelta::new().hide(["locs"]), AutoNormal::new()));
    assert_eq!(names(mixed.build(&data).unwrap()), "weights scale locs.loc locs.scale");
    let partial = Svi::new(gmm, AutoDelta::new().only(["locs", "scale"])).build(&data).unwrap_err();
    assert_eq!(partial.kind(), ErrorKind::UnguidedLatent);
    assert_eq!(partial.site(), Some("weights"));
}

struct OwnLaplace(Value);

impl Distribution for OwnLaplace {
    fn support(&self) -> Constraint {
        Constraint::Real
    }

    fn log_density(&self, x: Value) -> Value {
        -(x - self.0).abs() - std::f64::consts::LN_2
    }

    fn parameters(&self) -> Vec<Parameter> {
        vec![Parameter::new("loc", self.0, Constraint::Real)]
    }

    fn draw(&self, noise: &Noise) -> Option<Value> {
        Some(self.0 + noise.uniform().ln() - noise.uniform().ln())
    }
}

#[test]
fn a_distribution_of_the_users_own_works_in_model_and_guide() {
    let model = |m: &Trace| _ = m.sample("x", OwnLaplace(3.0.into()));
    let guide = |g: &Trace| _ = g.sample("x", OwnLaplace(g.param("loc", (), 0.0)));
    let mut fit = settle(Svi::new(model, guide), &Data::new());
    assert_abs_diff_eq!(fit.value("loc").unwrap()[0], 3.0, epsilon = 0.06);
}

#[test]
fn a_minibatch_of_local_latents_uses_its_own_rows() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let batch = rows.subsample("batch", ..);
        let level = batch.sample("level", Normal::new(0.0, 1.0));
        batch.observe("y", Normal::new(level, 1.0), m.input("y", rows).at(batch));
    };
    let data = Data::new().with("y", [1, 2, 3, 4, 5, 6]).with("batch", [4, 1]);
    let mut fit = Svi::new(model, AutoDelta::new()).build(&data).unwrap();
    fit.set("level", 0.0).unwrap();
    assert_relative_eq!(
        loss_and_gradients(&mut fit)[1..],
        [0.0, -6.0, 0.0, 0.0, -15.0, 0.0][..],
        epsilon = 1e-6,
        max_relative = 9e-7
    );
}

#[test]
fn the_callback_sees_each_step_and_can_stop_the_run() {
    let mut fit =
        Svi::new(gmm, AutoDelta::new()).build(&Data::new().with("x", two_clusters(50))).unwrap();
    let expected = fit.loss_and_gradients().unwrap();
    let last = fit.run_with(100, |progress| {
        if progress.step() == 1 {
            assert_eq!(progress.loss(), expected.value()[0]);
            for (name, norm) in progress.gradient_norms() {
                let squares: f64 = expected.gradient(name).unwrap().iter().map(|x| x * x).sum();
                assert_relative_eq!(norm, squares.sqrt(), epsilon = 1e-6, max_relative = 9e-7);
            }
        }
        if progress.step() < 7 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    assert_eq!(fit.steps(), 7);
    assert!(last.unwrap() < expected.value()[0]);
}

#[test]
fn the_best_start_is_kept() {
    let mut fit =
        Svi::new(gmm, AutoDelta::new()).build(&Data::new().with("x", two_clusters(50))).unwrap();
    let mut losses = Vec::new();
    let adjust = |fit: &mut Fit, _| {
        fit.run(3)?;
        losses.push(fit.loss()?);
        Ok(())
    };
    let best = fit.best_of(20, adjust).unwrap();
    losses.sort_by(f64::total_cmp);
    assert!(losses[0] < losses[1]);
    assert_eq!(best, losses[0]);
    assert_eq!(fit.loss().unwrap(), losses[0]);
    assert_eq!(fit.steps(), 0);
}

#[test]
fn new_points_are_classified_without_touching_the_fit() {
    let mut fit =
        Svi::new(gmm, AutoDelta::new()).build(&Data::new().with("x", two_clusters(50))).unwrap();
    fit.set("weights", [0.25, 0.75]).unwrap();
    fit.set("locs", [0.0, 2.0]).unwrap();
    fit.set("scale", 1.0).unwrap();
    let loss = fit.loss().unwrap();
    let mut posterior = fit.posterior_on(&Data::new().with("x", [1.0, -1.0])).unwrap();
    let first = 1.0 / (1.0 + 3.0 * f64::exp(-4.0));
    assert_relative_eq!(
        posterior.marginals("z").unwrap()[..],
        [0.25, 0.75, first, 1.0 - first][..],
        epsilon = 1e-6,
        max_relative = 9e-7
    );
    assert_eq!(*posterior.most_likely("z").unwrap(), [1, 0]);
    assert_eq!(fit.loss().unwrap(), loss);
}

#[test]
fn the_mixture_holds_nothing_of_the_datas_size_but_the_data() {
    let svi = Svi::new(gmm, AutoDelta::new()).threads(1);
    let fit = svi.build(&Data::new().with("x", two_clusters(20_000))).unwrap();
    let report = fit.memory();
    let largest = &report.buffers[0];
    assert_eq!(&*largest.site, "x");
    assert_eq!(largest.role, BufferRole::Data);
    assert_eq!(largest.bytes, 80_000);
    assert_eq!(&largest.dims[..], &[("points".to_owned(), 20_000)][..]);
    assert_eq!(largest.location.unwrap().file(), "tests/common/mod.rs");
    assert!(report.peak_bytes < 110_000, "{report}");
    assert!(report.in_use_bytes <= report.reserved_bytes, "{report}");
    let forecast = svi.forecast(&Data::new().size("points", 20_000)).unwrap();
    assert_eq!(forecast.peak_bytes, report.peak_bytes);
    assert_eq!(forecast.reserved_bytes, 0);
    expect![[r#"
        1. sum out z: points 20000 × z 2 = 40000 terms
        40000 terms in all"#]]
    .assert_eq(&fit.elimination().to_string());
    let loops = fit.fused_loops();
    let over_points: Vec<&str> = loops.lines().filter(|line| line.contains("[points]")).collect();
    expect![[r#"
        region [points]: Abs Less Not ToFloat Sum<points>!
        region [points]: SubMul SquareMul Add Max<z> FiniteOrZero SubExp Sum<z>
          LogSum<points>! Sum<points>! Div MulOrZero SumMulOrZero<points>!
          MulOrZeroSumMulOrZero<points, z>! SumMulOrZero<points>!
    "#]]
    .assert_eq(&common::wrapped(&over_points.join("\n")));
}

#[test]
fn a_profile_accounts_for_a_step_by_region_and_by_site() {
    let data = Data::new().with("x", common::two_clusters(50_000));
    let svi = Svi::new(gmm, AutoDelta::new());
    let mut timed = svi.build(&data).unwrap();
    let mut plain = svi.build(&data).unwrap();
    let profile = timed.profile(5).unwrap();
    plain.run(5).unwrap();
    assert_eq!(timed.value("locs"), plain.value("locs"));

    let by_region: f64 = profile.regions.iter().map(|region| region.seconds).sum();
    let by_site: f64 = profile.sites.iter().map(|site| site.1).sum();
    assert!(0.0 < by_region);
    assert!(by_region <= profile.seconds);
    assert_abs_diff_eq!(by_site, by_region, epsilon = 1e-9 * by_region);
    let mixture = profile
        .regions
        .iter()
        .find(|region| region.dims.len() == 2 && region.dims.contains(&("points".into(), 50_000)))
        .unwrap();
    assert_eq!(mixture.runs, 1.0);
    assert!(["x", "z"].iter().all(|name| mixture.sites.iter().any(|site| site.0 == *name)));
}

#[test]
fn a_profile_names_work_outside_any_site_by_its_line() {
    let line = line!() + 4;
    let model = |m: &Trace| {
        let rows = m.plate("rows", 5000);
        let w = m.param("w", rows, 0.5);
        let mean = w.tanh();
        rows.observe("y", Normal::new(mean, 1.0), 0.0);
    };
    let profile = Svi::new(model, ()).build(&Data::new()).unwrap().profile(2).unwrap();
    let table = format!("{profile:#}");
    assert!(table.contains(&format!("svi.rs:{line}")), "{table}");
}
