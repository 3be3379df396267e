//! Models with too many numbers for a Hessian, which steps alone must fit.

#[path = "../../examples/lda/model.rs"]
mod lda;
#[path = "../../examples/vae/model.rs"]
mod vae;

use rand::SeedableRng;
use rand::rngs::StdRng;
use sumout::nn::Mlp;
use sumout::prelude::*;

use crate::common::normals;

const GROUPS: usize = 2000;

/// Each effect is observed once, so it is N((y + centre) / 2, unit² / 2).
fn effects(centre: f64, unit: f64) -> (impl Fn(&Trace), Vec<f64>) {
    let model = move |m: &Trace| {
        let rows = m.plate("rows", ..);
        let effect = rows.sample("effect", Normal::new(centre, unit));
        rows.observe("y", Normal::new(effect, unit), m.input("y", rows));
    };
    (model, normals(GROUPS, 0).iter().map(|e| centre + 1.4 * unit * e).collect())
}

fn worst_error(fit: &mut Fit, y: &[f64], centre: f64, unit: f64) -> f64 {
    let found = fit.value("effect").unwrap();
    let errors = found.iter().zip(y).map(|(own, y)| (own - (y + centre) / 2.0).abs());
    errors.max_by(f64::total_cmp).unwrap() / (unit / f64::sqrt(2.0))
}

#[test]
fn thousands_of_latents_in_any_units() {
    // The last is beyond f32.
    for (centre, unit) in [(0.0, 1.0), (5e7, 1e6), (5e-5, 1e-6), (1e7, 0.5)] {
        let (model, y) = effects(centre, unit);
        let data = Data::new().with("y", &y);
        let mut fit = Svi::new(&model, AutoNormal::new()).fit(&data).unwrap();
        assert_eq!(fit.warnings(), [], "{unit}");
        let error = worst_error(&mut fit, &y, centre, unit);
        assert!(error < 0.3, "{error} in units of {unit}");
        let scales = fit.value("effect.scale").unwrap();
        assert!(scales.iter().all(|sd| (sd / unit * f64::sqrt(2.0) - 1.0).abs() < 0.25), "{unit}");

        let mut point = Svi::new(&model, AutoDelta::new()).fit(&data).unwrap();
        assert_eq!(point.warnings(), [], "{unit}");
        let error = worst_error(&mut point, &y, centre, unit);
        assert!(error < 0.05, "{error} for a point in units of {unit}");
    }
}

#[test]
fn a_coefficient_of_the_model_in_any_units_beside_thousands_of_latents() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let mean = m.param("slope", (), 0.0) * m.input("x", rows);
        let effect = rows.sample("effect", Normal::new(0.0, 1.0));
        rows.observe("y", Normal::new(mean + effect, 1.0), m.input("y", rows));
    };
    let x = normals(GROUPS, 0);
    let y: Vec<f64> = x.iter().zip(normals(GROUPS, 1)).map(|(x, e)| 3.0 * x + 1.4 * e).collect();
    let squares: f64 = x.iter().map(|x| x * x).sum();
    let slope = x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / squares;
    for unit in [1e-6, 1.0, 1e6] {
        let scaled: Vec<f64> = x.iter().map(|x| unit * x).collect();
        let data = Data::new().with("x", scaled).with("y", &y);
        let mut fit = Svi::new(model, AutoNormal::new()).fit(&data).unwrap();
        let error = (unit * fit.value("slope").unwrap()[0] - slope) / (2.0 / squares).sqrt();
        assert!(error.abs() < 0.3 && fit.warnings().is_empty(), "{error} in units of {unit}");
    }
}

#[test]
fn a_network_with_no_latents() {
    let model = |m: &Trace| {
        let (rows, one) = (m.plate("rows", ..), m.dim("one", 1));
        let x = m.input("x", (rows, one));
        let mean = Mlp::new("net", one, m.dim("hidden", 128), m.dim("out", 1)).apply(x);
        let sd = m.param_in("sd", (), 1.0, Constraint::Positive);
        rows.observe("y", Normal::new(mean.sum(m.dim("out", 1)), sd), m.input("y", rows));
    };
    let x = normals(500, 0);
    let y: Vec<f64> = x.iter().zip(normals(500, 1)).map(|(x, e)| x.abs() + 0.1 * e).collect();
    let mut fit = Svi::new(model, ()).fit(&Data::new().with("x", x).with("y", y)).unwrap();
    let sd = fit.value("sd").unwrap()[0];
    assert!((sd - 0.1).abs() < 0.01 && fit.warnings().is_empty(), "{sd}");
}

/// `free` must be as good as `set` is after its `steps`, in at most twice as many.
fn assert_as_good(mut free: Fit, mut set: Fit, steps: u64) {
    set.run(steps).unwrap();
    assert!(free.steps() <= 2 * steps && free.warnings().is_empty(), "{free:?}");
    let elbos = [&mut free, &mut set].map(|fit| fit.posterior().elbo().unwrap());
    assert!(elbos[0] > elbos[1], "{elbos:?}");
}

#[test]
fn topics_as_well_as_the_example() {
    let data = lda::simulate(&mut StdRng::seed_from_u64(0));
    let svi = Svi::new(lda::lda, lda::guide());
    let set = svi.clone().optimizer(Adam::new(0.05)).optimizer_for("mix", Adam::new(0.2));
    assert_as_good(svi.fit(&data).unwrap(), set.build(&data).unwrap(), 3000);
}

#[test]
fn an_autoencoder_as_well_as_the_example() {
    for seed in [0, 6, 7] {
        let images = vae::Images::new(&mut StdRng::seed_from_u64(seed));
        let data = images.data(100);
        let svi = Svi::new(vae::model, vae::guide).exact_kl().seed(seed);
        let set = svi.clone().optimizer(Adam::new(3e-3));
        assert_as_good(svi.fit(&data).unwrap(), set.build(&data).unwrap(), 2000);
    }
}
