//! Continuous latents under a `scale`.

use approx::assert_abs_diff_eq;
use sumout::prelude::*;
use sumout::{Density, ErrorKind, WarningKind};

use super::{fit, warnings};

const Y: [f64; 8] = [2.0, -1.0, 0.5, -2.5, 1.5, -0.3, 3.0, -1.2];

fn hierarchy(m: &Trace) {
    let tau = m.sample("tau", LogNormal::new(0.0, 1.0));
    let rows = m.plate("rows", ..);
    let weighted = rows.scale(m.input("weight", rows));
    let z = weighted.sample("z", Normal::new(0.0, tau));
    weighted.observe("y", Normal::new(z, 1.0), m.input("y", rows));
}

fn rows_of_weight(weight: f64) -> Data<'static> {
    Data::new().with("y", Y).with("weight", [weight; 8])
}

#[test]
fn m1_a_sampler_refuses_weighted_rows_with_latents() {
    let error = Density::new(hierarchy).build(&rows_of_weight(2.0)).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::ScaleMismatch, Some("z")));
    assert!(error.to_string().contains("`tau` would come out wrong; repeat the rows"), "{error}");
    Density::new(hierarchy).build(&rows_of_weight(1.0)).unwrap();
}

#[test]
fn m1_a_sampler_refuses_a_weighted_row_that_is_not_centred_or_in_a_plate() {
    let model = |m: &Trace| {
        let spread = m.sample("spread", HalfNormal::new(1.0));
        let thrice = m.scale(3.0);
        let effect = thrice.sample_non_centered("effect", Normal::new(0.0, spread));
        thrice.observe("count", Poisson::new(effect.exp()), 4.0);
    };
    let error = Density::new(model).build(&Data::new()).unwrap_err();
    assert_eq!((error.kind(), error.site()), (ErrorKind::ScaleMismatch, Some("effect.standard")));
}

#[cfg(feature = "nuts")]
#[test]
fn m1_a_tempered_model_is_sampled_with_a_warning() {
    let model = |m: &Trace| {
        let tempered = m.scale(0.25);
        let x = tempered.sample("x", Normal::new(0.0, 1.0));
        tempered.observe("y", Normal::new(x, 1.0), 0.0);
    };
    let draws = Nuts::new(model).chains(1).tune(50).draws(50).run(&Data::new()).unwrap();
    let mut warnings = draws.warnings().iter();
    assert!(warnings.any(|own| (own.kind(), own.site()) == (WarningKind::Ambiguous, "x")));
}

#[test]
fn m1_automatic_guides_take_a_weight_as_a_repeated_row() {
    let twice = Data::new().with("y", [Y, Y].concat()).with("weight", [1.0; 16]);
    let guide = || AutoNormal::new().start_at("tau", 1.4).start_at("z", 0.3);
    let loss = |data: &Data| {
        let svi = Svi::new(hierarchy, guide()).particles(4000);
        let mut fit = svi.build(data).unwrap();
        assert_eq!(warnings(&fit), []);
        fit.loss().unwrap()
    };
    // A particle's loss has a standard deviation near 4, so each mean is good to 0.07.
    assert_abs_diff_eq!(loss(&rows_of_weight(2.0)), loss(&twice), epsilon = 0.4);
}

#[test]
fn m1_a_guide_that_lacks_the_weight_earns_a_warning() {
    let rest = AutoNormal::new;
    let unweighted = |g: &Trace| _ = g.plate("rows", ..).sample("z", Normal::new(0.0, 1.0));
    let found = fit(hierarchy, (unweighted, rest()), &rows_of_weight(2.0)).unwrap();
    assert_eq!(warnings(&found), [(WarningKind::Ambiguous, "z")]);

    let weighted = |g: &Trace| {
        g.plate("rows", ..).scale(2.0).sample("z", Normal::new(0.0, 1.0));
    };
    assert_eq!(warnings(&fit(hierarchy, (weighted, rest()), &rows_of_weight(2.0)).unwrap()), []);
    let point = |g: &Trace| _ = g.plate("rows", ..).sample("z", Delta::new(g.param("at", (), 0.0)));
    assert_eq!(warnings(&fit(hierarchy, (point, rest()), &rows_of_weight(2.0)).unwrap()), []);
}
