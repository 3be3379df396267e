//! Held-out scores of rows whose elements a summed-out site joins.

use super::*;

#[test]
fn held_out_score_of_a_new_sequence_is_its_likelihood() {
    let model = |m: &Trace| {
        let rows = m.plate("rows", ..);
        let time = rows.plate("time", ..);
        let step = |z: Value| time.sample("z", Bernoulli::new(z.select(0.9, 0.2)));
        let z = time.scan(Value::from(false), step);
        time.observe("y", Normal::new(z.select(10.0, 0.0), 1.0), m.input("y", (rows, time)));
    };
    let mut fit = fit(model, (), &Data::new().with("y", [[0, 10]]));
    let held_out = Data::new().with("y", [[10, 10, 10]]);
    let mut new = fit.posterior().predict("rows", &held_out).unwrap();
    let score: f64 = new.log_predictive_density("y").unwrap().iter().sum();
    let right = (0.2f64 * 0.9 * 0.9).ln() + 3.0 * ln_normal(0.0, 0.0, 1.0);
    assert!((score - right).abs() < 1e-3, "{score}, not {right}");
}

#[test]
fn switching_autoregression_is_scored_given_its_fitted_steps() {
    let model = |m: &Trace| {
        let time = m.plate("time", ..);
        let y = m.input("y", time);
        time.scan((Value::from(false), Value::from(0.0)), |(z, last)| {
            let z = time.sample("z", Bernoulli::new(z.select(0.9, 0.2)));
            time.observe("y", Normal::new(0.5 * last + z.select(10.0, 0.0), 0.1), y);
            (z, y)
        });
    };
    let mut fit = fit(model, (), &Data::new().with("y", [0, 10]));
    let future = Data::new().with("y", [5.0, 12.5]);
    let mut ahead = fit.posterior().forecast("time", 2, &future).unwrap();
    let score = ahead.log_predictive_density("y").unwrap()[0];
    let right = (0.1f64 * 0.2).ln() + 2.0 * ln_normal(0.0, 0.0, 0.1);
    assert!((score - right).abs() < 1e-3, "{score}, not {right}");
}
