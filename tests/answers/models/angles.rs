//! Sites on the circle.

use std::f64::consts::{PI, TAU};

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Density, WarningKind};

use super::fit;

fn around(loc: f64, concentration: f64) -> impl Fn(&Trace) + Copy {
    move |m: &Trace| _ = m.sample("angle", VonMises::new(loc, concentration))
}

fn mean(angles: &[f64], of: impl Fn(f64) -> f64) -> f64 {
    angles.iter().map(|&angle| of(angle)).sum::<f64>() / angles.len() as f64
}

fn share_above_zero(angles: &[f64]) -> f64 {
    mean(angles, |angle| f64::from(angle > 0.0))
}

#[test]
fn m9_an_observed_angle_may_be_any_number() {
    for angle in [5.0, 5.0 - 3.0 * TAU] {
        let model = |m: &Trace| _ = m.observe("y", VonMises::new(0.0, 2.0), angle);
        let loss = fit(model, (), &Data::new()).unwrap().loss().unwrap();
        assert_abs_diff_eq!(loss, 2.0945462, epsilon = 1e-7);
    }
}

#[cfg(feature = "nuts")]
#[test]
fn m9_each_chain_crosses_the_seam() {
    let draws = Nuts::new(around(PI, 20.0)).chains(2).tune(200).draws(1000).run(&Data::new());
    for chain in draws.unwrap().get("angle").unwrap().chunks(1000) {
        assert!(chain.iter().all(|angle| angle.abs() <= PI));
        // With 300 effective draws the standard errors are 0.03 and 0.002.
        assert_abs_diff_eq!(share_above_zero(chain), 0.5, epsilon = 0.1);
        assert_abs_diff_eq!(mean(chain, f64::cos), -0.974_670, epsilon = 0.008);
    }
}

#[cfg(feature = "nuts")]
#[test]
fn m9_a_sampler_keeps_a_diffuse_angle_right() {
    // The mean cosine is I₁(κ) / I₀(κ).
    for (concentration, cosine) in [(0.0, 0.0), (1.0, 0.446_390)] {
        let nuts = Nuts::new(around(0.0, concentration)).chains(1).tune(200).draws(1000);
        let angles = nuts.run(&Data::new()).unwrap().get("angle").unwrap();
        assert_abs_diff_eq!(mean(&angles, f64::cos), cosine, epsilon = 0.1);
    }
}

#[test]
fn m9_the_density_of_an_angle_has_mass_one() {
    let mut density = Density::new(around(2.0, 3.0)).build(&Data::new()).unwrap();
    let mut at = |step: i32| density.evaluate(&[0.1 * f64::from(step)], &mut [0.0]).unwrap().exp();
    assert_abs_diff_eq!((-500..=500).map(&mut at).sum::<f64>() * 0.1, 1.0, epsilon = 1e-8);
}

#[test]
fn m9_a_guide_on_the_whole_line_is_still_refused() {
    let guide = |g: &Trace| _ = g.sample("angle", Normal::new(5.0, 0.1));
    let error = fit(around(0.0, 1.0), guide, &Data::new()).unwrap().step().unwrap_err();
    assert!(error.to_string().contains("the guide drew"), "{error}");
}

#[test]
fn m9_an_automatic_guide_keeps_the_logit_that_checkpoints_hold_and_warns_of_the_seam() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("logits");
    let on_an_interval = |m: &Trace| _ = m.sample("angle", Uniform::new(-PI, PI));
    let mut saved = fit(on_an_interval, AutoNormal::new(), &Data::new()).unwrap();
    saved.save(&path).unwrap();
    let mut on_the_circle = fit(around(0.0, 1.0), AutoNormal::new(), &Data::new()).unwrap();
    on_the_circle.set("angle.loc", 9.0).unwrap();
    on_the_circle.load_parameters(&path).unwrap();
    assert_eq!(on_the_circle.value("angle").unwrap(), saved.value("angle").unwrap());
    assert_eq!(super::warnings(&on_the_circle), [(WarningKind::Ambiguous, "angle")]);
}
