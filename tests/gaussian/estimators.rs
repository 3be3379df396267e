//! A model with marks, and the same with its integrals taken by hand, under each way to fit.

use sumout::prelude::*;

use crate::common::{device, loss_and_gradients, normals};
use crate::dense::assert_close;

fn model(m: &Trace, is_marked: bool) {
    let rows = m.plate("rows", ..);
    let spread = m.sample("spread", LogNormal::new(0.0, 1.0));
    let is_high = rows.sample("is_high", Bernoulli::new(0.4));
    let y = m.input("y", rows);
    if is_marked {
        let top = m.sample("top", Normal::new(1.0, 2.0).summed_out());
        let middle = m.sample("middle", Normal::new(top, 1.0));
        let own = rows.sample("own", Normal::new(middle + is_high, spread).summed_out());
        rows.observe("y", Normal::new(own, 0.5), y);
    } else {
        // These integrate to 1, and leave the guide the same random streams.
        m.sample("top", Normal::new(0.0, 1.0).summed_out());
        rows.sample("own", Normal::new(0.0, 1.0).summed_out());
        let middle = m.sample("middle", Normal::new(1.0, 5f64.sqrt()));
        rows.observe("y", Normal::new(middle + is_high, (spread.square() + 0.25).sqrt()), y);
    }
}

/// It leaves the class to the model, enumerates it, or draws it.
fn guide(g: &Trace, way: usize) {
    g.sample("spread", LogNormal::new(g.param("a", (), 0.1), 0.3));
    g.sample("middle", Normal::new(g.param("b", (), 0.2), g.param("c", (), -1.0).exp()));
    let class = Bernoulli::logits(g.param("d", (), 0.3));
    match way {
        1 => _ = g.plate("rows", ..).sample("is_high", class),
        2 => _ = g.plate("rows", ..).sample("is_high", class.sampled()),
        _ => {}
    }
}

fn data() -> Data<'static> {
    Data::new().with("y", normals(9, 1))
}

#[test]
fn each_estimator_has_the_same_mean() {
    const PARTICLES: usize = 40_000;
    for (way, estimator) in [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (0, 2)] {
        let [marked, by_hand] = [true, false].map(|is_marked| {
            let svi = Svi::new(move |m: &Trace| model(m, is_marked), |g: &Trace| guide(g, way));
            let svi = match estimator {
                1 => svi.exact_kl(),
                2 => svi.importance_weighted(3),
                _ => svi,
            };
            let svi = svi.particles(PARTICLES).device(device());
            loss_and_gradients(&mut svi.build(&data()).unwrap())
        });
        // With the same draws they agree to rounding, but a closed form needs no draw.
        let tolerance = if estimator == 1 { 0.01 } else { 1e-3 };
        assert_close(&format!("{way}, {estimator}"), &marked, &by_hand, tolerance);
    }
}

#[test]
fn queries_of_the_other_sites_are_the_same() {
    let other = Data::new().with("y", normals(4, 2));
    let [marked, by_hand] = [true, false].map(|is_marked| {
        let svi = Svi::new(move |m: &Trace| model(m, is_marked), |g: &Trace| guide(g, 0));
        let mut fit = svi.device(device()).build(&data()).unwrap();
        let mut all = vec![fit.posterior().elbo().unwrap()];
        all.extend(fit.posterior().marginals("is_high").unwrap().iter());
        all.extend(fit.posterior().most_likely("is_high").unwrap().iter().map(|&own| own as f64));
        all.extend(fit.posterior().loo("y").unwrap().pointwise.iter());
        all.extend(fit.posterior().resampled(2000).unwrap().mean("middle").unwrap().iter());
        all.push(fit.posterior_on(&other).unwrap().elbo().unwrap());
        all.extend(fit.posterior_on(&other).unwrap().marginals("is_high").unwrap().iter());
        let mut prediction = fit.posterior().predict("rows", &other).unwrap();
        all.extend(prediction.marginals("is_high").unwrap().iter());
        all
    });
    assert_close("it", &marked, &by_hand, 1e-3);
}

#[test]
fn held_out_scores_are_the_same() {
    let [marked, by_hand] = [true, false].map(|is_marked| {
        let svi = Svi::new(move |m: &Trace| model(m, is_marked), |g: &Trace| guide(g, 0));
        let mut fit = svi.device(device()).build(&data()).unwrap();
        let new = Data::new().with("y", [-1.0, 0.5, 3.0]);
        let mut prediction = fit.posterior().with_draws(20_000).predict("rows", &new).unwrap();
        prediction.log_predictive_density("y").unwrap()
    });
    assert_close("it", &marked, &by_hand, 0.03);
}
