//! A loop of the user's own, against the fit's own steps.

use approx::assert_abs_diff_eq;
use sumout::ErrorKind;
use sumout::prelude::*;

use crate::common::{device, normals};

const RATE: f64 = 0.002;

/// It has a parameter of each kind: global, updated by rows, frozen, and of a scored site.
fn model(m: &Trace) {
    let rows = m.plate("rows", 12);
    let sides = m.dim("sides", 2);
    let batch = rows.subsample("batch", 4);
    let mean = m.sample("mean", Normal::new(m.param("prior", (), 0.5), 1.0));
    let count = m.sample("count", Poisson::new(2.0));
    let level = batch.sample("level", Normal::new(mean, 1.0).over(sides));
    let y = m.input("y", (rows, sides)).at(batch);
    batch.observe("y", Normal::new(level + 0.1 * count, 1.0).over(sides), y);
}

fn built() -> Fit {
    let count = |g: &Trace| {
        g.sample("count", Poisson::new(g.param_in("rate", (), 3.0, Constraint::Positive)));
    };
    let svi = Svi::new(model, (count, AutoNormal::new())).optimizer(Sgd::new(RATE)).freeze("prior");
    svi.device(device()).build(&Data::new().with("y", normals(24, 0))).unwrap()
}

#[test]
fn gradient_descent_by_hand_takes_the_steps_of_sgd() {
    let mut stepped = built();
    let mut by_hand = built();
    let mut position = by_hand.position().unwrap();
    let mut gradient = vec![f64::NAN; position.len()];
    for _ in 0..30 {
        let loss = by_hand.next_gradient(&mut gradient).unwrap();
        assert_abs_diff_eq!(loss, stepped.step().unwrap(), epsilon = 1e-2);
        for (x, slope) in position.iter_mut().zip(&gradient) {
            *x -= RATE * slope;
        }
        by_hand.set_position(&position).unwrap();
    }
    assert_abs_diff_eq!(position[..], stepped.position().unwrap()[..], epsilon = 1e-4);

    let means = [by_hand, stepped].map(|mut fit| fit.posterior().mean("level").unwrap());
    assert_abs_diff_eq!(means[0][..], means[1][..], epsilon = 1e-4);
}

#[test]
fn coordinates_name_the_parts_of_a_position() {
    let mut fit = built();
    let levels: Vec<f64> = (0..24).map(f64::from).collect();
    fit.set("level.loc", &levels).unwrap();
    let position = fit.position().unwrap();
    let part = |name: &str| &position[fit.coordinates().find(|own| own.0 == name).unwrap().1];
    assert_eq!(part("level.loc"), levels);
    assert_abs_diff_eq!(part("rate")[0], 3f64.ln(), epsilon = 1e-6);
    assert_eq!(fit.coordinates().last().unwrap().1.end, position.len());
}

#[test]
fn a_position_that_is_refused_changes_nothing() {
    let mut fit = built();
    let before = fit.position().unwrap();
    assert_eq!(fit.set_position(&before[1..]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(fit.next_gradient(&mut []).unwrap_err().kind(), ErrorKind::InvalidInput);
    for bad in [f64::NAN, f64::INFINITY, 1e39] {
        let mut position = vec![0.0; before.len()];
        position[before.len() - 1] = bad;
        let error = fit.set_position(&position).unwrap_err();
        assert_eq!(error.site(), Some("level.scale"));
        assert_eq!(error.row(), [("rows".into(), 11), ("sides".into(), 1)]);
    }
    assert_eq!(fit.position().unwrap(), before);
}

#[test]
fn a_gradient_that_is_not_finite_is_traced_to_its_site() {
    let model = |m: &Trace| m.factor("root", m.param("x", (), 0.0).sqrt());
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    assert_eq!(fit.next_gradient(&mut [0.0]).unwrap_err().site(), Some("root"));
    fit.set_position(&[4.0]).unwrap();
    let mut gradient = [0.0];
    assert_eq!(fit.next_gradient(&mut gradient).unwrap(), -2.0);
    assert_eq!(gradient, [-0.25]);
}

#[test]
fn marginals_follow_a_new_position() {
    let model = |m: &Trace| _ = m.sample("coin", Bernoulli::logits(m.param("logit", (), 0.0)));
    let mut fit = Svi::new(model, ()).build(&Data::new()).unwrap();
    assert_abs_diff_eq!(fit.posterior().marginals("coin").unwrap()[1], 0.5, epsilon = 1e-6);
    fit.set_position(&[3f64.ln()]).unwrap();
    assert_abs_diff_eq!(fit.posterior().marginals("coin").unwrap()[1], 0.75, epsilon = 1e-6);
}

#[test]
fn a_checkpoint_goes_on_with_the_same_draws() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("loop.safetensors");
    let model = |m: &Trace| _ = m.sample("x", Normal::new(0.0, 1.0));
    let svi = Svi::new(model, AutoNormal::new());
    let mut fit = svi.build(&Data::new()).unwrap();
    let first = fit.next_gradient(&mut [0.0; 2]).unwrap();
    fit.save(&path).unwrap();
    let second = fit.next_gradient(&mut [0.0; 2]).unwrap();
    assert_ne!(first, second);
    let mut resumed = svi.resume(&path, &Data::new()).unwrap();
    assert_eq!(resumed.next_gradient(&mut [0.0; 2]).unwrap(), second);
}
