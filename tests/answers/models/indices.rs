//! Indices along long dimensions.

use approx::assert_abs_diff_eq;
use sumout::Expression;
use sumout::prelude::*;

const LONG: usize = 17_000_002;

fn refusal(function: impl Fn(&Trace) -> Value, data: &Data) -> String {
    let error = Expression::new(function).evaluate(data).unwrap_err();
    assert_eq!(error.site(), Some("long"));
    error.to_string()
}

#[test]
fn f3_an_argmax_that_f32_would_round_is_refused() {
    let largest = |m: &Trace| {
        let long = m.dim("long", ..);
        let u = -(long.positions() - 17_000_001.0).abs();
        u.at(u.argmax(long))
    };
    assert!(refusal(largest, &Data::new().size("long", LONG)).contains("`Precision::F64`"));
}

#[test]
fn f3_so_are_computed_and_compared_indices_but_not_given_ones() {
    let data = Data::new().with("at", 17_000_001);
    let computed = |m: &Trace| {
        let long = m.dim("long", LONG);
        long.positions().sqrt().at_dim(long, m.input("at", ()))
    };
    refusal(computed, &data);
    let compared = |m: &Trace| {
        let long = m.dim("long", LONG);
        long.positions().eq(m.indices("at", (), long)).sum(long)
    };
    refusal(compared, &data);

    let looked_up = |m: &Trace| {
        let long = m.dim("long", LONG);
        long.positions().at_dim(long, m.input("at", ()))
    };
    let exact = Expression::new(looked_up).precision(Precision::F64).evaluate(&data).unwrap();
    assert_eq!(exact.value()[0], 17_000_001.0);
    let given = |m: &Trace| {
        let long = m.dim("long", LONG);
        long.positions().at(m.indices("at", (), long)).gt(0.0)
    };
    assert_eq!(Expression::new(given).evaluate(&data).unwrap().value()[0], 1.0);
}

/// Each value's count is within 4.5 standard errors, and so is 0 for a weight of 0.
fn assert_follows(draws: &[f64], weights: &[f64]) {
    let total: f64 = weights.iter().sum();
    let mut counts = vec![0.0; weights.len()];
    for &draw in draws {
        counts[draw as usize] += 1.0;
    }
    for (count, weight) in counts.into_iter().zip(weights) {
        let expected = draws.len() as f64 * weight / total;
        assert_abs_diff_eq!(count, expected, epsilon = 4.5 * expected.sqrt());
    }
}

#[test]
fn r8_shared_probabilities_are_drawn_without_a_table_of_rows_and_values() {
    const ROWS: usize = 100_000;
    let model = |m: &Trace| {
        let rows = m.plate("rows", ROWS);
        let words = m.dim("words", ..);
        rows.observe("word", Categorical::new(m.input("weights", words), words), words.index(0));
    };
    let mut weights = vec![0.0; 10_000];
    for (at, weight) in [(0, 1.0), (1, 2.0), (4095, 3.0), (4096, 0.1), (8191, 4.0), (9999, 2.0)] {
        weights[at] = weight;
    }
    let svi = Svi::new(model, ()).device(crate::common::device());
    let mut fit = svi.build(&Data::new().with("weights", &weights)).unwrap();
    assert_follows(&fit.posterior().with_draws(2).predictive("word").unwrap(), &weights);
}

#[test]
fn r8_so_are_logits_that_differ_by_group() {
    const ROWS: usize = 20_000;
    let draws = Expression::new(|m| {
        let groups = m.dim("groups", 2);
        let kinds = m.dim("kinds", 100);
        let logits = m.input("weights", (groups, kinds)).ln() + 500.0;
        Categorical::logits(logits, kinds).draw(&m.noise((groups, m.dim("rows", ROWS)))).unwrap()
    });
    let weights: Vec<f64> = (0..200).map(|at| f64::from(at % 7)).collect();
    let draws = draws.device(crate::common::device());
    let found = draws.evaluate(&Data::new().with("weights", &weights)).unwrap();
    for (draws, weights) in found.value().chunks(ROWS).zip(weights.chunks(100)) {
        assert_follows(draws, weights);
    }
}
