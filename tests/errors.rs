//! The wording of errors: each names the site, the cause and the fix, and has the user's line.

mod common;

use expect_test::{Expect, expect};
use sumout::prelude::*;
use sumout::{Error, Guide, condition};

#[track_caller]
fn check(error: Error, expected: Expect) {
    let location = error.location().unwrap();
    assert_eq!(location.file(), file!());
    let message = format!("{error:?}")
        .replace(&format!(" ({}:{})", file!(), location.line()), "")
        .replace(&format!("line {}", location.line() - 1), "the line above");
    expected.assert_eq(&common::wrapped(&message));
}

/// The error of building the fit, or else of its first step.
fn failure(model: impl Fn(&Trace), guide: impl Guide, data: Data) -> Error {
    match Svi::new(model, guide).build(&data) {
        Ok(mut fit) => fit.step().unwrap_err(),
        Err(error) => error,
    }
}

fn heights(m: &Trace) {
    let people = m.plate("people", 3);
    let mean = m.sample("mean", Normal::new(0.0, 1.0));
    people.observe("height", LogNormal::new(mean, 1.0), m.input("height", people));
}

#[test]
fn a_reduction_over_a_missing_dimension() {
    let model = |m: &Trace| {
        m.factor("total", m.param("w", m.dim("features", 2), 0.0).sum(m.dim("rows", 2)))
    };
    check(
        failure(model, (), Data::new()),
        expect![[r#"
            DimensionMismatch: this value lacks `rows`; its dimensions are `features`. Use
              one of those, or `broadcast` it first
        "#]],
    );
}

#[test]
fn a_repeated_site_name() {
    let model = |m: &Trace| {
        m.sample("x", Normal::new(0.0, 1.0));
        m.sample("x", Normal::new(0.0, 1.0));
    };
    check(
        failure(model, AutoDelta::new(), Data::new()),
        expect![[r#"
            RepeatedName: `x`: this name is already used on the line above; rename one, and
              in a loop use a plate or number the names
        "#]],
    );
}

#[test]
fn wrong_inputs() {
    let with = |name: &str, values: &[f64]| {
        failure(heights, AutoDelta::new(), Data::new().with(name, values))
    };
    check(
        with("Height", &[1.0; 3]),
        expect![[r#"
            MissingInput: `height`: the data lack this input (they have `Height`); add it
              with `.with("height", ..)`
        "#]],
    );
    check(
        with("height", &[1.0; 2]),
        expect![[r#"
            InvalidInput: `height`: it has 2 elements, but needs 3 (`people` 3); resize the
              input or the dimension
        "#]],
    );
    check(
        with("height", &[1.0, f64::NAN, 1.0]),
        expect![[r#"
            InvalidObservation: `height` at people 1: the observation is NaN, but must be
              above 0; leave out missing values with `.mask(m.present(..))`
        "#]],
    );
    check(
        with("height", &[1.0, 1.0, -0.1]),
        expect![[r#"
            InvalidObservation: `height` at people 2: the observation is -0.1, but must be
              above 0; correct or mask it, or choose another distribution
        "#]],
    );
    assert_eq!(with("height", &[1.0, 1.0, -0.1]).row(), [("people".to_owned(), 2)]);
}

#[test]
fn an_index_out_of_range() {
    let model = |m: &Trace| {
        let groups = m.dim("groups", 2);
        let rows = m.plate("rows", ..);
        rows.factor("effect", m.param("b", groups, 0.0).at(m.indices("group", rows, groups)));
    };
    check(
        failure(model, (), Data::new().with("group", [1, 2])),
        expect![[r#"
            InvalidInput: `group` at rows 1: it is 2, but an index must be one of the 2
              positions along `groups`, counted from 0
        "#]],
    );
}

#[test]
fn nan_in_a_covariate() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        rows.observe("y", Normal::new(m.param("slope", (), 1.0) * m.input("x", rows), 1.0), 0.0);
    };
    check(
        failure(model, (), Data::new().with("x", [1.0, f64::NAN])),
        expect![[r#"
            InvalidParameter: `y` at rows 1: its `loc` is NaN, but must be a number; check
              `slope` and `x`, which it is computed from, for missing values first
        "#]],
    );
}

#[test]
fn guides_that_do_not_fit_the_model() {
    let data = || Data::new().with("height", [1.0; 3]);
    check(
        failure(heights, (), data()),
        expect![[r#"
            UnguidedLatent: `mean`: this latent is not in the guide, and cannot be summed
              out, since it does not take one of finitely many values; sample it in the
              guide, or if it is several discrete values put them in a plate
        "#]],
    );
    check(
        failure(heights, |g: &Trace| _ = g.sample("mean", Flat::new(Constraint::Real)), data()),
        expect![[r#"
            UnsupportedGuide: `mean`: a guide must draw this site, and its distribution has
              no sampler; use another, or give it a `draw`
        "#]],
    );
    check(
        failure(
            heights,
            |g: &Trace| _ = g.plate("people", 3).sample("mean", Delta::new(1.0)),
            data(),
        ),
        expect![[r#"
            DimensionMismatch: `mean`: the model gives it plates none and event dimensions
              none, but the guide gives it plates `people` and event dimensions none; use
              the same plates, and `over` for event dimensions
        "#]],
    );
    let positive = |m: &Trace| _ = m.sample("rate", HalfNormal::new(1.0));
    check(
        failure(
            positive,
            |g: &Trace| _ = g.sample("rate", Delta::new(g.param("at", (), -1.0))),
            data(),
        ),
        expect![[r#"
            NotFinite: `rate`: the guide drew -1, but in the model it must be 0 or above;
              give the guide the same support
        "#]],
    );
    check(
        failure(condition(heights, ["maen"]), (), data()),
        expect![[r#"
            UnknownName: `maen`: the model samples no site of this name to condition on; its
              sites are `mean` and `height`
        "#]],
    );
}

#[test]
fn invalid_parameters() {
    check(
        failure(|m| _ = m.observe("y", Normal::new(0.0, -1.0), 0.0), (), Data::new()),
        expect![[r#"
            InvalidParameter: `y`: its `scale` is -1, but must be above 0; correct it
        "#]],
    );
    let model = |m: &Trace| {
        let rows = m.plate("rows", 3);
        rows.observe("y", Bernoulli::new(m.param("p", rows, 0.75 * rows.dim().positions())), 1.0);
    };
    check(
        failure(model, (), Data::new()),
        expect![[r#"
            InvalidParameter: `y` at rows 2: its `probs` is 1.5, but must be from 0 to 1;
              check `p`, which it is computed from
        "#]],
    );
    check(
        failure(|m| m.factor("f", m.param_in("s", (), 0.0, Constraint::Positive)), (), Data::new()),
        expect![[r#"
            InvalidParameter: `s`: its start must be above 0; start it from another value
        "#]],
    );
}

#[test]
fn an_enumeration_too_large_to_hold() {
    let model = |m: &Trace| {
        let mut total = Value::from(0.0);
        for at in 0..40 {
            total += m.sample(&format!("x{at:02}"), Bernoulli::new(0.5));
        }
        m.observe("y", Normal::new(total, 1.0), 7.0);
    };
    check(
        failure(model, (), Data::new()),
        expect![[r#"
            TooLarge: `x00`: summing out needs a table of 1.100e12 joint values of `x00`,
              `x01`, `x02`, `x03`, `x04`, `x05`, `x06` and 33 more, and the limit is
              268435456; let fewer discrete sites meet in one site, or give them fewer
              values
        "#]],
    );
}

#[test]
fn impossible_evidence() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let z = rows.sample("z", Bernoulli::new(m.param("p", (), 0.5)));
        rows.observe("y", Uniform::new(z, z + 1.0), m.input("y", rows));
    };
    let mut fit = Svi::new(model, ()).build(&Data::new().with("y", [0.5, 1.5, 2.5])).unwrap();
    assert_eq!(fit.loss().unwrap(), f64::INFINITY);
    check(
        fit.step().unwrap_err(),
        expect![[r#"
            NotFinite: `y` at rows 2: summed over their discrete values, `z` and `y` have
              log probability -inf; no value that is allowed explains the data, so allow
              more or mask this element
        "#]],
    );
    assert_eq!(fit.posterior().marginals("z").unwrap_err(), fit.step().unwrap_err());
    assert_eq!(fit.posterior().most_likely("z").unwrap_err(), fit.step().unwrap_err());
}

#[test]
fn a_failed_step_names_its_site_and_changes_nothing() {
    let model = |m: &Trace| {
        let x = m.param("x", (), 1.0);
        m.observe("before", Normal::new(x, 1.0), 3.0);
        m.factor(
            "root",
            (x * m.input("gate", ())).abs().sqrt() + (x - x.detach() + m.input("gate", ())).sqrt(),
        );
        m.observe("after", Normal::new(x, 1.0), 4.0);
    };
    let build = || Svi::new(model, ()).build(&Data::new().with("gate", 1.0)).unwrap();
    let mut steady = build();
    let mut troubled = build();
    steady.run(6).unwrap();
    troubled.run(3).unwrap();
    troubled.set_data(&Data::new().with("gate", 0.0)).unwrap();
    check(
        troubled.step().unwrap_err(),
        expect![[r#"
            NotFinite: `root`: its gradient in the parameter `x` is not finite; look for a
              square root or logarithm of 0, or lower the learning rate
        "#]],
    );
    troubled.set_data(&Data::new().with("gate", 1.0)).unwrap();
    troubled.run(3).unwrap();
    assert_eq!(troubled.steps(), 6);
    assert_eq!(troubled.value("x").unwrap(), steady.value("x").unwrap());
}

#[test]
fn a_value_from_another_trace() {
    let kept = std::cell::Cell::new(None);
    let model =
        |m: &Trace| m.factor("f", kept.replace(Some(m.param("x", (), 0.0))).unwrap_or(0.0.into()));
    Svi::new(model, ()).build(&Data::new()).unwrap();
    check(
        failure(model, (), Data::new()),
        expect![[r#"
            InvalidValue: `f`: this value was not made by this run of the model, on this
              thread; make it inside the model
        "#]],
    );
}

#[test]
fn a_start_that_does_not_fit_its_site() {
    let model = |m: &Trace| _ = m.plate("rows", 3).sample("spread", HalfNormal::new(1.0));
    check(
        failure(model, AutoDelta::new().start_at("spread", [1, 2]), Data::new()),
        expect![[r#"
            InvalidInput: `spread`: it has 2 elements, but needs 3 (`rows` 3); resize the
              input or the dimension
        "#]],
    );
    check(
        failure(model, AutoNormal::new().start_at("spread", -1), Data::new()),
        expect![[r#"
            InvalidParameter: `spread`: its `start` is -1, but must be 0 or above; correct
              it
        "#]],
    );
}

#[test]
fn an_infinite_weight_even_where_the_log_probability_is_zero() {
    let model = |m: &Trace| _ = m.scale(m.input("weight", ())).sample("z", Bernoulli::new(0.5));
    check(
        failure(model, (), Data::new().with("weight", f64::INFINITY)),
        expect![[r#"
            InvalidParameter: `z`: its `weight` is inf, but must be finite, and 0 or above;
              check `weight`, which it is computed from
        "#]],
    );
}
