//! Automatic guides of a user's own, against ours and against closed forms.

use std::f64::consts::TAU;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use sumout::prelude::*;
use sumout::{ErrorKind, Guide, Latent, Result};

/// Independent normals, as `AutoNormal` is.
struct MeanField(Start);

impl Guide for MeanField {
    fn trace(&self, g: &Trace) {
        for latent in g.latents() {
            let loc = latent.param("loc", (), latent.start(self.0));
            let scale = latent.param_in("scale", (), 0.1, Constraint::Positive);
            latent.sample(Normal::new(loc, scale));
        }
    }
}

/// Each kind of support, bounds that are latent, a minibatch, a mask, a scale and a sum.
fn everything(m: &Trace) {
    let kinds = m.plate("kinds", 3);
    let others = kinds.alias("others");
    let rows = m.plate("rows", ..);
    let batch = rows.subsample("batch", 4);
    let shares = m.sample("shares", Dirichlet::new(2.0, kinds));
    let top = m.sample("top", Gamma::new(3.0, 1.0));
    let spread = m.sample("spread", Uniform::new(0.0, top));
    let factor = m.sample("factor", LkjCholesky::new(2.0, kinds, others));
    let locs = m.sample("locs", MultivariateNormal::new(0.0, factor, kinds, others));
    let cuts = m.sample("cuts", Flat::new(Constraint::Ordered(others)));
    m.sample("offsets", sumout::distributions::ZeroSumNormal::new(1.0, others));
    m.factor("near 0", -cuts.square().sum(others));
    let counted = batch.mask(m.present("y", rows).at(batch)).scale(1.5);
    let kind = counted.sample("kind", Categorical::new(shares, kinds));
    let level = counted.sample("level", Normal::new(locs.at(kind), spread + 0.1));
    counted.observe("y", Normal::new(level, 0.5), m.input("y", rows).at(batch));
}

fn data() -> Data<'static> {
    Data::new().with("y", [0.3, -1.0, f64::NAN, 2.0, 1.1, 0.4, f64::NAN, -0.7, 0.0])
}

#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        if !(found.is_nan() && expected.is_nan()) {
            assert_relative_eq!(found, expected, epsilon = 1e-7, max_relative = 1e-7);
        }
    }
}

#[test]
fn a_users_mean_field_guide_steps_and_answers_as_ours_does() -> Result<()> {
    for start in [Start::Random, Start::Median] {
        let ours = Svi::new(everything, AutoNormal::new().start(start)).precision(Precision::F64);
        let own = Svi::new(everything, MeanField(start)).precision(Precision::F64);
        let mut ours = ours.particles(2).build(&data())?;
        let mut own = own.particles(2).build(&data())?;
        assert_same(&[own.run(25)?], &[ours.run(25)?]);
        assert_same(&own.position()?, &ours.position()?);
        for name in ["spread", "factor", "level"] {
            assert_same(&own.posterior().draws(name)?, &ours.posterior().draws(name)?);
        }
        assert_same(&[own.posterior().elbo()?], &[ours.posterior().elbo()?]);
        let new = Data::new().with("y", [0.5, 1.5]);
        let kinds = |fit: &mut Fit| fit.posterior().predict("rows", &new)?.marginals("kind");
        assert_same(&kinds(&mut own)?, &kinds(&mut ours)?);
    }
    Ok(())
}

#[test]
fn its_checkpoints_resume_and_serve_our_guide() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit.safetensors");
    let svi = Svi::new(everything, MeanField(Start::Random));
    let mut fit = svi.build(&data())?;
    fit.run(10)?;
    fit.save(&file)?;
    let ours = Svi::new(everything, AutoNormal::new()).resume(&file, &data())?;
    assert_eq!(ours.position()?, fit.position()?);
    assert_eq!(svi.resume(&file, &data())?.run(10)?, fit.run(10)?);
    Ok(())
}

#[test]
fn fit_finds_a_conjugate_posterior_in_large_units() -> Result<()> {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = rows.sample("mean", Normal::new(0.0, 1e4));
        rows.observe("y", Normal::new(mean, 1e4), m.input("y", rows));
    };
    let y = [3e4, -1e4];
    let mut fit = Svi::new(model, MeanField(Start::Median)).fit(&Data::new().with("y", y))?;
    assert!(fit.check()?.is_reliable());
    let sd = 1e4 * 0.5f64.sqrt();
    for (row, y) in y.into_iter().enumerate() {
        assert_abs_diff_eq!(fit.value("mean.loc")?[row], y / 2.0, epsilon = 0.15 * sd);
        assert_relative_eq!(fit.value("mean.scale")?[row], sd, max_relative = 0.15);
    }
    Ok(())
}

#[test]
fn the_exact_kl_divergence_applies_to_it() -> Result<()> {
    let model = |m: &Trace| _ = m.sample("rate", LogNormal::new(1.0, 2.0));
    let mut fit = Svi::new(model, MeanField(Start::Random)).exact_kl().build(&Data::new())?;
    fit.set("rate.loc", 0.0)?;
    let divergence = (2.0f64 / 0.1).ln() + (0.01 + 1.0) / 8.0 - 0.5;
    assert_relative_eq!(fit.loss()?, divergence, max_relative = 1e-5);
    Ok(())
}

#[test]
fn a_users_point_estimate_is_the_mode_with_no_jacobian() -> Result<()> {
    let model = |m: &Trace| {
        let kinds = m.dim("kinds", 3);
        m.sample("shares", Dirichlet::new(kinds.constant([2, 3, 6]), kinds));
        m.sample("rate", Gamma::new(5.0, 2.0));
    };
    let points = |g: &Trace| {
        for latent in g.latents() {
            let start = if latent.name() == "rate" { latent.unconstrain(7.0) } else { 0.0.into() };
            latent.point(latent.param("raw", (), start));
        }
    };
    let svi = Svi::new(model, points);
    assert_relative_eq!(svi.build(&Data::new())?.value("rate")?[0], 7.0, max_relative = 1e-6);
    let mut fit = svi.fit(&Data::new())?;
    assert_abs_diff_eq!(fit.value("rate")?[0], 2.0, epsilon = 0.02);
    assert_abs_diff_eq!(fit.value("shares")?[..], [0.125, 0.25, 0.625], epsilon = 0.005);
    Ok(())
}

/// A Markov chain of normals along the one plate of each site, with the density written out.
fn autoregressive(g: &Trace) {
    for latent in g.latents() {
        assert!(latent.is_whole() && latent.event_dims().is_empty());
        let time = latent.plates()[0];
        let earlier = time.alias("earlier");
        let loc = latent.param("loc", (), 0.0);
        let scale = latent.param_in("scale", (), 0.5, Constraint::Positive);
        let is_earlier = earlier.positions().lt(time.positions());
        let weights = is_earlier.select(latent.param("weights", earlier, 0.0), 0.0);
        let noise = g.noise(time).normal();
        let raw = loc + scale * noise + weights.dot(noise.rename(time, earlier), earlier);
        latent.sample_with(raw, -0.5 * (noise.square() + TAU.ln()) - scale.ln());
    }
}

#[test]
fn a_guide_that_ties_a_plate_together_reaches_the_evidence() -> Result<()> {
    // The logarithms are standard normal, and their sum is observed with unit noise.
    let model = |m: &Trace| {
        let rows = m.plate("rows", 3);
        let rate = rows.sample("rate", LogNormal::new(0.0, 1.0));
        m.observe("y", Normal::new(rate.ln().sum(rows), 1.0), 2.0);
    };
    let log_evidence = -0.5 * (4.0 * TAU).ln() - 0.5;
    let mut fit = Svi::new(model, autoregressive).fit(&Data::new())?;
    assert_abs_diff_eq!(fit.posterior().with_draws(4000).elbo()?, log_evidence, epsilon = 0.02);
    // Independent normals fall short by ln 2 / 2.
    let mut fit = Svi::new(model, MeanField(Start::Random)).fit(&Data::new())?;
    assert!(fit.posterior().with_draws(4000).elbo()? < log_evidence - 0.2);
    Ok(())
}

#[test]
fn a_vector_on_a_simplex_counts_with_its_marginal_density() -> Result<()> {
    let model = |m: &Trace| _ = m.sample("shares", Dirichlet::new(1.0, m.dim("kinds", 3)));
    let guide = |g: &Trace| {
        let latent = &g.latents()[0];
        let kinds = latent.event_dims()[0];
        let others = kinds.alias("others");
        let factor = g.constant((kinds, others), [[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [3.0; 3]]);
        g.deterministic("raw", latent.sample(MultivariateNormal::new(0.0, factor, kinds, others)));
    };
    let mut fit = Svi::new(model, guide).precision(Precision::F64).build(&Data::new())?;
    let mut posterior = fit.posterior().with_draws(5);
    let mut elbo = 0.0;
    for (raw, shares) in posterior.draws("raw")?.chunks(3).zip(posterior.draws("shares")?.chunks(3))
    {
        assert_same(raw, &[(shares[0] / shares[2]).ln(), (shares[1] / shares[2]).ln(), 0.0]);
        let second = (raw[1] - 0.6 * raw[0]) / 0.8;
        let log_normal = -0.5 * (raw[0] * raw[0] + second * second) - (0.8 * TAU).ln();
        elbo += (2.0f64.ln() - log_normal + shares.iter().product::<f64>().ln()) / 5.0;
    }
    assert_same(&[posterior.elbo()?], &[elbo]);
    Ok(())
}

#[test]
fn in_a_tuple_it_takes_the_sites_that_remain() -> Result<()> {
    let names = std::cell::RefCell::new(Vec::new());
    let rest = |g: &Trace| {
        names.replace(g.latents().iter().map(|latent| latent.name().to_owned()).collect());
        MeanField(Start::Random).trace(g);
    };
    Svi::new(everything, (AutoDelta::new().only(["top", "locs"]), rest)).build(&data())?.step()?;
    assert_eq!(*names.borrow(), ["shares", "spread", "factor", "cuts", "offsets", "level"]);
    Ok(())
}

#[test]
fn mistakes_are_refused_at_their_site() {
    let model = |m: &Trace| _ = m.plate("rows", 2).sample("x", Gamma::new(2.0, 1.0));
    let check = |guide: fn(&Trace, &Latent), kind: ErrorKind, words: &str| {
        let svi = Svi::new(model, |g: &Trace| guide(g, &g.latents()[0]));
        let error = svi.build(&Data::new()).unwrap_err();
        assert_eq!((error.kind(), error.site()), (kind, Some("x")), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    };
    let unsupported = ErrorKind::UnsupportedGuide;
    check(|_, x| _ = x.sample(Gamma::new(1.0, 1.0)), unsupported, "all real numbers");
    check(|_, x| _ = x.sample(Delta::new(0.0)), unsupported, "use `point`");
    check(|_, x| _ = x.sample(Flat::new(Constraint::Real)), unsupported, "reparameterised");
    let summed = |g: &Trace, x: &Latent| {
        let noise = g.noise(x.plates()).normal();
        x.sample_with(noise, -0.5 * noise.square().sum(x.plates()));
    };
    let clamped = |_: &Trace, x: &Latent| {
        x.sample(Normal::new(0.0, 1.0).clamped(x.param("low", (), -1.0), f64::INFINITY));
    };
    check(clamped, unsupported, "all real numbers");
    check(summed, unsupported, "sum over none");
    let mismatch = ErrorKind::DimensionMismatch;
    check(|_, x| _ = x.sample(Normal::new(0.0, 1.0).over(x.plates())), mismatch, "sample_with");
    check(|g, x| x.point(g.param("p", g.dim("stray", 2), 0.0)), mismatch, "`stray`");
    check(|_, x| (0..2).for_each(|_| x.point(0.0.into())), ErrorKind::RepeatedName, "already");
    check(|_, _| {}, ErrorKind::UnguidedLatent, "not in the guide");
    check(|_, x| _ = x.sample(Normal::new(0.0, -1.0)), ErrorKind::InvalidParameter, "scale");

    let error = Svi::new(|m: &Trace| _ = m.latents(), ()).build(&Data::new()).unwrap_err();
    assert!(error.to_string().contains("`latents` is for guides"), "{error}");
}
