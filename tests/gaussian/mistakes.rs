//! What cannot be summed out or factorised, and what the error says.

use expect_test::{Expect, expect};
use sumout::Guide;
use sumout::gp::Kernel;
use sumout::prelude::*;

use crate::common::{device, normals, wrapped};
use crate::shapes::{grouped, series};

/// Checks the error of building the fit, or else of its first step, with the line that it names.
#[track_caller]
fn check(model: impl Fn(&Trace), guide: impl Guide, data: &Data, expected: Expect) {
    let error = match Svi::new(model, guide).device(device()).build(data) {
        Ok(mut fit) => fit.step().unwrap_err(),
        Err(error) => error,
    };
    let line = error.location().unwrap().line();
    let source = include_str!("mistakes.rs").lines().nth(line as usize - 1).unwrap().trim();
    let message = error.to_string().replace(&format!(" ({}:{line})", file!()), "");
    expected.assert_eq(&format!("{}at {source}\n", wrapped(&message)));
}

fn standard() -> impl Distribution {
    Normal::new(0.0, 1.0).summed_out()
}

/// The plate of rows, with an effect at each, and `x`.
fn effects(m: &Trace) -> (Plate, Value, Value) {
    let groups = m.plate("groups", 4);
    let rows = m.plate("rows", ..);
    let b = groups.sample("b", standard());
    (rows, b.at(m.indices("group", rows, groups)), m.input("x", rows))
}

#[test]
fn a_use_that_is_not_linear() {
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        let bent = b.tanh();
        rows.observe("x", Normal::new(1.0 + bent, 1.0), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but this line is not linear in it; it may be added,
          looked up, and multiplied by anything that is not summed out with it.
          Otherwise remove `summed_out`
        at let bent = b.tanh();
    "#]],
    );
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        let product = m.sample("a", standard()) * b;
        rows.observe("x", Normal::new(product, 1.0), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but this line is not linear in it; it may be added,
          looked up, and multiplied by anything that is not summed out with it.
          Otherwise remove `summed_out`
        at let product = m.sample("a", standard()) * b;
    "#]],
    );
}

#[test]
fn a_use_outside_the_mean_of_a_normal() {
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.observe("x", Normal::new(0.0, b.exp()), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but the spread of `x` depends on it; it may enter only
          the means of normal sites, so change `x`, or remove `summed_out`
        at rows.observe("x", Normal::new(0.0, b.exp()), x);
    "#]],
    );
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.observe("x", StudentT::new(4.0, b, 1.0), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but the StudentT `x` depends on it; it may enter only the
          means of normal sites, so change `x`, or remove `summed_out`
        at rows.observe("x", StudentT::new(4.0, b, 1.0), x);
    "#]],
    );
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.mask(b.lt(0.0)).observe("x", Normal::new(0.0, 1.0), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but a mask or a weight of `x` depends on it; it may enter
          only the means of normal sites, so change `x`, or remove `summed_out`
        at rows.mask(b.lt(0.0)).observe("x", Normal::new(0.0, 1.0), x);
    "#]],
    );
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.factor("penalty", -(b - x).square());
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but the factor `penalty` depends on it; it may enter only
          the means of normal sites, so change `penalty`, or remove `summed_out`
        at rows.factor("penalty", -(b - x).square());
    "#]],
    );
}

#[test]
fn a_mark_where_it_has_no_meaning() {
    let model = |m: &Trace| {
        m.sample("rate", Gamma::new(2.0, 1.0).summed_out());
    };
    check(
        model,
        (),
        &Data::new(),
        expect![[r#"
        `rate`: only a `Normal`, a `MultivariateNormal` or a `TruncatedNormal` can be
          integrated out; remove `summed_out`, or sample a normal and compute this from
          it
        at m.sample("rate", Gamma::new(2.0, 1.0).summed_out());
    "#]],
    );
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.observe("x", Normal::new(b, 1.0), x);
    };
    let guide = |g: &Trace| {
        g.plate("groups", 4).sample("b", Normal::new(0.0, 1.0));
    };
    check(
        model,
        guide,
        &grouped(),
        expect![[r#"
        `b`: the model integrates it out, so the guide has nothing to draw; remove it
          from the guide, or remove `summed_out` from the model
        at g.plate("groups", 4).sample("b", Normal::new(0.0, 1.0));
    "#]],
    );
}

#[test]
fn crossed_effects_that_are_too_large() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let [user, film] = [("user", 50_000), ("film", 20_000)].map(|(name, size)| {
            let plate = m.plate(&format!("{name}s"), size);
            plate.sample(name, standard()).at(m.indices(&format!("its {name}"), rows, plate))
        });
        rows.observe("y", Normal::new(user + film, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("its user", [0, 1]).with("its film", [5, 5]).with("y", [1, 2]);
    check(
        model,
        (),
        &data,
        expect![[r#"
        `film`: it is summed out, but this line ties the elements of `films` together,
          so its 20000 numbers must be held as one vector, and the limit is 2000. If
          groups are nested, look each one's parent up by an index of the groups; carry
          a series in a scan; or remove `summed_out` from one of the crossed effects
        at rows.observe("y", Normal::new(user + film, 1.0), m.input("y", rows));
    "#]],
    );
}

#[test]
fn crossed_effects_that_the_data_make_too_large() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let [user, film] = ["user", "film"].map(|name| {
            let plate = m.plate(&format!("{name}s"), ..);
            plate.sample(name, standard()).at(m.indices(&format!("its {name}"), rows, plate))
        });
        rows.observe("y", Normal::new(user + film, 1.0), m.input("y", rows));
    };
    let data = Data::new().with("its user", [0, 1]).with("its film", [5, 5]).with("y", [1, 2]);
    check(
        model,
        (),
        &data.size("users", 50_000).size("films", 20_000),
        expect![[r#"
        `film`: it is summed out, but this line ties the elements of `films` together,
          so its 20000 numbers must be held as one vector, and the limit is 2000. If
          groups are nested, look each one's parent up by an index of the groups; carry
          a series in a scan; or remove `summed_out` from one of the crossed effects
        at rows.observe("y", Normal::new(user + film, 1.0), m.input("y", rows));
    "#]],
    );
}

#[test]
fn a_switch_at_each_step() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let level = time.scan(Value::from(0.0), |level| {
            let jumps = time.sample("jumps", Bernoulli::new(0.1));
            time.sample("level", Normal::new(level, jumps.select(5.0, 0.1)).summed_out())
        });
        time.observe("x", Normal::new(level, 1.0), m.input("x", time));
    };
    check(
        model,
        (),
        &series(9),
        expect![[r#"
        `level`: it is summed out, and so is `jumps`, which switches `level` at each
          element of `time`. Their joint sum has too many terms; have one `jumps` for
          each whole group or sequence, or remove `summed_out`
        at time.sample("level", Normal::new(level, jumps.select(5.0, 0.1)).summed_out())
    "#]],
    );
}

#[test]
fn a_minibatch_that_splits_a_group() {
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        let batch = rows.subsample("batch", 3);
        batch.observe("x", Normal::new(b.at(batch), 1.0), x.at(batch));
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `b`: it is summed out, but `x` depends on it from inside the minibatch `batch`,
          which would bias the loss; use all rows, or subsample whole groups
        at let b = groups.sample("b", standard());
    "#]],
    );
}

#[test]
fn a_truncated_normal_beside_another() {
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        let a = m.sample("a", TruncatedNormal::new(0.0, 1.0, 0.0, 2.0).summed_out());
        rows.observe("x", Normal::new(a + b, 1.0), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `a`: a truncated normal can be summed out only by itself: no site may read two
          of its elements, or one beside another site that is summed out. Remove
          `summed_out` from the others, or from this
        at let a = m.sample("a", TruncatedNormal::new(0.0, 1.0, 0.0, 2.0).summed_out());
    "#]],
    );
}

#[test]
fn a_scale_below_zero() {
    let model = |m: &Trace| {
        let (rows, b, x) = effects(m);
        rows.observe("x", Normal::new(b, m.param("noise", (), -1.0)), x);
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `x`: its `scale` is -1, but must be above 0; check `noise`, which it is computed
          from
        at rows.observe("x", Normal::new(b, m.param("noise", (), -1.0)), x);
    "#]],
    );
    let model = |m: &Trace| {
        let b = m.sample("b", Normal::new(0.0, m.param("spread", (), -1.0)).summed_out());
        m.observe("x", Normal::new(b, 1.0), 0.5);
    };
    check(
        model,
        (),
        &Data::new(),
        expect![[r#"
        `b`: its `scale` is -1, but must be above 0; check `spread`, which it is
          computed from
        at let b = m.sample("b", Normal::new(0.0, m.param("spread", (), -1.0)).summed_out());
    "#]],
    );
}

#[test]
fn a_gap_that_is_not_masked() {
    let model = |m: &Trace| {
        let (rows, b, _) = effects(m);
        rows.observe("y", Normal::new(b, 1.0), m.input("y", rows));
    };
    check(
        model,
        (),
        &grouped(),
        expect![[r#"
        `y` at rows 4: the observation is NaN, but must be a finite number; leave out
          missing values with `.mask(m.present(..))`
        at rows.observe("y", Normal::new(b, 1.0), m.input("y", rows));
    "#]],
    );
}

#[test]
fn a_matrix_that_is_not_positive_definite() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", 2);
        let tests = m.dim("tests", 3);
        let others = tests.alias("others");
        let tie = m.param("tie", (), -0.3) * (1.0 + rows.positions());
        let covariance = tests.positions().eq(others.positions()).select(1.0, tie);
        let y = MultivariateNormal::from_covariance(0.0, covariance, tests, others);
        rows.observe("y", y, m.input("y", (rows, tests)));
    };
    check(
        model,
        (),
        &Data::new().with("y", normals(6, 1)),
        expect![[r#"
        `y` at rows 1, tests 2: a matrix that it factorises is not positive definite:
          the pivot at this position of `tests` is not above 0. Add a little to the
          diagonal, as jitter, or use `Precision::F64`
        at rows.observe("y", y, m.input("y", (rows, tests)));
    "#]],
    );
    let model = |m: &Trace| {
        let rows = m.dim("rows", ..);
        let kernel = Kernel::matern12(m.param("length", (), 0.01));
        m.observe("y", kernel.process(0.0, m.input("x", rows), rows), m.input("y", rows));
    };
    let x: Vec<f64> = (0..50).map(|at| f64::from(if at == 37 { 5 } else { at })).collect();
    check(
        model,
        (),
        &Data::new().with("y", normals(50, 1)).with("x", x),
        expect![[r#"
        `y` at rows 37: a matrix that it factorises is not positive definite: the pivot
          at this position of `rows` is not above 0. Add a little to the diagonal, as
          jitter, or use `Precision::F64`
        at m.observe("y", kernel.process(0.0, m.input("x", rows), rows), m.input("y", rows));
    "#]],
    );
}
