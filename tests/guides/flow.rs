//! `AutoFlow`: its density, its gradient, and posteriors that no normal fits.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{ErrorKind, Guide};

use crate::moments::{Moments, disturb};

fn funnel(m: &Trace) {
    let v = m.sample("v", Normal::new(0.0, 3.0));
    m.plate("rows", 9).sample("x", Normal::new(0.0, (0.5 * v).exp()));
}

const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];

fn centred_schools(m: &Trace) {
    let schools = m.plate("schools", ..);
    let mu = m.sample("mu", Normal::new(0.0, 5.0));
    let tau = m.sample("tau", HalfCauchy::new(5.0));
    let effect = schools.sample("effect", Normal::new(mu, tau));
    schools.observe("y", Normal::new(effect, m.input("sigma", schools)), m.input("y", schools));
}

fn schools_data() -> Data<'static> {
    Data::new().with("y", EFFECTS).with("sigma", ERRORS)
}

/// A prior with sites of every shape, whose evidence is 1.
fn shapes(m: &Trace) {
    let kinds = m.dim("kinds", 3);
    let level = m.sample("level", Normal::new(0.0, 0.4));
    m.sample("weights", Dirichlet::new(10.0, kinds));
    m.plate("rows", 2).sample("sizes", LogNormal::new(0.3 * level, 0.4).over(m.dim("sides", 2)));
}

fn trained(model: fn(&Trace), guide: impl Guide, data: &Data, seed: u64) -> Fit {
    let adam = Adam::new(0.03).betas(0.9, 0.99).decay_to(0.0003, 6000);
    let svi = Svi::new(model, guide).particles(64).optimizer(adam).seed(seed).threads(1);
    let mut fit = svi.build(data).unwrap();
    fit.run(6000).unwrap();
    fit
}

#[test]
fn it_gets_the_funnel_right() {
    for seed in 0..3 {
        let mut fit = trained(funnel, AutoFlow::new(), &Data::new(), seed);
        let mut posterior = fit.posterior().with_draws(4000);
        let v = posterior.draws("v").unwrap();
        Moments::of(v.iter().copied()).assert_near(0.0, 3.0);

        // The spread of x rests on draws too rare to count, so look at it given v, end to end.
        let x = posterior.draws("x").unwrap();
        for part in [-9.0..-3.0, -3.0..3.0, 3.0..9.0] {
            for row in 0..9 {
                let draws = (0..v.len()).filter(|&at| part.contains(&v[at]));
                let standard = draws.map(|at| x[9 * at + row] / (0.5 * v[at]).exp());
                Moments::of(standard).assert_near(0.0, 1.0);
            }
        }
        assert!(posterior.elbo().unwrap() > -0.05);
    }
    let mut normal = trained(funnel, AutoMultivariateNormal::new(), &Data::new(), 0);
    assert!(normal.value("v.scale").unwrap()[0] < 1.0);
}

#[test]
fn it_gets_centred_schools_nearly_right() {
    for seed in 0..3 {
        let mut fit = trained(centred_schools, AutoFlow::new(), &schools_data(), seed);
        let mut posterior = fit.posterior().with_draws(4000);
        let mut moments = |name: &str, stride: usize| {
            Moments::of(posterior.draws(name).unwrap().iter().copied().step_by(stride))
        };
        // The reference draws of posteriordb's eight schools.
        moments("mu", 1).assert_near(4.41, 3.31);
        moments("tau", 1).assert_near(3.60, 3.20);
        moments("effect", 8).assert_near(6.15, 5.62);
    }
}

#[test]
fn it_follows_a_curve() {
    let banana = |m: &Trace| {
        let along = m.sample("along", Normal::new(0.0, 1.0));
        m.sample("across", Normal::new(along.square(), 0.2));
    };
    let mut fit = trained(banana, AutoFlow::new(), &Data::new(), 0);
    let mut posterior = fit.posterior().with_draws(4000);
    Moments::of(posterior.draws("along").unwrap().to_vec()).assert_near(0.0, 1.0);
    Moments::of(posterior.draws("across").unwrap().to_vec()).assert_near(1.0, 2.04f64.sqrt());
}

#[test]
fn it_starts_as_the_full_normal() {
    let data = Data::new();
    let mut flow = Svi::new(shapes, AutoFlow::new()).build(&data).unwrap();
    let mut normal = Svi::new(shapes, AutoMultivariateNormal::new()).build(&data).unwrap();
    disturb(&mut normal, "", 0.3);
    for name in normal.parameters().map(String::from).collect::<Vec<_>>() {
        flow.set(&name, &normal.value(&name).unwrap()[..]).unwrap();
    }
    assert_abs_diff_eq!(flow.loss().unwrap(), normal.loss().unwrap(), epsilon = 1e-3);
}

/// A fit of [`shapes`] whose flow is far from the identity.
fn bent(svi: Svi<impl Fn(&Trace), AutoFlow>) -> Fit {
    let mut fit = svi.precision(Precision::F64).threads(1).build(&Data::new()).unwrap();
    fit.set_position(&vec![0.0; fit.position().unwrap().len()]).unwrap();
    for site in ["level", "weights", "sizes"] {
        fit.set(&format!("{site}.scale"), 0.7).unwrap();
    }
    disturb(&mut fit, ".flow.", 0.2);
    disturb(&mut fit, ".on.", 0.1);
    fit
}

#[test]
fn its_density_is_that_of_its_draws() {
    // Only then is the mean of the importance ratios the evidence.
    let mut fit = bent(Svi::new(shapes, AutoFlow::new().width(4)).importance_weighted(20_000));
    assert!(fit.posterior().with_draws(1000).elbo().unwrap() < -1.0);
    let loss = Moments::of_gradients(&mut fit, 20)[0];
    assert!(loss.error < 0.01, "{loss:?}");
    loss.assert_mean(0.0);
}

#[test]
fn it_resumes_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flow.safetensors");
    let svi = Svi::new(centred_schools, AutoFlow::new());
    let mut fit = svi.build(&schools_data()).unwrap();
    fit.run(50).unwrap();
    fit.save(&path).unwrap();
    let mut resumed = svi.resume(&path, &schools_data()).unwrap();
    assert_eq!(resumed.run(50).unwrap(), fit.run(50).unwrap());

    let narrower = Svi::new(centred_schools, AutoFlow::new().width(4));
    assert!(narrower.resume(&path, &schools_data()).is_err());
}

#[test]
fn a_new_school_is_drawn_from_the_fitted_population() {
    let mut fit = trained(centred_schools, AutoFlow::new(), &schools_data(), 0);
    let new = Data::new().with("sigma", [1.0]);
    let mut prediction = fit.posterior().with_draws(4000).predict("schools", &new).unwrap();
    let [mu, tau, effect] = ["mu", "tau", "effect"].map(|name| prediction.draws(name).unwrap());
    Moments::of(tau.to_vec()).assert_near(3.60, 3.20);
    let standard = Moments::of((0..4000).map(|at| (effect[at] - mu[at]) / tau[at]));
    standard.assert_mean(0.0);
    assert_abs_diff_eq!(standard.sd, 1.0, epsilon = 0.05);
}

#[test]
fn a_site_in_a_minibatch_stays_an_independent_normal() {
    let model = |m: &Trace| {
        let mean = m.sample("mean", Normal::new(0.0, 1.0));
        m.plate("rows", 20).subsample("batch", 5).sample("level", Normal::new(mean, 1.0));
    };
    let fit = Svi::new(model, AutoFlow::new()).build(&Data::new()).unwrap();
    let own: Vec<&str> = fit.parameters().filter(|name| name.starts_with("level")).collect();
    assert_eq!(own, ["level.loc", "level.scale"]);
}

#[test]
fn a_width_of_0_is_refused() {
    let error = Svi::new(funnel, AutoFlow::new().width(0)).build(&Data::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
}
