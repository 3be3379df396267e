//! Elimination against brute force, where the oracle's cases do not reach.

mod common;

use approx::assert_relative_eq;
use common::{loss_and_gradients, normals, value_and_gradients};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sumout::prelude::*;
use sumout::{ErrorKind, Expression, log_einsum};

#[test]
fn a_log_einsum_equals_the_sum_over_all_values() {
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let sizes: Vec<usize> = (0..6).map(|_| rng.random_range(1..4)).collect();
        let factors: Vec<Vec<usize>> = (0..5)
            .map(|at| [0, 1, 2, 3, 4, 5].sample(&mut rng, 1 + at % 3).copied().collect())
            .collect();
        let table = |at: usize| {
            normals(factors[at].iter().map(|&dim| sizes[dim]).product(), seed + at as u64)
                .iter()
                .map(|x| 30.0 * x)
                .collect::<Vec<_>>()
        };
        let mut data = Data::new();
        for at in 0..5 {
            data = data.with(&format!("f{at}"), table(at));
        }
        let [clever, obvious] = [true, false].map(|clever| {
            let expression = Expression::new(|m| {
                let dims = |list: &[usize]| {
                    list.iter()
                        .map(|&dim| m.dim(&format!("d{dim}"), sizes[dim]))
                        .collect::<Vec<_>>()
                };
                let values: Vec<Value> =
                    (0..5).map(|at| m.input(&format!("f{at}"), dims(&factors[at]))).collect();
                let summed: Vec<usize> = (0..6)
                    .filter(|dim| *dim != factors[0][0] && factors.concat().contains(dim))
                    .collect();
                if clever {
                    log_einsum(&values, dims(&factors[0]))
                } else {
                    values[1..]
                        .iter()
                        .fold(values[0], |sum, &value| sum + value)
                        .log_sum_exp(dims(&summed))
                }
            });
            let result = expression.precision(Precision::F64).evaluate(&data).unwrap();
            value_and_gradients(&result)
        });
        assert_relative_eq!(clever[..], obvious[..], epsilon = 1e-12, max_relative = 9e-13);
    }
}

#[test]
fn a_sequence_of_factors_costs_in_proportion_to_its_length() {
    let einsum = Expression::new(|m| {
        let dims: Vec<Dim> = (0..200).map(|at| m.dim(&format!("d{at}"), 5)).collect();
        let factor = |pair: &[Dim]| {
            Value::from(0.0).broadcast(pair) + pair[0].positions() * pair[1].positions()
        };
        let factors: Vec<Value> = dims.windows(2).map(factor).collect();
        log_einsum(&factors, ())
    });
    assert_eq!(einsum.elimination(&Data::new()).unwrap().terms(), 199.0 * 25.0 + 5.0);
}

const ITEM: [usize; 7] = [0, 2, 1, 0, 2, 2, 0];
const RATING: [f64; 7] = [0.3, 2.0, -1.0, 0.9, 1.4, 2.2, -0.2];

/// Four items with a class each; each rating is about its item's class, unless it is a guess.
/// In long format the items are a plate, and otherwise a loop.
fn ratings(m: &Trace, is_long: bool) {
    let classes = m.dim("classes", 3);
    let locs = m.param("locs", classes, classes.positions() - 0.5);
    let prior = Categorical::logits(m.param("logits", classes, 0.3 * classes.positions()), classes);
    let guessing =
        Bernoulli::logits(m.param("guessing", (), -1.0) + m.sample("mood", Bernoulli::new(0.3)));
    let rate = |scope: Scope, name: &str, class: Value, rating: Value| {
        let guess = scope.sample(&format!("guess{name}"), guessing);
        scope.observe(
            &format!("rating{name}"),
            Normal::new(guess.select(0.0, locs.at(class)), 0.7),
            rating,
        );
    };
    if is_long {
        let items = m.plate("items", 4);
        let rows = m.plate("rows", ..);
        let class = items.sample("class", prior).at(m.indices("item", rows, items));
        rate(*rows, "", class, m.input("rating", rows));
    } else {
        let class: Vec<Value> =
            (0..4).map(|item| m.sample(&format!("class{item}"), prior)).collect();
        for row in 0..7 {
            rate(**m, &row.to_string(), class[ITEM[row]], RATING[row].into());
        }
    }
}

#[test]
fn data_in_long_format_equal_the_model_written_out() {
    let data = Data::new().with("item", ITEM).with("rating", RATING);
    let [mut long, mut unrolled] = [true, false].map(|is_long| {
        Svi::new(|m| ratings(m, is_long), ()).precision(Precision::F64).build(&data).unwrap()
    });
    assert_relative_eq!(
        loss_and_gradients(&mut long)[..],
        loss_and_gradients(&mut unrolled)[..],
        epsilon = 1e-12,
        max_relative = 9e-13
    );
    for (site, count) in [("class", 4), ("guess", 7)] {
        let names = || (0..count).map(|at| format!("{site}{at}"));
        let marginals: Vec<f64> = names()
            .flat_map(|name| unrolled.posterior().marginals(&name).unwrap().into_vec())
            .collect();
        assert_relative_eq!(
            long.posterior().marginals(site).unwrap()[..],
            marginals[..],
            epsilon = 1e-12,
            max_relative = 9e-13
        );
        let best: Vec<usize> =
            names().map(|name| unrolled.posterior().most_likely(&name).unwrap()[0]).collect();
        assert_eq!(*long.posterior().most_likely(site).unwrap(), best);
    }
}

#[test]
fn long_format_works_when_the_guide_enumerates_the_groups() {
    let data = Data::new().with("item", ITEM).with("rating", RATING);
    let [mut long, mut unrolled] = [true, false].map(|is_long| {
        let guide = |g: &Trace| {
            let classes = g.dim("classes", 3);
            let items = g.plate("items", 4);
            let logits =
                g.param("q", (items, classes), (classes.positions() * Value::from(items)).sqrt());
            g.sample("mood", Bernoulli::logits(g.param("q_mood", (), 0.2)));
            if is_long {
                items.sample("class", Categorical::logits(logits, classes));
            } else {
                for item in 0..4 {
                    let own = logits.at_dim(items, item as f64);
                    g.sample(&format!("class{item}"), Categorical::logits(own, classes));
                }
            }
        };
        Svi::new(|m| ratings(m, is_long), guide).precision(Precision::F64).build(&data).unwrap()
    });
    assert_relative_eq!(
        loss_and_gradients(&mut long)[..],
        loss_and_gradients(&mut unrolled)[..],
        epsilon = 1e-12,
        max_relative = 9e-13
    );
}

#[test]
fn every_way_of_mixing_a_plates_elements_is_refused() {
    let mixes: [fn(&Trace, Value, Plate) -> Value; 5] = [
        |_, z, rows| z.mean(rows),
        |_, z, rows| z.at_dim(rows, 0.0),
        |_, z, rows| z.at_dim(rows, (Value::from(rows) - 1.0).maximum(0.0)),
        |_, z, rows| z.softmax(rows),
        |m, z, rows| {
            z.rename(rows, rows.alias("other"))
                .dot(m.param("w", rows.alias("other"), 1.0), rows.alias("other"))
        },
    ];
    for mix in mixes {
        let model = |m: &Trace| {
            let rows = m.plate("rows", 3);
            let z = rows.sample("z", Bernoulli::new(0.5));
            rows.observe("y", Normal::new(mix(m, z, rows), 1.0), 0.0);
        };
        assert_eq!(
            Svi::new(model, ()).build(&Data::new()).unwrap_err().kind(),
            ErrorKind::DependenceLeavesPlate
        );
    }
}
