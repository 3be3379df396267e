//! Submodels under prefixes, against the same names written out.

use sumout::nn::{Gru, Linear, Mlp};
use sumout::prelude::*;
use sumout::{ErrorKind, Result, WarningKind, condition};

use super::{assert_refused, assert_same, build};

/// It declares every kind of name, each after `stem`.
fn submodel(m: &Trace, stem: &str, shared: Value, size: usize) {
    let name = |own: &str| format!("{stem}{own}");
    let states = m.plate(&name("states"), size);
    let next = states.alias(&name("next"));
    let rows = m.plate(&name("rows"), ..);
    let batch = rows.subsample(&name("batch"), 2);
    let time = batch.plate(&name("time"), 2);
    let scale = m.param_in(&name("noise"), (), 1.0, Constraint::Positive);
    let means = states.sample_non_centered(&name("means"), Normal::new(shared, 2.0));
    let extra = batch.sample(&name("extra"), Binomial::new(2.0, 0.3));
    let moves = m.param(&name("moves"), (states, next), 0.0);
    let z = time
        .scan(next.index(0), |z| time.sample(&name("z"), Categorical::logits(moves.at(z), next)));
    let x = m.input(&name("x"), rows).at(batch);
    let x = batch.impute(&name("x"), Normal::new(0.0, 1.0), x);
    let units = m.dim(&name("units"), 2);
    let hidden = Gru::new(&name("gru"), units, units).step(x.broadcast(units), units.constant(0));
    let shift = Mlp::new(&name("net"), units, units, ()).apply(hidden);
    let mean = m.deterministic(&name("mean"), means.at(z) + extra + shift);
    let y = m.input(&name("y"), (rows, time)).at(batch);
    time.mask(m.present(&name("y"), (rows, time)).at(batch)).observe(
        &name("y"),
        Normal::new(mean, scale),
        y,
    );
    m.factor(&name("penalty"), -scale);
}

fn prefixed(m: &Trace) {
    let shared = m.sample("shared", Normal::new(0.0, 1.0));
    m.prefixed("a", |m| {
        submodel(m, "", shared, 2);
        m.prefixed("b", |m| submodel(m, "", shared, 3));
    });
    m.observe("after", Normal::new(shared, 1.0), 0.5);
}

fn written_out(m: &Trace) {
    let shared = m.sample("shared", Normal::new(0.0, 1.0));
    submodel(m, "a.", shared, 2);
    submodel(m, "a.b.", shared, 3);
    m.observe("after", Normal::new(shared, 1.0), 0.5);
}

#[test]
fn a_prefix_is_the_same_as_writing_it_before_every_name() -> Result<()> {
    let data = Data::new().with("a.x", [0.5, f64::NAN, 1.0]).with("a.b.x", [f64::NAN, 0.1]);
    let data = data.with("a.y", [1.0, 2.0, 0.0, f64::NAN, 3.0, 1.0]).with("a.b.y", [1, 0, 2, 4]);
    let answers = |model: fn(&Trace)| -> Result<(Vec<String>, Vec<f64>)> {
        let mut fit = Svi::new(model, AutoNormal::new()).freeze("a.b").build(&data)?;
        let mut numbers = vec![fit.run(5)?];
        numbers.extend(fit.position()?);
        let new = Data::new().with("a.x", [2.0]);
        numbers.extend(fit.posterior().predict("a.rows", &new)?.predictive("a.y")?.to_vec());
        let mut names: Vec<String> = fit.coordinates().map(|(name, _)| name.to_owned()).collect();
        names.push(fit.posterior().sites()?.to_string());
        Ok((names, numbers))
    };
    assert_eq!(answers(prefixed)?, answers(written_out)?);
    Ok(())
}

#[test]
fn a_layer_takes_the_prefix_where_it_is_made() -> Result<()> {
    let model = |m: &Trace| {
        let one = Value::from(1.0);
        let shared = Linear::new("shared", (), ()).without_bias();
        for prefix in ["a", "b"] {
            let own = m.prefixed(prefix, |m| {
                m.factor("f", shared.apply(one));
                Linear::new("own", (), ()).without_bias()
            });
            m.factor(prefix, own.apply(one));
        }
    };
    let fit = build(model, &Data::new())?;
    let names: Vec<&str> = fit.coordinates().map(|(name, _)| name).collect();
    assert_eq!(names, ["shared.weight", "a.own.weight", "b.own.weight"]);
    Ok(())
}

#[test]
fn a_prior_on_layers_stays_within_its_prefix() -> Result<()> {
    let model = |m: &Trace| {
        for prefix in ["a", "ab"] {
            m.prefixed(prefix, |m| {
                if prefix == "a" {
                    m.prior("", Normal::new(0.0, 1.0));
                }
                m.factor("f", Linear::new("line", (), ()).without_bias().apply(1.0.into()));
            });
        }
    };
    let fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
    let names: Vec<&str> = fit.coordinates().map(|(name, _)| name).collect();
    assert_eq!(names, ["ab.line.weight", "a.line.weight.loc", "a.line.weight.scale"]);
    Ok(())
}

#[test]
fn guides_and_conditions_use_the_same_prefixes() -> Result<()> {
    let story = |m: &Trace| {
        let a = m.sample("a", Normal::new(0.0, 1.0));
        m.sample("b", Normal::new(a, 1.0));
        m.sample("y", Exponential::new(1.0));
    };
    let model =
        |m: &Trace| ["p", "q"].into_iter().for_each(|p| m.prefixed(p, condition(story, ["y"])));
    let prior = |g: &Trace| {
        g.sample_jointly(["a"], Normal::new(0.0, 1.0).over(g.dim("one", 1)));
        g.sample("b", Normal::new(g.drawn("a"), 1.0));
    };
    let guide = |g: &Trace| ["p", "q"].into_iter().for_each(|p| g.prefixed(p, prior));
    let data = Data::new().with("p.y", 2.0).with("q.y", 5.0);
    let mut fit = Svi::new(model, guide).precision(Precision::F64).build(&data)?;
    assert_same(&[fit.loss()?], &[7.0]);
    Ok(())
}

#[test]
fn clashes_are_reported_by_their_full_names() -> Result<()> {
    let coin = |m: &Trace| _ = m.sample("coin", Bernoulli::new(0.5));
    let twice = |m: &Trace| (0..2).for_each(|_| m.prefixed("a", coin));
    let error = assert_refused(twice, &Data::new(), "already used");
    assert_eq!((error.kind(), error.site()), (ErrorKind::RepeatedName, Some("a.coin")));
    assert_refused(|m| m.prefixed("", coin), &Data::new(), "prefix is empty");

    // The guide's name for the centre of `level` is the model's for a parameter.
    let model = |m: &Trace| {
        m.sample("level", Normal::new(m.prefixed("level", |m| m.param("loc", (), 0.0)), 1.0));
    };
    let fit = Svi::new(model, AutoNormal::new()).build(&Data::new())?;
    assert_eq!(fit.warnings()[0].kind(), WarningKind::Ambiguous);
    assert!(fit.warnings()[0].to_string().contains("`level.loc`"));
    Ok(())
}
