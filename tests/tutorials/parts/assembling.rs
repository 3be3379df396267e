//! Stacking, replacing, running products and lookups by several indices.

use sumout::prelude::*;
use sumout::{Expression, Result, WarningKind};

use super::{assert_refused, assert_same, build};

fn value(function: impl Fn(&Trace) -> Value, data: &Data) -> Result<Vec<f64>> {
    Ok(Expression::new(function).precision(Precision::F64).evaluate(data)?.value().to_vec())
}

#[test]
fn stacked_parts_keep_apart_and_come_back() -> Result<()> {
    let data = Data::new().with("x", [2.0, f64::NAN, f64::INFINITY]);
    let stacked = |m: &Trace| {
        let x = m.input("x", m.dim("rows", ..));
        Value::stack([x, 7.0.into(), -x], m.dim("parts", 3))
    };
    let infinity = f64::INFINITY;
    let expected = [2.0, 7.0, -2.0, f64::NAN, 7.0, f64::NAN, infinity, 7.0, -infinity];
    assert_same(&value(stacked, &data)?, &expected);
    let middle = |m: &Trace| stacked(m).unstack::<3>(m.dim("parts", ..))[1];
    assert_same(&value(middle, &data)?, &[7.0; 3]);
    Ok(())
}

#[test]
fn stacked_sites_have_the_gradients_and_sums_of_their_parts() -> Result<()> {
    // The second mean has a summed-out site in it, and the class picks from the stack.
    let model = |is_stacked: bool| {
        move |m: &Trace| {
            let rows = m.plate("rows", ..);
            let kinds = m.dim("kinds", 2);
            let first = m.param("first", (), 0.3);
            let second = m.param("second", (), 1.1) * rows.sample("on", Bernoulli::new(0.7));
            let kind = rows.sample("kind", Categorical::new(kinds.constant([1, 3]), kinds));
            let mean = if is_stacked {
                Value::stack([first, second], kinds).at(kind)
            } else {
                kind.eq(0.0).select(first, second)
            };
            rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
        }
    };
    let data = Data::new().with("y", [0.5, -1.0, 2.0]);
    let stacked = build(model(true), &data)?.loss_and_gradients()?;
    let plain = build(model(false), &data)?.loss_and_gradients()?;
    assert_same(stacked.value(), plain.value());
    assert_same(stacked.gradient("first")?, plain.gradient("first")?);
    assert_same(stacked.gradient("second")?, plain.gradient("second")?);
    Ok(())
}

#[test]
fn a_stack_or_a_constant_along_labels_pins_their_order() -> Result<()> {
    let tables: [fn(Dim) -> Value; 4] = [
        |groups| Value::stack([1.0.into(), 5.0.into()], groups),
        |groups| groups.constant([1, 5]),
        |groups| Value::from(5.0).replace_at(groups, 0.0, 1.0),
        |groups| 5.0 - 4.0 * groups.index(0).one_hot(groups),
    ];
    for table in tables {
        let model = |m: &Trace| {
            let rows = m.plate("rows", ..);
            let groups = m.dim("groups", ..);
            let mean = table(groups).at(m.indices("group", rows, groups));
            rows.observe("y", Normal::new(mean, 1.0), m.input("y", rows));
        };
        let data = |labels, y| Data::new().with("group", Column::of_labels(labels)).with("y", y);
        let mut fit = build(model, &data(["a", "b"], [1.0, 5.0]))?;
        assert_eq!(fit.warnings()[0].kind(), WarningKind::AssumedOrder);
        let loss = fit.loss()?;
        fit.set_data(&data(["b", "a"], [5.0, 1.0]))?;
        assert_same(&[fit.loss()?], &[loss]);
    }
    Ok(())
}

#[test]
fn an_element_is_replaced_by_row_and_a_wrong_position_is_nan() -> Result<()> {
    let replaced = |m: &Trace| {
        let position = m.input("position", m.dim("rows", ..));
        let kinds = m.dim("kinds", 2);
        kinds.constant([1, 2]).replace_at(kinds, position, 9.0)
    };
    let data = Data::new().with("position", [0.0, 1.0, 2.0, 0.5]);
    let expected = [&[9.0, 2.0, 1.0, 9.0][..], &[f64::NAN; 4]].concat();
    assert_same(&value(replaced, &data)?, &expected);
    let identity = |m: &Trace| m.dim("rows", 2).positions().one_hot(m.dim("columns", 2));
    assert_same(&value(identity, &Data::new())?, &[1.0, 0.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn running_products_and_sticks_match_loops_at_any_size() -> Result<()> {
    let all = [0.3, -2.0, 0.0, 0.6, 1.0, 0.25, 0.5, 0.9, 0.1];
    for (count, is_fixed) in (0..=all.len()).flat_map(|count| [(count, true), (count, false)]) {
        let x = &all[all.len() - count..];
        let data = Data::new().with("x", x);
        let breaks =
            |m: &Trace| if is_fixed { m.dim("breaks", count) } else { m.dim("breaks", ..) };
        let products: Vec<f64> = (1..=count).map(|end| x[..end].iter().product()).collect();
        assert_same(&value(|m| m.input("x", breaks(m)).cumprod(breaks(m)), &data)?, &products);

        let mut left = 1.0;
        let mut weights = Vec::new();
        for share in x.iter().chain(&[1.0]) {
            weights.push(left * share);
            left *= 1.0 - share;
        }
        let sticks = |m: &Trace| {
            m.input("x", breaks(m)).stick_breaking(breaks(m), m.dim("pieces", breaks(m) + 1))
        };
        assert_same(&value(sticks, &data)?, &weights);
    }
    Ok(())
}

#[test]
fn a_product_has_its_gradient_at_a_zero() -> Result<()> {
    for is_fixed in [true, false] {
        let model = |m: &Trace| {
            let terms = if is_fixed { m.dim("terms", 3) } else { m.dim("terms", ..) };
            let x = m.param("x", terms, terms.constant([2, 0, 5]));
            m.factor("total", -x.cumprod(terms).sum(terms));
        };
        let found = build(model, &Data::new())?.loss_and_gradients()?;
        assert_same(found.gradient("x")?, &[1.0, 2.0 + 2.0 * 5.0, 0.0]);
    }
    Ok(())
}

#[test]
fn a_remainder_is_exact_at_every_multiple() -> Result<()> {
    for period in [7, 41, 49, 168] {
        let rests = Expression::new(|m: &Trace| {
            (m.dim("time", 20_000).positions() - 500.0).rem_euclid(f64::from(period))
        });
        let expected: Vec<f64> = (-500..19_500).map(|t: i32| t.rem_euclid(period).into()).collect();
        assert_eq!(**rests.evaluate(&Data::new())?.value(), expected);
    }
    Ok(())
}

#[test]
fn indices_that_vary_along_the_table_do_not_capture_it() -> Result<()> {
    let transposed = |m: &Trace| {
        let rows = m.dim("rows", 2);
        let columns = rows.alias("columns");
        let table = m.constant((rows, columns), [[1, 2], [3, 4]]);
        table.at_dims((rows, columns), [columns.positions(), rows.positions()])
    };
    assert_same(&value(transposed, &Data::new())?, &[1.0, 3.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn a_second_order_chain_matches_the_sum_over_its_paths() -> Result<()> {
    let moves = [[[0.9, 0.1], [0.4, 0.6]], [[0.7, 0.3], [0.2, 0.8]]];
    let y = [0.2, 1.3, 0.8, -0.4];
    let model = |m: &Trace| {
        let next = m.dim("next", 2);
        let last = next.alias("last");
        let older = next.alias("older");
        let time = m.plate("time", ..);
        let moves = m.constant((older, last, next), moves.as_flattened().as_flattened());
        let [_, z] = time.scan([next.index(0); 2], |past| {
            let chances = moves.at_dims((older, last), past);
            [past[1], time.sample("z", Categorical::new(chances, next))]
        });
        time.observe("y", Normal::new(z, 1.0), m.input("y", time));
    };
    let mut evidence = 0.0;
    for path in 0..16usize {
        let z = |t: usize| (path << 2 >> t) & 1;
        let step = |t: usize| {
            moves[z(t)][z(t + 1)][z(t + 2)] * crate::normal_density(y[t], z(t + 2) as f64)
        };
        evidence += (0..4).map(step).product::<f64>();
    }
    assert_same(&[build(model, &Data::new().with("y", y))?.loss()?], &[-evidence.ln()]);
    Ok(())
}

#[test]
fn wrong_sizes_and_dimensions_are_refused() {
    let check = |value: fn(Dim, Dim) -> Value, words: &str| {
        let model = |m: &Trace| _ = value(m.dim("two", 2), m.dim("open", ..));
        assert_refused(model, &Data::new().size("open", 4), words);
    };
    check(|two, _| Value::stack([1.0.into(); 3], two), "must be 3, the number of values");
    check(|_, open| Value::stack([1.0.into(); 3], open), "`size` is 4, but must be 3");
    check(|two, _| Value::stack([two.positions(); 2], two), "already has the dimension");
    check(|_, open| open.positions().unstack::<2>(open)[0], "`size` is 4, but must be 2");
    check(|two, _| two.constant([1, 2, 3]), "3");
    check(|two, _| two.constant(0.0).replace_at(two, 2.0, 1.0), "no position 2");
    check(|two, _| two.positions().one_hot(two), "use an `alias`");
    check(|two, open| two.constant(0.5).stick_breaking(two, open), "one more than");
    check(|two, _| two.constant(0.0).at_dims(two, [0.0.into(); 2]), "one index for each");
    check(|two, open| two.constant(0.0).at_dims((two, open), [0.0.into(); 2]), "lacks `open`");
}
