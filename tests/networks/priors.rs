//! Layers under a prior, against the same networks written with sites.

use approx::assert_relative_eq;
use sumout::nn::{Linear, Mlp};
use sumout::prelude::*;
use sumout::{Density, ErrorKind, Guide};

use crate::common::{loss_and_gradients, normals};

const WIDTH: usize = 100;

fn data() -> Data<'static> {
    Data::new().with("x", normals(5 * 2, 1)).with("y", normals(5, 2))
}

/// Observes a `network` that is applied twice.
fn regression(m: &Trace, network: impl Fn(Value) -> Value) {
    let rows = m.plate("rows", ..);
    let x = m.input("x", (rows, m.dim("features", 2)));
    rows.observe("y", Normal::new(network(x) - network(-x), 1.0), m.input("y", rows));
}

fn with_layers(m: &Trace, width: usize) {
    let spread = m.sample("spread", LogNormal::new(0.0, 1.0));
    m.prior("net", Normal::new(0.0, spread));
    m.prior("net.2.bias", Laplace::new(1.0, 2.0));
    let network = Mlp::new("net", m.dim("features", 2), m.dim("hidden", width), ());
    regression(m, |x| network.apply(x));
}

fn by_hand(m: &Trace) {
    let features = m.dim("features", 2);
    let hidden = m.dim("hidden", 3);
    let each = Normal::new(0.0, m.sample("spread", LogNormal::new(0.0, 1.0)));
    let first = m.sample("net.0.weight", each.over((hidden, features)));
    let bias = m.sample("net.0.bias", each.over(hidden));
    let second = m.sample("net.2.weight", each.over(hidden));
    let last = m.sample("net.2.bias", Laplace::new(1.0, 2.0));
    regression(m, |x| (x.dot(first, features) + bias).relu().dot(second, hidden) + last);
}

#[test]
fn the_density_is_that_of_the_same_sites_by_hand() {
    let mut ours = Density::new(|m: &Trace| with_layers(m, 3)).build(&data()).unwrap();
    let mut theirs = Density::new(by_hand).build(&data()).unwrap();
    assert!(ours.coordinates().eq(theirs.coordinates()));
    let position = normals(ours.dimension(), 3);
    let [mut found, mut expected] = [position.clone(), position.clone()];
    let height = theirs.evaluate(&position, &mut expected).unwrap();
    assert_relative_eq!(ours.evaluate(&position, &mut found).unwrap(), height, epsilon = 1e-12);
    assert_relative_eq!(found[..], expected[..], epsilon = 1e-12);
}

/// The last layer's weights are uniform within ±1/√WIDTH.
fn assert_is_the_layers_start(weights: &[f64]) {
    let largest = weights.iter().fold(0.0, |most, own| own.abs().max(most));
    assert!((0.08..=0.1).contains(&largest), "{largest}");
}

#[test]
fn guides_and_samplers_start_where_the_layer_would() {
    fn check(guide: impl Guide, location: &str) {
        let mut fit = Svi::new(|m: &Trace| with_layers(m, WIDTH), guide).build(&data()).unwrap();
        assert_is_the_layers_start(&fit.value(location).unwrap());
        assert!(fit.run(2).unwrap().is_finite());
    }
    check(AutoDelta::new(), "net.2.weight");
    check(AutoNormal::new(), "net.2.weight.loc");
    check(AutoLowRank::new(2), "net.2.weight.loc");
    check(AutoMultivariateNormal::new(), "net.2.weight.loc");
    check(AutoFlow::new(), "net.2.weight.loc");

    let mut density = Density::new(|m: &Trace| with_layers(m, WIDTH)).build(&data()).unwrap();
    let span = density.coordinates().find(|(name, _)| *name == "net.2.weight").unwrap().1;
    let [first, second] = [0, 1].map(|seed| density.start(seed).unwrap());
    assert_is_the_layers_start(&first[span.clone()]);
    assert_ne!(first[span.clone()], second[span]);
}

#[test]
fn laplace_and_nuts_find_the_conjugate_posterior() {
    let model = |m: &Trace| {
        m.prior("", Normal::new(0.0, 1.0));
        let rows = m.plate("rows", ..);
        let mean = Linear::new("line", (), ()).without_bias().apply(m.input("x", rows));
        rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("x", [1.0, 2.0]).with("y", [2.0, 5.0]);
    // The posterior is N(2, 1/6).
    let mut fit = Svi::new(model, AutoLaplace::new()).fit(&data).unwrap();
    assert_relative_eq!(fit.value("line.weight.loc").unwrap()[0], 2.0, epsilon = 1e-3);
    assert_relative_eq!(fit.value("line.weight.scale").unwrap()[0].powi(-2), 6.0, epsilon = 1e-2);
    #[cfg(feature = "nuts")]
    {
        // 1,000 effective draws give a standard error of 0.013.
        let draws = sumout::Nuts::new(model).run(&data).unwrap();
        assert_relative_eq!(draws.mean("line.weight").unwrap()[0], 2.0, epsilon = 0.05);
    }
}

#[test]
fn a_guide_shares_the_models_draw_and_keeps_its_own_layers() {
    let fit_with = |is_by_hand: bool| {
        let line = || Linear::new("line", (), ()).without_bias();
        let model = move |m: &Trace| {
            let weight = if is_by_hand {
                m.sample("line.weight", Normal::new(0.0, 1.0))
            } else {
                m.prior("", Normal::new(0.0, 1.0));
                line().apply(1.0.into())
            };
            m.sample("z", Normal::new(weight, 1.0));
        };
        let guide = move |g: &Trace| {
            // The scale is so small that no draw shows in f32.
            let drawn = g.sample("line.weight", Normal::new(g.param("loc", (), 3.0), 1e-9));
            let weight = if is_by_hand { drawn } else { line().apply(1.0.into()) };
            let loc = Linear::new("encoder", (), ()).without_bias().apply(weight);
            g.sample("z", Normal::new(loc, 1e-9));
        };
        let mut fit = Svi::new(model, guide).build(&Data::new()).unwrap();
        fit.set("encoder.weight", 2.0).unwrap();
        loss_and_gradients(&mut fit)
    };
    assert_relative_eq!(fit_with(false)[1..], fit_with(true)[1..], max_relative = 1e-5);
}

#[test]
fn mistakes_name_the_prior() {
    fn unit() -> Normal {
        Normal::new(0.0, 1.0)
    }
    fn apply(m: &Trace) {
        m.factor("f", Linear::new("line", (), ()).apply(1.0.into()));
    }
    type Model = fn(&Trace);
    let mistakes: [(Model, Model, &str, ErrorKind); 6] = [
        (|m| (m.prior("lin", unit()), apply(m)).1, |_| (), "lin", ErrorKind::UnknownName),
        (|m| (apply(m), m.prior("line", unit())).1, |_| (), "line", ErrorKind::InvalidValue),
        (|m| m.prior("line", Bernoulli::new(0.5)), |_| (), "line", ErrorKind::InvalidValue),
        (|m| (0..2).for_each(|_| m.prior("a", unit())), |_| (), "a", ErrorKind::RepeatedName),
        (apply, |g| g.prior("line", unit()), "line", ErrorKind::UnsupportedGuide),
        (
            |m| (m.prior("line", unit()), apply(m)).1,
            |_| _ = Linear::new("line", (), ()).apply(1.0.into()),
            "line.weight",
            ErrorKind::UnsupportedGuide,
        ),
    ];
    for (model, guide, site, kind) in mistakes {
        let error = Svi::new(model, guide).build(&Data::new()).unwrap_err();
        assert_eq!((error.site(), error.kind()), (Some(site), kind), "{error}");
    }
}
