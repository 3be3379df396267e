//! A small network with a prior on all its weights, as in NumPyro's `bnn`.

use sumout::Result;
use sumout::nn::Mlp;
use sumout::prelude::*;

use crate::{Random, assert_recovers};

fn model(m: &Trace) {
    let rows = m.plate("rows", ..);
    let powers = m.dim("powers", 2);
    let x = m.input("x", rows);
    m.prior("net", Normal::new(0.0, 1.0));
    let net = Mlp::new("net", powers, [m.dim("first", 4), m.dim("second", 4)], ());
    let mean = net.activation(Value::tanh).apply(Value::stack([x, x.square()], powers));
    let noise = m.sample("noise", HalfNormal::new(1.0));
    rows.observe("y", Normal::new(m.deterministic("mean", mean), noise), m.input("y", rows));
}

#[test]
fn it_finds_a_curve_and_is_unsure_beyond_the_data() -> Result<()> {
    let random = &mut Random::new(20);
    let x: Vec<f64> = (-30..30).map(|at| f64::from(at) / 20.0).collect();
    let curve: Vec<f64> = x.iter().map(|x| (2.5 * x).sin() + 0.3 * x).collect();
    let y: Vec<f64> = curve.iter().map(|mean| mean + 0.2 * random.normal()).collect();
    let data = Data::new().with("x", x).with("y", y);
    let draws = Nuts::new(model).chains(1).tune(200).draws(200).run(&data)?;
    assert_recovers(&draws, "mean", &curve, 0.15)?;
    assert_recovers(&draws, "noise", &[0.2], 0.03)?;

    let mut new = draws.posterior(model, &data)?.predict("rows", &Data::new().with("x", [0, 4]))?;
    let variances = new.variance("mean")?;
    assert!(variances[1] > 25.0 * variances[0], "{variances:?}");
    Ok(())
}
